"""Interpolates timed poses, and reads the pose files and file lists of TUM's format."""

import csv
import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mmmem.errors import InputError, SourceError
from mmmem.geometry import Array, make_pose
from mmmem.io.tables import read_text
from mmmem.types import Frame, Pose

log = logging.getLogger(__name__)

SAME_INSTANT = 0.05
"""Seconds within which an image and a depth map share one pose."""
_LONGEST_GAP, _PAST_THE_ENDS, _AT_REST = 2.0, 0.25, 0.02
_COLUMNS = "x", "y", "z", "qx", "qy", "qz", "qw"
_LATEST_SECONDS, _TITLE_ROWS = 1e11, 20
# A spreadsheet's errors begin as comments do.
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]|N/A|NV\b|#+[,;\t])")


class Trajectory:
    def __init__(self, rows: Sequence[Sequence[float]], is_static: bool = False) -> None:
        """Each row is a time, a position and a quaternion x, y, z, w. They need not be sorted."""
        table = np.array(rows, float)
        self.times, first = np.unique(table[:, 0], return_index=True)
        self._positions = table[first, 1:4]
        self._rotations = scipy.spatial.transform.Rotation.from_quat(table[first, 4:])
        self.is_static = is_static

    def at(self, time: float) -> Array | None:
        """Interpolates a 4 x 4 pose. Returns None in a gap, unless the robot stood still."""
        is_covered = -_PAST_THE_ENDS <= time - self.times[0] <= np.ptp(self.times) + _PAST_THE_ENDS
        if not (self.is_static or is_covered):
            return None
        later, matrix = int(np.searchsorted(self.times, time)), np.eye(4)
        pair = np.clip([later - 1, later], 0, len(self.times) - 1)
        start, end = self.times[pair]
        (first, second), rotations = self._positions[pair], self._rotations[pair]
        moved = np.linalg.norm(second - first) + (rotations[0].inv() * rotations[1]).magnitude()
        in_a_gap = end - start > _LONGEST_GAP and min(time - start, end - time) > _PAST_THE_ENDS
        if in_a_gap and moved > _AT_REST and not self.is_static:
            return None
        share = (time - start) / (end - start) if end > start else 0
        matrix[:3, :3] = scipy.spatial.transform.Slerp([0, 1], rotations)(share).as_matrix()
        matrix[:3, 3] = first + share * (second - first)
        return matrix

    def retimed(self, times: Sequence[float]) -> "Trajectory":
        return Trajectory(
            np.column_stack([times, self._positions, self._rotations.as_quat()]).tolist()
        )

    def mean_up(self) -> Array:
        """The mean direction of the top of the camera's image."""
        return np.asarray(self._rotations.apply([0, -1, 0]).mean(axis=0))

    def with_up(self, up: ArrayLike) -> "Trajectory":
        """Turns the world by the smallest angle that makes the direction `up` its z."""
        turn, _ = scipy.spatial.transform.Rotation.align_vectors([0, 0, 1], up)
        if turn.magnitude() > 1e-6:
            numbers = ", ".join(f"{each:z.4f}" for each in turn.as_quat())
            log.info("So that z is up, all positions are turned by the quaternion (%s)", numbers)
        columns = self.times, turn.apply(self._positions), (turn * self._rotations).as_quat()
        return Trajectory(np.column_stack(columns).tolist(), self.is_static)

    def check_overlap(
        self, name: str, start: float, end: float, least: float = 0, origin: float = 0
    ) -> None:
        """The poses, timed from `origin`, must cover over the share `least` of `start` to `end`."""
        first, last = (self.times[[0, -1]] - origin).tolist()
        if min(last, end) - max(first, start) + _PAST_THE_ENDS <= least * (end - start):
            raise SourceError(
                f"{name}: the poses run from {first:.1f} to {last:.1f} s and the frames from "
                f"{start:.1f} to {end:.1f} s; give poses for these frames, on their clock"
            )


def as_pose(matrix: Array | None, world: str) -> Pose | None:
    return None if matrix is None else make_pose(matrix[:3, 3], matrix[:3, :3], world)


