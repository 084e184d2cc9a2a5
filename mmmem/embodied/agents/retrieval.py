"""An agent that asks the memory where its goal is, and plans a path on the memory's own map."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from mmmem.api import Memory
from mmmem.embodied.observations import Observation, goal_of, remember
from mmmem.embodied.rules import ROBOT, RULES, Action
from mmmem.embodied.steering import best_turn
from mmmem.geometry import Array, heading, wrapped
from mmmem.memory.spatial.occupancy import Map
from mmmem.memory.spatial.paths import Grid, Mask, distances
from mmmem.types import Location, Pose

_UNKNOWN_COST, _TIGHT_COST, _SAFE_CLEARANCE = 1.5, 30, 0.4
# The memory holds a point on a thing's surface, but success is measured from its centre.
_SUCCESS_MARGIN = 0.2
_VIEWPOINT_SPACING = 2.5

_STEPS_ON_ONE_PLAN, _SAME_TARGET, _AT_A_FRONTIER = 4, 0.3, 0.5
_OUT_OF_REACH, _NEAR_MATCH = 100, 0.015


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


class RetrievalAgent:
    def __init__(self, memory: Memory, source: str, remembers: bool = True) -> None:
        """If `remembers` is false, the caller writes each observation to `source` before `act`."""
        self._memory, self._source, self._remembers = memory, source, remembers
        self.recalled: Location | None = None
        self._bumps: list[Array] = []
        self._viewpoints: list[Array] = []
        self._tried: list[Array] = []
        self._dismissed: list[Location] = []
        self._is_guessing = False
        self._actions = self._next_actions()

    def act(self, observation: Observation) -> Action:
        if "\n" in observation["goal"]:
            return Action(self._seen_first(observation["goal"].splitlines()[1:]))
        if self._remembers:
            remember(self._memory, observation, self._source)
        if observation["touring"]:
            return Action.LEFT
        pose = Pose.of(observation["pose"])
        self._position, self._yaw = np.array(pose.position), heading(pose)
        before = self.recalled
        self._match = self._memory.locate(**goal_of(observation), always=self._is_guessing)
        if self._match and not self._match.position:  # it has to stop beside the thing itself
            self._match = None
        self.recalled = self._match or self._near_match(observation)
        if observation["collided"]:
            forward = np.array([math.cos(self._yaw), math.sin(self._yaw), 0])
            self._bumps.append(self._position + (ROBOT.radius + ROBOT.step / 2) * forward)
        if observation["collided"] or _has_changed(before, self.recalled):
            self._actions = self._next_actions()
        action = next(self._actions)
        if action == Action.STOP:  # another goal may follow
            self._is_guessing, self._dismissed, self._actions = False, [], self._next_actions()
        return action

    def _near_match(self, observation: Observation) -> Location | None:
        """Returns a thing that scores just under the threshold, which is worth a closer look."""
        nearest = self._memory.locate(**goal_of(observation), always=True)
        if nearest is None or nearest.confidence < _NEAR_MATCH:
            return None
        return nearest if all(_has_changed(each, nearest) for each in self._dismissed) else None

    def _seen_first(self, options: list[str]) -> int:
        found = [self._memory.locate(option, always=True) for option in options]
        first = int(np.argmin([each.first_time if each else math.inf for each in found]))
        self.recalled = found[first]
        return first

    def _next_actions(self) -> Iterator[Action]:
        while True:
            known = self._memory.map(self._source)
            if known is None:  # nothing but the unknown has been in view
                yield Action.LEFT
                continue
            cost_map = CostMap(known, self._bumps)
            here = cost_map.grid.index(self._position)
            if self.recalled:
                goals = cost_map.beside(self.recalled)
                if goals[here]:
                    yield from self._arrive(self.recalled, cost_map)
                elif goals.any():
                    yield from self._follow(cost_map, cost_map.distances_to(goals))
                else:
                    yield Action.STOP
            elif cost_map.viewpoints(self._viewpoints)[here] or not self._viewpoints:
                self._viewpoints.append(self._position)
                yield from [Action.LEFT] * (ROBOT.headings - 2)
            else:
                yield from self._explore(cost_map)

    def _explore(self, cost_map: CostMap) -> Iterator[Action]:
        for goals in cost_map.frontiers(self._tried), cost_map.viewpoints(self._viewpoints):
            field = cost_map.distances_to(goals) if goals.any() else np.full(goals.shape, np.inf)
            metres = field[cost_map.grid.index(self._position)]
            if metres < _AT_A_FRONTIER:  # whatever is still unknown from here cannot be seen
                self._tried.append(self._position)
            if metres < _OUT_OF_REACH:
                yield from self._follow(cost_map, field)
                return
        # All is explored, so the nearest match will have to do.
        yield Action.STOP if self._is_guessing else Action.LEFT
        self._is_guessing = True

    def _arrive(self, location: Location, cost_map: CostMap) -> Iterator[Action]:
        """Faces the thing before stopping, which may reveal that it is gone."""
        x, y, _ = np.subtract(location.position or location.seen_from.position, self._position)
        turns = round(float(wrapped(math.atan2(y, x) - self._yaw)) / ROBOT.turn_radians)
        yield from [Action.towards(turns)] * abs(turns)
        if self._match or not cost_map.frontiers([self._position, *self._tried]).any():
            yield Action.STOP
        else:  # a better match may be in a part that it has not seen
            self._dismissed.append(location)
            yield Action.LEFT

    def _follow(self, cost_map: CostMap, field: Array) -> Iterator[Action]:
        for step in range(_STEPS_ON_ONE_PLAN):
            if step and field[cost_map.grid.index(self._position)] == 0:
                return
            turns = best_turn(cost_map.grid, field, self._position, self._yaw)
            yield from [Action.towards(turns or 0)] * abs(turns or 0)
            yield Action.LEFT if turns is None else Action.FORWARD


def _has_changed(before: Location | None, now: Location | None) -> bool:
    if before and now and before.position and now.position:
        return math.dist(before.position, now.position) > _SAME_TARGET
    return (before is None) != (now is None)
