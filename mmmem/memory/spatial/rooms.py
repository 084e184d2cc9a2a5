"""Divides an occupancy map into rooms: wide parts of the floor that narrow passages keep apart."""

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.memory.spatial.occupancy import Map
from mmmem.memory.spatial.paths import Mask

Labels = NDArray[np.int32]

_HALF_WIDTHS = 0.62, 0.47, 0.32
"""Metres of clearance, from that of a wide doorway to that of a narrow one."""
_WIDER_THAN_ITS_DOOR, _LONGEST_ISLAND, _LEAST_SQUARE_METRES = 1.3, 2.5, 2.5
_EIGHT_WAYS = np.ones((3, 3), bool)


def segment(known: Map) -> Labels:
    """Numbers the free cells by their rooms. The others are 0."""
    free = known.cells < 0
    floor = free | _islands(free, _LONGEST_ISLAND / known.cell)
    clearance = (scipy.ndimage.distance_transform_edt(floor) - 0.5) * known.cell
    cores = np.zeros(free.shape, np.int32)
    for half_width in _HALF_WIDTHS:
        parts, count = scipy.ndimage.label(clearance > half_width, _EIGHT_WAYS)
        numbers = np.arange(count + 1)
        widest = scipy.ndimage.maximum(clearance, parts, numbers)
        is_new = (scipy.ndimage.maximum(cores, parts, numbers) == 0) & (numbers > 0)
        is_new &= widest >= _WIDER_THAN_ITS_DOOR * half_width
        cores = np.where(is_new[parts], parts + cores.max(), cores)
    areas = np.bincount(_grown(cores, floor).ravel(), minlength=cores.max() + 1) * known.cell**2
    return _grown(np.where(areas[cores] >= _LEAST_SQUARE_METRES, cores, 0), floor) * free


def touch(one: Mask, other: Mask) -> bool:
    """Whether two floors are joined by a doorway."""
    return bool((scipy.ndimage.binary_dilation(one) & other).any())


def _islands(free: Mask, longest: float) -> Mask:
    """Furniture in the open and its shadow, which divide no room."""
    parts, _ = scipy.ndimage.label(~free, _EIGHT_WAYS)
    boxes = scipy.ndimage.find_objects(parts)
    is_small = [max(side.stop - side.start for side in box) < longest for box in boxes]
    return np.asarray(np.array([False, *is_small])[parts])


def _grown(labels: Labels, floor: Mask) -> Labels:
    """Each cell of the floor joins the room that is nearest on foot."""
    cross = scipy.ndimage.generate_binary_structure(2, 1)
    while True:
        reached = scipy.ndimage.grey_dilation(labels, footprint=cross)
        if not (joins := floor & (labels == 0) & (reached > 0)).any():
            return labels
        labels = np.where(joins, reached, labels)
