"""TUM's text files: a time on each line, and then a pose or a file's name."""

import csv
import math
import re
from pathlib import Path

from mmmem.errors import InputError, SourceError
from mmmem.sources.logs.trajectory import Trajectory
from mmmem.text_files import read_text

_COLUMNS = "x", "y", "z", "qx", "qy", "qz", "qw"
_LATEST_SECONDS, _TITLE_ROWS = 1e11, 20
# A spreadsheet's errors begin as comments do.
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]|N/A|NV\b|#+[,;\t])")


def read_poses(path: Path) -> Trajectory:
    """A header may put the columns in another order, have more of them, and follow a title."""
    lines = _lines(path)
    headers = (
        (n, named) for n, (_, line) in enumerate(lines[:_TITLE_ROWS]) if (named := _header(line))
    )
    last_title, (order, width) = next(headers, (-1, (list(range(8)), 8)))
    rows = []
    for place, (number, line) in enumerate(lines):
        row = _pose(line, order, width)
        is_title = place <= last_title and not row
        if (
            is_title
            or _COMMENT.match(line)
            or not line.strip(",;\t ")
            or (not row and _header(line))
        ):
            continue
        if not row:
            raise SourceError(f"{path}, line {number}: write time, tx ty tz and a unit qx qy qz qw")
        while row[0] > _LATEST_SECONDS:  # a date in milli-, micro- or nanoseconds
            row[0] /= 1000
        rows.append(row)
    if not rows:
        raise SourceError(f"{path} holds no poses; write time tx ty tz qx qy qz qw on each line")
    return Trajectory(rows)


def _cells(line: str) -> list[str]:
    """Without the empty ones at the end. Those before keep their places."""
    separator = next((each for each in ";\t," if each in line), None)
    cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _pose(line: str, order: list[int], width: int) -> list[float] | None:
    try:
        cells = _cells(line)
        if len(cells) < 8 or width == 8 < len(cells):  # aligned by hand, with mixed separators
            text = line.replace(",", ".") if re.search(r"[;\t]", line) and "." not in line else line
            cells = re.findall(r"[^\s,;\"]+", text)
        row = [float(cells[column].replace(",", ".")) for column in order]
    except (ValueError, IndexError, csv.Error):
        return None
    is_a_pose = all(map(math.isfinite, row)) and abs(math.hypot(*row[4:]) - 1) <= 0.05
    return row if is_a_pose and len(cells) <= width else None


def _header(line: str) -> tuple[list[int], int] | None:
    """If the line is one: the column of the time and of each of `_COLUMNS`, and how many it has."""
    bare = re.sub(r"\[.*?\]|\(.*?\)|[#%]", "", line[:2000].lower().rpartition(":")[2]).strip(" ")
    cells = _cells(bare)
    names = []
    for cell in cells if len(cells) >= 8 else re.findall(r"[^\s,;\"]+", bare):
        if turn := re.fullmatch(r"(?:.*[._])?(?:q|quat|rot|orientation)\w*?[._]?([wxyz])", cell):
            names.append(f"q{turn[1]}")
        else:
            names.append(re.sub(r"^(?:[tp]|.*[._])(?=[xyz]$)", "", cell))
    others = [column for column, name in enumerate(names) if name not in _COLUMNS]
    if not (others and set(names) > set(_COLUMNS)):
        return None
    times = [column for column in others if re.search(r"time|stamp|sec|^ts?$", names[column])]
    return [(times or others)[0], *map(names.index, _COLUMNS)], len(names)


def read_file_list(path: Path) -> list[tuple[float, Path]]:
    listed = []
    for number, line in _lines(path):
        if not _COMMENT.match(line):
            try:
                time, name = line.strip().split(maxsplit=1)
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
    return [(number, line.strip(" ")) for number, line in lines if line.strip()]
