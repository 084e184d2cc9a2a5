"""Shortest paths on a grid of square cells, whose first index is x."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from mmmem.geometry import Array

Mask = NDArray[np.bool_]

# With knight's moves, a path is at most 3% longer than the straight line.
_MOVES = (0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the cells lie: `corner` is the lowest corner of the first."""

    corner: tuple[float, float]
    cell: float
    shape: tuple[int, ...]

    def index(self, points: ArrayLike) -> tuple[NDArray[np.intp], ...]:
        """Of the cells under the points. Points outside get the nearest cell."""
        cells = np.floor((np.asarray(points)[..., :2] - self.corner) / self.cell).astype(np.intp)
        return tuple(np.moveaxis(cells.clip(0, np.array(self.shape) - 1), -1, 0))

    def centres(self) -> Array:
        return np.asarray(
            (np.moveaxis(np.indices(self.shape), 0, -1) + 0.5) * self.cell + self.corner
        )


def distances(costs: Array, goals: Mask) -> Array:
    """The cheapest way from each cell to any goal. `costs` are for crossing a cell, or infinite."""
    padded = np.pad(costs, 2, constant_values=np.inf)
    numbers = np.arange(padded.size).reshape(padded.shape)

    def shifted(array: NDArray[np.generic], x: int, y: int) -> Array:
        return np.asarray(array[2 + x : 2 + x + costs.shape[0], 2 + y : 2 + y + costs.shape[1]])

    starts, ends, lengths = [], [], []
    for x, y in _MOVES:
        halfway = np.maximum(
            shifted(padded, int(x / 2), int(y / 2)), shifted(padded, x - int(x / 2), y - int(y / 2))
        )
        length = (costs + halfway + shifted(padded, x, y)) / 3 * math.hypot(x, y)
        open_ = np.isfinite(length)
        starts.append(shifted(numbers, 0, 0)[open_])
        ends.append(shifted(numbers, x, y)[open_])
        lengths.append(length[open_])
    edges = np.concatenate(starts), np.concatenate(ends)
    graph = csr_array((np.concatenate(lengths), edges), shape=(padded.size,) * 2)
    found = dijkstra(graph, False, shifted(numbers, 0, 0)[goals], min_only=True)
    return shifted(found.reshape(padded.shape), 0, 0)


def best_turn(
    grid: Grid, field: Array, position: ArrayLike, yaw: float, step: float, turn: float
) -> int | None:
    """The turns to the left (negative: right) that face the best step down `field`."""
    count = round(math.tau / turn)
    turns = np.arange(count) - (count - 1) // 2
    directions = np.stack([np.cos(yaw + turns * turn), np.sin(yaw + turns * turn)], axis=1)
    along = np.arange(1, 7)[:, None, None] * step / 3
    ahead = field[grid.index(np.asarray(position)[:2] + along * directions)]
    # Looking two steps ahead, and a price on turning, keep the path from zigzagging.
    further = np.where(np.isfinite(ahead).all(axis=0), ahead[5], ahead[2])
    match_score = (ahead[2] + np.minimum(further, ahead[2])) / 2 + step / 8 * np.minimum(
        abs(turns), 2
    )
    match_score[~np.isfinite(ahead[:3]).all(axis=0)] = np.inf
    return int(turns[match_score.argmin()]) if np.isfinite(match_score.min()) else None
