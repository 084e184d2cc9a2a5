"""Finds the height of the floor, since many SLAM systems put z = 0 at the camera's first pose.

Depth gives the area of upward-facing surface at each height. The floor is the lowest large one.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from mmmem.geometry import world_points
from mmmem.memory.spatial.occupancy import CELL, RANGE, STEP_HEIGHT
from mmmem.types import Depth, Pose

Levels = Counter[int]
"""For each height in steps of `_LEVEL` metres, the map cells that were seen flat there."""

_LEVEL, _STRIDE, _UPRIGHT = 0.05, 3, 0.9
_LEAST_SQUARE_METRES, _LEAST_SHARE = 1, 0.25
# Where z = 0 is the floor, a camera may see nothing but a table for a long time.
_FURNITURE_HEIGHTS = 0.3, 1.2


def levels_in(views: Iterable[tuple[Depth, Pose]]) -> Levels:
    seen = [np.empty((0, 3))]
    for depth, pose in views:
        points = world_points(depth, pose)
        corner = points[:-_STRIDE, :-_STRIDE]
        down, across = points[_STRIDE:, :-_STRIDE] - corner, points[:-_STRIDE, _STRIDE:] - corner
        normals = np.cross(down, across)
        is_flat = normals[..., 2] > _UPRIGHT * np.linalg.norm(normals, axis=2)
        is_near = np.linalg.norm(corner - pose.position, axis=2) < RANGE
        seen.append(np.round(corner[is_flat & is_near] / (CELL, CELL, _LEVEL)))
    return Counter(np.unique(np.vstack(seen), axis=0)[:, 2].astype(int).tolist())


def floor_of(levels: Levels, otherwise: float) -> float:
    """Returns exactly 0 for a floor that is within a step of it."""
    areas = {n: (levels[n - 1] + levels[n] + levels[n + 1]) * CELL**2 for n in levels}
    largest = max(areas.values(), default=0)
    if max(areas.get(n, 0) for n in (-1, 0, 1)) >= max(_LEAST_SQUARE_METRES, largest / 2):
        return 0  # what lies lower is a sunken part or a stairwell
    least = max(_LEAST_SQUARE_METRES, _LEAST_SHARE * largest)
    if (lowest := min((n for n, area in areas.items() if area >= least), default=None)) is None:
        return otherwise
    height = max(range(lowest, lowest + 4), key=levels.__getitem__) * _LEVEL
    is_furniture = _FURNITURE_HEIGHTS[0] < height < _FURNITURE_HEIGHTS[1]
    return 0 if is_furniture or abs(height) < STEP_HEIGHT else round(height, 2)
