"""TUM's text files: a time on each line, and then a pose or a file's name."""

import math
import re
from pathlib import Path

from mmmem.errors import InputError, SourceError
from mmmem.sources.logs.trajectory import Trajectory
from mmmem.text_files import read_text

_COLUMNS = "x", "y", "z", "qx", "qy", "qz", "qw"
_LATEST_SECONDS = 1e11


def read_poses(path: Path) -> Trajectory:
    """A header that names the columns may put them in another order."""
    rows, order = [], list(range(8))
    for number, line in _lines(path):
        decimal_commas = re.search(r"[;\t]", line) and "." not in line
        cells = re.findall(r"[^\s,;#\"]+", line.replace(",", ".") if decimal_commas else line)
        if named := _named_order(line):
            order = named
        elif cells and not line.startswith("#"):
            try:
                row = [float(cells[column]) for column in order]
            except (ValueError, IndexError):
                row = []
            if (
                len(cells) != 8
                or not all(map(math.isfinite, row))
                or abs(math.hypot(*row[4:]) - 1) > 0.05
            ):
                raise SourceError(
                    f"{path}, line {number}: write time, tx ty tz and a unit qx qy qz qw"
                )
            while row[0] > _LATEST_SECONDS:  # a date in milli-, micro- or nanoseconds
                row[0] /= 1000
            rows.append(row)
    if not rows:
        raise SourceError(f"{path} holds no poses; write time tx ty tz qx qy qz qw on each line")
    return Trajectory(rows)


def _named_order(line: str) -> list[int] | None:
    """The column of the time and of each of `_COLUMNS`, if the line is a header."""
    bare = re.sub(r"\[.*?\]|\(.*?\)", "", line.lower().rpartition(":")[2])
    names = []
    for cell in re.findall(r"[^\s,;#\"]+", bare):
        if turn := re.fullmatch(r"(?:.*[._])?(?:q|quat|rot|orientation)\w*?[._]?([wxyz])", cell):
            names.append(f"q{turn[1]}")
        else:
            names.append(re.sub(r"^(?:[tp]|.*[._])(?=[xyz]$)", "", cell))
    if len(names) != 8 or not set(names) > set(_COLUMNS):
        return None
    time = next(column for column, name in enumerate(names) if name not in _COLUMNS)
    return [time, *map(names.index, _COLUMNS)]


def read_file_list(path: Path) -> list[tuple[float, Path]]:
    listed = []
    for number, line in _lines(path):
        if not line.startswith("#"):
            try:
                time, name = line.split(maxsplit=1)
                listed.append((float(time), path.parent / name))
            except ValueError:
                raise SourceError(
                    f"{path}, line {number}: write a time and a file's name"
                ) from None
    if not listed:
        raise SourceError(f"{path} lists no pictures; check the folder")
    return sorted(listed)


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = enumerate(read_text(path).splitlines(), 1)
    except InputError as error:
        raise SourceError(str(error)) from None
    return [(number, line.strip()) for number, line in lines if line.strip()]
