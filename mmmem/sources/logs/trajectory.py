"""Timed poses, and TUM's text files that list them."""

import csv
import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mmmem.errors import InputError, SourceError
from mmmem.geometry import Array, make_pose
from mmmem.io.tables import read_text
from mmmem.types import Frame, Pose

log = logging.getLogger(__name__)

_LONGEST_GAP, _PAST_THE_ENDS, _AT_REST = 2.0, 0.25, 0.02

_COLUMNS = "x", "y", "z", "qx", "qy", "qz", "qw"
_LATEST_SECONDS, _TITLE_ROWS = 1e11, 20
# A spreadsheet's errors begin as comments do.
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]|N/A|NV\b|#+[,;\t])")


class Trajectory:
    def __init__(self, rows: Sequence[Sequence[float]], is_static: bool = False) -> None:
        """Rows of time, position and quaternion x, y, z, w, in any order."""
        table = np.array(rows, float)
        self.times, first = np.unique(table[:, 0], return_index=True)
        self._positions, self._turns = table[first, 1:4], Rotation.from_quat(table[first, 4:])
        self.is_static = is_static

    def at(self, time: float) -> Array | None:
        """As a 4 x 4 matrix. None in a gap, unless the robot stood still through it."""
        if (
            not self.is_static
            and not -_PAST_THE_ENDS <= time - self.times[0] <= np.ptp(self.times) + _PAST_THE_ENDS
        ):
            return None
        later, matrix = int(np.searchsorted(self.times, time)), np.eye(4)
        pair = np.clip([later - 1, later], 0, len(self.times) - 1)
        (start, end), (first, second), turns = (
            self.times[pair],
            self._positions[pair],
            self._turns[pair],
        )
        moved = np.linalg.norm(second - first) + (turns[0].inv() * turns[1]).magnitude()
        in_a_gap = end - start > _LONGEST_GAP and min(time - start, end - time) > _PAST_THE_ENDS
        if in_a_gap and moved > _AT_REST and not self.is_static:
            return None
        share = (time - start) / (end - start) if end > start else 0
        matrix[:3, :3], matrix[:3, 3] = (
            Slerp([0, 1], turns)(share).as_matrix(),
            first + share * (second - first),
        )
        return matrix


def as_pose(matrix: Array | None, world: str) -> Pose | None:
    return None if matrix is None else make_pose(matrix[:3, 3], matrix[:3, :3], world)


def check_overlap(
    name: str, poses: Sequence[float], frames: Sequence[float], least: float = 0
) -> None:
    """Each is a first and a last time. The poses must span over the share `least` of frames."""
    shared = min(poses[1], frames[1]) - max(poses[0], frames[0]) + _PAST_THE_ENDS
    if shared <= least * (frames[1] - frames[0]):
        raise SourceError(
            f"{name}: the poses run from {poses[0]:.1f} to {poses[1]:.1f} s and the frames from "
            f"{frames[0]:.1f} to {frames[1]:.1f} s; give poses for these frames, on their clock"
        )


def warning_of_gaps(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
    gaps: list[list[float]] = []
    had_pose = True
    for frame in frames:
        if not frame.pose:
            gaps += [[frame.time, 0]] if had_pose else []
            gaps[-1][1] = frame.time
        had_pose = bool(frame.pose)
        yield frame
    if gaps:
        spans = ", ".join(f"{first:.1f} to {last:.1f} s" for first, last in gaps[:5])
        more = f" and in {len(gaps) - 5} more gaps" if gaps[5:] else ""
        log.warning("%s has no poses from %s%s; those frames are kept without", name, spans, more)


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
