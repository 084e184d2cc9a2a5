"""A cost map over the memory's occupancy map, to plan paths to a thing or to a frontier."""

import numpy as np
from scipy import ndimage

from mmmem.embodied.paths import Grid, Mask, distances
from mmmem.embodied.rules import ROBOT, RULES
from mmmem.geometry import Array
from mmmem.memory.spatial.occupancy import Map
from mmmem.types import Location

_UNKNOWN_COST, _TIGHT_COST, _SAFE_CLEARANCE = 1.5, 30, 0.4
# The memory holds a point on a thing's surface, but success is measured from its centre.
_SUCCESS_MARGIN = 0.2
_VIEWPOINT_SPACING = 2.5


class CostMap:
    def __init__(self, known: Map, bumps: list[Array]) -> None:
        self.grid = Grid(known.corner, known.cell, known.cells.shape)
        self._centres, self._free = self.grid.centres(), known.cells < 0
        self._unknown, occupied = known.cells == 0, known.cells > 0
        for bump in bumps:
            occupied[self.grid.index(bump)] = True
        self._clearance = (ndimage.distance_transform_edt(~occupied) - 0.5) * known.cell
        self._fits: Mask = self._clearance >= ROBOT.radius
        closeness = np.clip(_SAFE_CLEARANCE - self._clearance, 0, 1)
        cost = 1 + 4 * closeness + _UNKNOWN_COST * self._unknown
        # A tight cell stays passable, or a robot that has ended up in one could never leave.
        cost = np.where(self._fits, cost, _TIGHT_COST)
        self._costs = np.where(occupied, np.inf, cost * known.cell)

    def distances_to(self, goals: Mask) -> Array:
        return distances(self._costs, goals)

    def beside(self, location: Location) -> Mask:
        """Returns the cells close to `location`, on the side of any wall that it was seen from."""
        seen_from = np.zeros_like(self._fits)
        seen_from[self.grid.index(location.seen_from.position)] = True
        walk = np.where(self._fits, self.distances_to(seen_from), np.inf)
        away = self._metres_from(np.array(location.position or location.seen_from.position))
        limit = max(RULES.success_within - _SUCCESS_MARGIN, (away + walk / 50).min() + 0.05)
        near = (away <= limit) & np.isfinite(walk)
        return np.asarray(near & (walk <= walk[near].min(initial=np.inf) + 1))

    def frontiers(self, tried: list[Array]) -> Mask:
        """Returns the free cells at the edge of an unknown area large enough to hide something."""
        open_unknown = ndimage.binary_opening(self._unknown & self._fits, np.ones((3, 3)))
        edge = ndimage.binary_dilation(open_unknown) & self._free & self._fits
        return np.asarray(edge & self._far_from(tried, 0.7))

    def viewpoints(self, visited: list[Array]) -> Mask:
        """Returns the open floor that is far from each place where the robot has looked around."""
        is_open = self._free & (self._clearance > 0.7)
        return np.asarray(is_open & self._far_from(visited, _VIEWPOINT_SPACING))

    def _far_from(self, points: list[Array], metres: float) -> Mask:
        return np.asarray(np.all([self._metres_from(point) > metres for point in points], axis=0))

    def _metres_from(self, point: Array) -> Array:
        return np.asarray(np.linalg.norm(self._centres - point[:2], axis=2))
