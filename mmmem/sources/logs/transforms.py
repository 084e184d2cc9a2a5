"""The tree of a robot's coordinate frames, from its TF messages."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mmmem.geometry import Array
from mmmem.sources.logs.messages import stamp
from mmmem.sources.logs.trajectory import Trajectory


def looking_ahead() -> Trajectory:
    """An optical frame at the origin of a body whose x is forward."""
    return Trajectory([[0, 0, 0, 0, -0.5, 0.5, -0.5, 0.5]], is_static=True)


def frame_name(name: str) -> str:
    """Strips the leading slash that ROS 1 may add."""
    return name.lstrip("/")


def pose_numbers(position: Any, rotation: Any) -> list[float]:
    """In JSON a zero may be left out, and NaN is null."""
    numbers = [getattr(position, n, 0) for n in "xyz"] + [getattr(rotation, n, 0) for n in "xyzw"]
    return [math.nan if each is None else each for each in numbers]


class Transforms:
    def __init__(self, messages: Iterable[tuple[str, Any]], warn: Callable[[str], None]) -> None:
        """Builds the TF tree from the topics and messages of `/tf` and `/tf_static`."""
        by_parent: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
        static = set()
        for topic, message in messages:
            for each in message.transforms:
                child, parent = frame_name(each.child_frame_id), frame_name(each.header.frame_id)
                numbers = pose_numbers(each.transform.translation, each.transform.rotation)
                by_parent[child][parent].append([stamp(each), *numbers])
                static |= {child} if topic.endswith("tf_static") else set()
        self._parents: dict[str, str] = {}
        self._edges: dict[str, Trajectory] = {}
        for child, parents in by_parent.items():
            self._parents[child], rows = max(parents.items(), key=lambda each: len(each[1]))
            if len(parents) > 1:
                both, used = " and ".join(parents), self._parents[child]
                warn(f"{child} has the parents {both} in TF; only {used} is used")
            if rows := list(filter(is_valid_pose, rows)):
                # ROS 1 often repeats a fixed transform on /tf.
                is_static = child in static or all(row[1:] == rows[0][1:] for row in rows)
                self._edges[child] = Trajectory(rows, is_static)

    def moving_frames(self) -> list[str]:
        return [name for name, edge in self._edges.items() if not edge.is_static]

    def lineage(self, frame: str) -> list[str]:
        """Returns the coordinate frames from `frame` up to its root."""
        names = [frame]
        while names[-1] in self._edges and self._parents[names[-1]] not in names:
            names.append(self._parents[names[-1]])
        return names

    def edges(self, names: list[str]) -> list[Trajectory]:
        """Returns the transforms between consecutive frames of a lineage."""
        return [self._edges[name] for name in names[:-1]]

    def between(self, source: str, target: str, time: float) -> Array | None:
        """Returns the 4 x 4 transform from `source` to `target`, or None if it is not known."""
        ours, theirs = self.lineage(source), self.lineage(target)
        if (shared := next((name for name in ours if name in theirs), None)) is None:
            return None
        up = compose(self.edges(ours[: ours.index(shared) + 1]), time)
        down = compose(self.edges(theirs[: theirs.index(shared) + 1]), time)
        return None if up is None or down is None else np.linalg.inv(down) @ up


def is_valid_pose(row: list[float]) -> bool:
    """A node that is not ready yet publishes zeros or NaN."""
    return all(map(math.isfinite, row)) and any(row[4:])


def compose(edges: Iterable[Trajectory], time: float) -> Array | None:
    matrix: Array = np.eye(4)
    for edge in edges:
        if (step := edge.at(time)) is None:
            return None
        matrix = step @ matrix
    return matrix
