"""Shortest paths on a grid of square cells, whose first index is x."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from mmmem.geometry import Array

Mask = NDArray[np.bool_]

# With knight's moves, a path is at most 3% longer than the straight line.
_MOVES = (0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)


@dataclass(frozen=True, eq=False)
class Grid:
    """`corner` is the lowest corner of cell (0, 0), and `cell` is a cell's side in metres."""

    corner: tuple[float, float]
    cell: float
    shape: tuple[int, ...]

    def index(self, points: ArrayLike) -> tuple[NDArray[np.intp], ...]:
        """Returns the indices of the cells under the points. One outside gets the nearest cell."""
        cells = np.floor((np.asarray(points)[..., :2] - self.corner) / self.cell).astype(np.intp)
        return tuple(np.moveaxis(cells.clip(0, np.array(self.shape) - 1), -1, 0))

    def centres(self) -> Array:
        indices = np.moveaxis(np.indices(self.shape), 0, -1)
        return np.asarray((indices + 0.5) * self.cell + self.corner)


def distances(costs: Array, goals: Mask) -> Array:
    """Returns each cell's cost to the nearest goal, given the `costs` of crossing each cell."""
    padded = np.pad(costs, 2, constant_values=np.inf)
    numbers = np.arange(padded.size).reshape(padded.shape)

    def shifted(array: NDArray[np.generic], x: int, y: int) -> Array:
        return np.asarray(array[2 + x : 2 + x + costs.shape[0], 2 + y : 2 + y + costs.shape[1]])

    starts, ends, lengths = [], [], []
    for x, y in _MOVES:
        mid_x, mid_y = int(x / 2), int(y / 2)
        halfway = np.maximum(shifted(padded, mid_x, mid_y), shifted(padded, x - mid_x, y - mid_y))
        length = (costs + halfway + shifted(padded, x, y)) / 3 * math.hypot(x, y)
        passable = np.isfinite(length)
        starts.append(shifted(numbers, 0, 0)[passable])
        ends.append(shifted(numbers, x, y)[passable])
        lengths.append(length[passable])
    edges = np.concatenate(starts), np.concatenate(ends)
    graph = scipy.sparse.csr_array((np.concatenate(lengths), edges), shape=(padded.size,) * 2)
    found = scipy.sparse.csgraph.dijkstra(
        graph, False, shifted(numbers, 0, 0)[goals], min_only=True
    )
    return shifted(found.reshape(padded.shape), 0, 0)


def descent(field: Array, start: tuple[int, ...]) -> NDArray[np.intp]:
    """The cells from `start` down a distance field to a goal, [cells, 2]."""
    padded, path = np.pad(field, 1, constant_values=np.inf), [np.array(start)]
    while True:
        x, y = path[-1]
        around = padded[x : x + 3, y : y + 3]
        if around.min() >= around[1, 1]:
            return np.array(path)
        path.append(path[-1] + np.unravel_index(around.argmin(), (3, 3)) - 1)


def straightened(grid: Grid, path: Array, clearance: Array, enough: float) -> Array:
    """Keeps the points where it must bend to stay as clear of obstacles as it was, or `enough`."""
    own, kept = clearance[grid.index(path)].clip(max=enough), [0]
    for end in range(2, len(path)):
        line = np.linspace(path[kept[-1]], path[end], 2 * (end - kept[-1]) + 1)
        if clearance[grid.index(line)].min() < own[kept[-1] : end + 1].min():
            kept.append(end - 1)
    return np.asarray(path[list(dict.fromkeys([*kept, len(path) - 1]))])
