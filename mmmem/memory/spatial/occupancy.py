"""What is free and what is in the way, seen from above, in square tiles of cells.

A cell holds evidence: above zero it is occupied, below zero free, and at zero unknown.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.config.settings import MapSettings
from mmmem.errors import InputError
from mmmem.geometry import Array, heading, turning, world_points
from mmmem.types import Depth, Pose

CELL, TILE, RANGE = 0.1, 32, 5.0
_MOST_SQUARE_METRES = 4e6
BEARINGS = 240
_HIT, _MOST, STEP_HEIGHT = 3, 5, 0.1

Cells = NDArray[np.int8]
Tiles = dict[tuple[int, int], Cells]


@dataclass(frozen=True, eq=False)
class Map:
    world: str
    corner: tuple[float, float]
    """The lowest x and y of the first cell."""
    cell: float
    """Metres."""
    cells: Cells
    """[x, y]: 1 where occupied, -1 where free and 0 where unknown."""


@dataclass(frozen=True, eq=False)
class Scan:
    """One depth image seen from above, in metres from the camera along the world's axes."""

    pose: Pose
    nearest: Array
    """For each bearing, where the floor comes into view."""
    clear: Array
    """For each bearing, how far the floor is free."""
    hits: Array
    """The x and y of what is in the way."""
    turn: float = 0
    """The radians by which corrections of its pose have turned it since."""


def tiles_around(point: Sequence[float], metres: float = RANGE) -> list[tuple[int, int]]:
    x, y = (
        range(math.floor((at - metres) / CELL / TILE), math.floor((at + metres) / CELL / TILE) + 1)
        for at in point[:2]
    )
    return list(product(x, y))


def scan_of(depth: Depth, pose: Pose, settings: MapSettings) -> Scan:
    x, y, z = world_points(depth, pose)[np.isfinite(depth.metres)].T
    bearing, away = _polar(x - pose.position[0], y - pose.position[1])
    low = z < settings.floor + settings.height
    blocks = low & (z > settings.floor + STEP_HEIGHT + 0.003 * away**2)
    nearest, furthest = np.full(BEARINGS, RANGE), np.zeros(BEARINGS)
    blocked, on_floor = nearest.copy(), low & ~blocks
    np.minimum.at(blocked, bearing[blocks], away[blocks])
    np.minimum.at(nearest, bearing[on_floor], away[on_floor])
    np.maximum.at(furthest, bearing[low], away[low])
    # Half cells leave no holes in a wall when the scan is turned.
    points = np.stack([x, y], axis=1)[blocks & (away < RANGE)]
    halves = np.unique(np.floor(points * 2 / CELL).view(complex)).view(float).reshape(-1, 2)
    hits = (halves + 0.5) * CELL / 2 - pose.position[:2]
    return Scan(pose, nearest, np.minimum(blocked, furthest), hits)


def integrate(tiles: Tiles, scan: Scan) -> int:
    """Marks what stands in the way, and clears the floor up to it along each bearing.

    Returns the number of cells whose evidence has changed.
    """
    eye = scan.pose.position[:2]
    names = tiles_around(eye, RANGE + CELL)
    first, cells = _joined(
        {name: tiles.get(name, np.zeros((TILE, TILE), np.int8)) for name in names}
    )
    before, back = cells.copy(), turning(-scan.turn)
    offsets = ((np.indices(cells.shape).T + first + 0.5) * CELL - eye) @ back.T
    bearing, away = _polar(*offsets.T)
    is_clear = away < scan.clear[bearing] - CELL / 2
    # Below the camera's view, a low thing that was seen before may still be there.
    is_clear &= (away > scan.nearest[bearing]) | (cells <= 0)
    is_hit = np.zeros_like(is_clear)
    is_hit[tuple((np.floor((scan.hits @ back + eye) / CELL).astype(int) - first).T)] = True
    cells[is_hit] = (cells[is_hit].clip(0) + _HIT).clip(max=_MOST)
    cells[is_clear & ~is_hit] = np.where(cells > 1, cells - 1, -1)[is_clear & ~is_hit]
    for name in names:
        left, top = np.multiply(name, TILE) - first
        if (tile := cells[left : left + TILE, top : top + TILE]).any():
            tiles[name] = tile.copy()
    return int((cells != before).sum())


def redrawn(tiles: Tiles, before: Sequence[Scan], after: Sequence[Scan]) -> Tiles:
    """Draws the map again from scans that have moved. What no scan had drawn stays in place."""
    explained: Tiles = {}
    result: Tiles = {}
    for old, new in zip(before, after, strict=True):
        integrate(explained, old)
        integrate(result, new)
    blank = np.zeros((TILE, TILE), np.int8)
    for (x, y), cells in tiles.items():
        around = product((x - 1, x, x + 1), (y - 1, y, y + 1))
        _, drawn = _joined({name: explained.get(name, blank) for name in around})
        is_drawn = scipy.ndimage.binary_dilation(drawn, iterations=4)[TILE:-TILE, TILE:-TILE]
        fresh = result.get((x, y), blank)
        if (merged := np.where(is_drawn | (fresh != 0), fresh, cells)).any():
            result[x, y] = merged
    return result


def as_map(tiles: Tiles, world: str) -> Map:
    if (spans := (np.ptp(list(tiles), axis=0) + 1) * TILE * CELL).prod() > _MOST_SQUARE_METRES:
        raise InputError(
            f"the map of {world!r} would span {spans[0]:,.0f} x {spans[1]:,.0f} m; "
            "if its poses jump, give each part a world of its own"
        )
    first, cells = _joined(tiles)
    return Map(world, tuple((first * CELL).tolist()), CELL, np.sign(cells))


def seen_from(tiles: Tiles, pose: Pose, side: int) -> Cells:
    """A square of cells around the camera, which faces the first row, as seen from above."""
    ahead, left = ((side - 1) / 2 - np.indices((side, side))) * CELL
    cos, sin = math.cos(heading(pose)), math.sin(heading(pose))
    points = (
        np.stack([ahead * cos - left * sin, ahead * sin + left * cos], axis=2) + pose.position[:2]
    )
    names, blank = tiles_around(pose.position, side * CELL), np.zeros((TILE, TILE), np.int8)
    first, cells = _joined({name: tiles.get(name, blank) for name in names})
    x, y = np.moveaxis(np.floor(points / CELL).astype(int) - first, 2, 0)
    return np.asarray(np.sign(cells[x, y]))


def _polar(x: Array, y: Array) -> tuple[NDArray[np.intp], Array]:
    bearing = np.floor(np.arctan2(y, x) / math.tau * BEARINGS).astype(np.intp)
    return bearing % BEARINGS, np.hypot(x, y)


def _joined(tiles: Tiles) -> tuple[NDArray[np.intp], Cells]:
    """The number of the first cell, and all cells."""
    first, last = np.min(list(tiles), axis=0), np.max(list(tiles), axis=0)
    cells = np.zeros((last - first + 1) * TILE, np.int8)
    for name, tile in tiles.items():
        left, top = (name - first) * TILE
        cells[left : left + TILE, top : top + TILE] = tile
    return first * TILE, cells
