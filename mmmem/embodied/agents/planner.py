"""Paths on the memory's own map: to a remembered thing, or to what is still unexplored."""

import numpy as np
from scipy import ndimage

from mmmem.embodied.paths import Grid, Mask, distances
from mmmem.embodied.rules import ROBOT, RULES
from mmmem.geometry import Array
from mmmem.memory.spatial.occupancy import Map
from mmmem.types import Location

_UNKNOWN_PRICE, _TIGHT_PRICE, _COMFORT = 1.5, 30, 0.4
# What is remembered is a point on a thing's surface, and success is judged from its centre.
_SHORT_OF_THE_RULE = 0.2
_LOOKS_APART = 2.5


class CostMap:
    def __init__(self, known: Map, bumps: list[Array]) -> None:
        self.grid = Grid(known.corner, known.cell, known.cells.shape)
        self._centres, self._free = self.grid.centres(), known.cells < 0
        self._unknown, occupied = known.cells == 0, known.cells > 0
        for bump in bumps:
            occupied[self.grid.index(bump)] = True
        self._clearance = (ndimage.distance_transform_edt(~occupied) - 0.5) * known.cell
        self.roomy: Mask = self._clearance >= ROBOT.radius
        price = 1 + 4 * np.clip(_COMFORT - self._clearance, 0, 1) + _UNKNOWN_PRICE * self._unknown
        # A tight cell stays passable, or a robot that has ended up in one could never leave.
        price = np.where(self.roomy, price, _TIGHT_PRICE)
        self._costs = np.where(occupied, np.inf, price * known.cell)

    def distances_to(self, goals: Mask) -> Array:
        return distances(self._costs, goals)

    def beside(self, location: Location) -> Mask:
        """Close to it, on the side of any wall from which it was seen."""
        seen_from = np.zeros_like(self.roomy)
        seen_from[self.grid.index(location.seen_from.position)] = True
        walk = np.where(self.roomy, self.distances_to(seen_from), np.inf)
        away = self._metres_from(np.array(location.position or location.seen_from.position))
        limit = max(RULES.success_within - _SHORT_OF_THE_RULE, (away + walk / 50).min() + 0.05)
        near = (away <= limit) & np.isfinite(walk)
        return np.asarray(near & (walk <= walk[near].min(initial=np.inf) + 1))

    def frontiers(self, tried: list[Array]) -> Mask:
        """Free cells at the edge of an unknown area that is large enough to hide something."""
        open_unknown = ndimage.binary_opening(self._unknown & self.roomy, np.ones((3, 3)))
        edge = ndimage.binary_dilation(open_unknown) & self._free & self.roomy
        return np.asarray(edge & self._far_from(tried, 0.7))

    def lookouts(self, looks: list[Array]) -> Mask:
        """Open floor that is far from everywhere that the robot has looked around."""
        return np.asarray(
            self._free & (self._clearance > 0.7) & self._far_from(looks, _LOOKS_APART)
        )

    def _far_from(self, points: list[Array], metres: float) -> Mask:
        return np.asarray(np.all([self._metres_from(point) > metres for point in points], axis=0))

    def _metres_from(self, point: Array) -> Array:
        return np.asarray(np.linalg.norm(self._centres - point[:2], axis=2))
