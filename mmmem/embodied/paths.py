"""Shortest paths on a grid of square cells, whose first index is x."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from mmmem.embodied.rules import ROBOT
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
    graph = csr_array((np.concatenate(lengths), edges), shape=(padded.size,) * 2)
    found = dijkstra(graph, False, shifted(numbers, 0, 0)[goals], min_only=True)
    return shifted(found.reshape(padded.shape), 0, 0)


def best_turn(grid: Grid, field: Array, position: ArrayLike, yaw: float) -> int | None:
    """Returns how many left turns (negative: right) face the best step down a distance field."""
    count, step, turn = ROBOT.headings, ROBOT.step, ROBOT.turn_radians
    turns = np.arange(count) - (count - 1) // 2
    directions = np.stack([np.cos(yaw + turns * turn), np.sin(yaw + turns * turn)], axis=1)
    along = np.arange(1, 7)[:, None, None] * step / 3
    ahead = field[grid.index(np.asarray(position)[:2] + along * directions)]
    # Looking two steps ahead, and a cost for turning, keep the path from zigzagging.
    further = np.where(np.isfinite(ahead).all(axis=0), ahead[5], ahead[2])
    cost = (ahead[2] + np.minimum(further, ahead[2])) / 2 + step / 8 * np.minimum(abs(turns), 2)
    cost[~np.isfinite(ahead[:3]).all(axis=0)] = np.inf
    return int(turns[cost.argmin()]) if np.isfinite(cost.min()) else None
