"""Class-agnostic object proposals from a depth image.

An object is nearer than what lies on both sides of it. Along each row, a grey-scale closing of the
depth removes all that is narrower than a given width, and leaves floors and walls as they are,
since their depth is monotonic. What it removes are the objects.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.geometry import spread, world_points
from mmmem.perception.regions import FURNITURE_METRES, POINTS, Region, middle_of
from mmmem.types import Depth, Pose

FARTHEST = 4.5
SIZES = (0.1, FURNITURE_METRES), (FURNITURE_METRES, 2.4)
"""The widths, in metres, of objects and of furniture."""
_MIN_DEPTH_STEPS = 0.06, 0.15
_WINDOWS = 9, 13, 19, 27, 39, 55, 79, 111, 157
_MIN_PIXELS = 14
_SHARP = 0.08
"""A view that fills this share of the image's width is as good as any."""


def find_regions(depth: Depth, pose: Pose) -> list[Region]:
    metres, points = np.nan_to_num(depth.metres, nan=1e3), world_points(depth, pose)
    regions = []
    for scale, (narrowest, widest) in enumerate(SIZES):
        ahead = _background(metres, widest * depth.intrinsics.fx) - metres
        stands_out = (ahead > _MIN_DEPTH_STEPS[scale] + 0.003 * metres**2) & (metres < FARTHEST)
        labels, _ = scipy.ndimage.label(stands_out, np.ones((3, 3)))
        for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
            mask = labels[rows, columns] == label
            if mask.sum() < _MIN_PIXELS or not _is_whole(mask, rows, columns, metres):
                continue
            per_pixel = np.median(metres[rows, columns][mask]) / depth.intrinsics.fx
            width, height = np.percentile(mask.sum(axis=1), 90) * per_pixel, len(mask) * per_pixel
            if narrowest <= width and max(height, mask.shape[1] * per_pixel) <= 1.6 * widest:
                surface = points[rows, columns][mask]
                edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
                box = tuple((edges / np.tile(metres.shape[::-1], 2)).tolist())
                clarity = min(float(np.sqrt(mask.sum())) / metres.shape[1] / _SHARP, 1)
                place, size = (middle_of(surface), spread(surface, POINTS)), max(width, height)
                regions.append(Region(*place, float(size), scale > 0, box, clarity))
    return regions


def _background(metres: NDArray[np.float32], width_at_a_metre: float) -> NDArray[np.float32]:
    """Removes all that is narrower than a width, given in pixels at a distance of one metre."""
    choice = np.searchsorted(_WINDOWS, width_at_a_metre / metres).clip(max=len(_WINDOWS) - 1)
    closed = [
        scipy.ndimage.grey_closing(metres, (1, window), mode="nearest") for window in _WINDOWS
    ]
    return np.asarray(np.take_along_axis(np.stack(closed), choice[None], axis=0)[0])


def _is_whole(
    mask: NDArray[np.bool_], rows: slice, columns: slice, metres: NDArray[np.float32]
) -> bool:
    """Whether it is inside the image, with a depth step on both sides, which a corner lacks."""
    height, width = metres.shape
    if rows.start == 0 or columns.start == 0 or rows.stop == height or columns.stop == width:
        return False
    each_row = np.arange(rows.start, rows.stop)
    left = columns.start + mask.argmax(axis=1)
    right = columns.stop - 1 - mask[:, ::-1].argmax(axis=1)
    steps = metres[each_row, [left - 1, right + 1]] / metres[each_row, [left, right]]
    return bool((np.mean(steps > 1.04, axis=1) >= 0.4).all())
