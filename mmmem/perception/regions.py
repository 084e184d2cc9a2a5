"""A region of an RGB-D frame that shows one thing, and how a detector's box becomes one."""

from dataclasses import dataclass

import numpy as np

from mmmem.geometry import Array, spread, world_points
from mmmem.types import Box, Depth, Pose

FURNITURE_METRES = 0.75
"""What is wider or higher is furniture."""
POINTS = 32
_FARTHEST, _LARGEST, _LEAST_POINTS = 6.0, 4.0, 4
_SHARP = 0.2
"""A box that fills this share of the image's width is as good as any."""
_EDGE, _CLARITY_WHEN_CUT, _LEAST_OBJECTNESS_WHEN_CUT = 0.015, 0.6, 0.2
_FOREGROUND_QUANTILE, _FLOOR_METRES = 0.35, 0.05


@dataclass(frozen=True, eq=False)
class Region:
    position: Array
    """A point in the middle of its visible surface, in the world."""
    points: Array
    """Up to `POINTS` more, spread over that surface."""
    size: float
    """Its width or its height, whichever is larger, in metres."""
    is_furniture: bool
    box: Box
    clarity: float
    """From 0 to 1, by how large and how whole it is in the image."""
    objectness: float | None = None
    """The detector's score, if a detector found it."""
    is_cut: bool = False
    """Whether it reaches the image's edge."""


def middle_of(surface: Array) -> Array:
    return np.asarray(
        surface[np.linalg.norm(surface - np.median(surface, axis=0), axis=1).argmin()]
    )


def regions_in(
    boxes: list[tuple[Box, float]], depth: Depth, pose: Pose, floor: float
) -> list[Region]:
    """Leaves out a box without depth. The keyframes still show what it holds."""
    points = world_points(depth, pose)
    found = (_region_in(box, score, depth, points, floor) for box, score in boxes)
    return [region for region in found if region]


def _region_in(
    box: Box, objectness: float, depth: Depth, points: Array, floor: float
) -> Region | None:
    """The thing is the near surface in the box's middle, and the rest is behind or before it."""
    is_cut = min(box[:2]) < _EDGE or max(box[2:]) > 1 - _EDGE
    if is_cut and objectness < _LEAST_OBJECTNESS_WHEN_CUT:
        return None
    shape, lens = np.array(depth.metres.shape[::-1]), depth.intrinsics
    low, high = np.reshape(box, (2, 2)) * shape
    (left, top), (right, bottom) = low.astype(int), np.ceil(high).astype(int)
    metres, inside = depth.metres[top:bottom, left:right], points[top:bottom, left:right]
    known = np.isfinite(metres)
    off_the_floor = known & (inside[..., 2] > floor + _FLOOR_METRES)
    known = off_the_floor if off_the_floor.sum() > known.sum() / 10 else known
    if known.sum() < _LEAST_POINTS:
        return None
    rows, columns = (np.exp(-(np.linspace(-1.5, 1.5, side) ** 2)) for side in metres.shape)
    weights = np.outer(rows, columns)[known]
    near = np.quantile(metres[known], _FOREGROUND_QUANTILE, weights=weights, method="inverted_cdf")
    sides = (high - low) * near / (lens.fx, lens.fy)
    if near > _FARTHEST or (size := float(sides.max())) > _LARGEST:
        return None
    surface = inside[known & (abs(metres - near) < 0.05 + 0.5 * size)]
    clarity = min(float(np.sqrt((high - low).prod())) / shape[0] / _SHARP, 1)
    return Region(
        position=middle_of(surface),
        points=spread(surface, POINTS),
        size=size,
        is_furniture=size > FURNITURE_METRES,
        box=box,
        clarity=clarity * (_CLARITY_WHEN_CUT if is_cut else 1),
        objectness=objectness,
        is_cut=is_cut,
    )