def warn_of_pose_gaps(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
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
    if matrices := _matrix_rows([line for _, line in lines if not _COMMENT.match(line)]):
        return Trajectory(matrices)
    titles = enumerate(lines[:_TITLE_ROWS])
    headers = ((place, header) for place, (_, line) in titles if (header := _header(line)))
    last_title, (order, width) = next(headers, (-1, (list(range(8)), 8)))
    rows = []
    for place, (number, line) in enumerate(lines):
        row = _pose(line, order, width)
        is_heading = not row and (place <= last_title or _header(line))
        if is_heading or _COMMENT.match(line) or not line.strip(",;\t "):
            continue
        if not row:
            raise SourceError(f"{path}, line {number}: write time, tx ty tz and a unit qx qy qz qw")
        while row[0] > _LATEST_SECONDS:  # a date in milli-, micro- or nanoseconds
            row[0] /= 1000
        rows.append(row)
    if not rows:
        raise SourceError(f"{path} holds no poses; write time tx ty tz qx qy qz qw on each line")
    return Trajectory(rows)


def numbers_in(path: Path) -> list[float]:
    try:
        return _numbers(" ".join(line for _, line in _lines(path) if not _COMMENT.match(line)))
    except ValueError:
        raise SourceError(f"{path} holds more than numbers; check it") from None


def matrix_row(time: float, numbers: Sequence[float]) -> list[float] | None:
    """A row of a trajectory from a 3 x 4 or 4 x 4 matrix, or None if that is no rigid motion."""
    if (
        len(numbers) not in (12, 16)
        or not np.isfinite(matrix := np.reshape(numbers, (-1, 4))).all()
    ):
        return None
    turn = matrix[:3, :3]
    if not np.allclose(turn @ turn.T, np.eye(3), atol=0.02) or np.linalg.det(turn) < 0:
        return None
    is_whole = len(matrix) == 3 or np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-3)
    return [time, *make_pose(matrix[:3, 3], turn).numbers()] if is_whole else None


def _matrix_rows(lines: Sequence[str]) -> list[list[float]]:
    """Each matrix is one line, perhaps after its time, or four lines. Else its time is its number.

    A tracker that is lost writes infinities, and those poses are left out.
    """
    try:
        table = np.array([numbers for line in lines if (numbers := _numbers(line))], ndmin=2)
        table = table.reshape(-1, 16) if table.shape[1] == 4 else table
    except ValueError:
        return []
    has_times = table.shape[1] in (13, 17)
    times = table[:, 0] if has_times else np.arange(len(table))
    while times.max(initial=0) > _LATEST_SECONDS:
        times = times / 1000
    rows = list(filter(None, map(matrix_row, times.tolist(), table[:, int(has_times) :].tolist())))
    return rows if 2 * len(rows) > len(table) else []


def _numbers(line: str) -> list[float]:
    return [float(each) for each in re.findall(r"[^\s,;\[\]\"]+", line)]


def _cells(line: str) -> list[str]:
    """Splits a line into cells, and drops the empty ones only at its end."""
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
    """For a header, returns the columns of the time and of `_COLUMNS`, and the number of all."""
    bare = re.sub(r"\[.*?\]|\(.*?\)|[#%]", "", line[:2000].lower().rpartition(":")[2]).strip(" ")
    cells = _cells(bare)
    names = []
    for cell in cells if len(cells) >= 8 else re.findall(r"[^\s,;\"]+", bare):
        if quaternion := re.fullmatch(
            r"(?:.*[._])?(?:q|quat|rot|orientation)\w*?[._]?([wxyz])", cell
        ):
            names.append(f"q{quaternion[1]}")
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
        if _COMMENT.match(line):
            continue
        try:
            time, name = line.strip().split(maxsplit=1)
            listed.append((float(time), path.parent / name))
        except ValueError:
            raise SourceError(f"{path}, line {number}: write a time and a file's name") from None
    if not listed:
        raise SourceError(f"{path} lists no images; check the folder")
    return sorted(listed)


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = enumerate(read_text(path).splitlines(), 1)
    except InputError as error:
        raise SourceError(str(error)) from None
    return [(number, line.strip(" ")) for number, line in lines if line.strip()]
