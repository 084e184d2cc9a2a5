"""Finds separate things in a depth image, whatever they are.

A thing is nearer than what lies on both sides of it. Along each row, a grey-scale closing of the
depth removes all that is narrower than a given width, and leaves floors and walls as they
are, since their depth only rises or only falls. What it removed are the things.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mmmem.geometry import Array, world_points
from mmmem.types import Box, Depth, Pose

FARTHEST = 4.5
SIZES = (0.1, 0.75), (0.75, 2.4)
"""The widths, in metres, of objects and of furniture."""
_STANDS_OUT = 0.06, 0.15
_WINDOWS = 9, 13, 19, 27, 39, 55, 79, 111, 157
_FEWEST_PIXELS = 14


@dataclass(frozen=True, eq=False)
class Region:
    position: Array
    """A point in the middle of its visible surface, in the world."""
    size: float
    """Its width or its height, whichever is larger, in metres."""
    is_furniture: bool
    box: Box
    pixels: float
    """The side of a square of its area, as a share of the picture's width."""


def find_regions(depth: Depth, pose: Pose) -> list[Region]:
    metres, points = np.nan_to_num(depth.metres, nan=1e3), world_points(depth, pose)
    regions = []
    for scale, (narrowest, widest) in enumerate(SIZES):
        ahead = _background(metres, widest * depth.intrinsics.fx) - metres
        stands_out = (ahead > _STANDS_OUT[scale] + 0.003 * metres**2) & (metres < FARTHEST)
        labels, _ = ndimage.label(stands_out, np.ones((3, 3)))
        for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            mask = labels[rows, columns] == label
            if mask.sum() < _FEWEST_PIXELS or not _is_whole(mask, rows, columns, metres):
                continue
            per_pixel = np.median(metres[rows, columns][mask]) / depth.intrinsics.fx
            width, height = np.percentile(mask.sum(axis=1), 90) * per_pixel, len(mask) * per_pixel
            if narrowest <= width and max(height, mask.shape[1] * per_pixel) <= 1.6 * widest:
                surface = points[rows, columns][mask]
                middle = np.linalg.norm(surface - np.median(surface, axis=0), axis=1).argmin()
                edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
                box = tuple((edges / np.tile(metres.shape[::-1], 2)).tolist())
                pixels = float(np.sqrt(mask.sum())) / metres.shape[1]
                regions.append(
                    Region(surface[middle], float(max(width, height)), scale > 0, box, pixels)
                )
    return regions


def _background(metres: NDArray[np.float32], width_at_a_metre: float) -> NDArray[np.float32]:
    """The depth without whatever is narrower than that, in pixels that shrink with distance."""
    choice = np.searchsorted(_WINDOWS, width_at_a_metre / metres).clip(max=len(_WINDOWS) - 1)
    closed = [ndimage.grey_closing(metres, (1, window), mode="nearest") for window in _WINDOWS]
    return np.asarray(np.take_along_axis(np.stack(closed), choice[None], axis=0)[0])


def _is_whole(
    mask: NDArray[np.bool_], rows: slice, columns: slice, metres: NDArray[np.float32]
) -> bool:
    """Inside the picture, and with a step in depth at both sides, which a mere corner lacks."""
    if (
        not (rows.start and columns.start)
        or rows.stop == len(metres)
        or columns.stop == metres.shape[1]
    ):
        return False
    each_row = np.arange(rows.start, rows.stop)
    left, right = (
        columns.start + mask.argmax(axis=1),
        columns.stop - 1 - mask[:, ::-1].argmax(axis=1),
    )
    steps = [
        metres[each_row, edge + out] / metres[each_row, edge]
        for edge, out in ((left, -1), (right, 1))
    ]
    return bool((np.mean(np.array(steps) > 1.04, axis=1) >= 0.4).all())
