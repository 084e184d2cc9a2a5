"""Turns a distance field into the simulated robot's next heading."""

import numpy as np
from numpy.typing import ArrayLike

from mmmem.embodied.rules import ROBOT
from mmmem.geometry import Array
from mmmem.memory.spatial.paths import Grid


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
