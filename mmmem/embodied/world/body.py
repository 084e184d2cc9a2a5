"""Where the robot is, how it moves, and what it could see from there."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from mmmem.embodied.rules import ROBOT, RULES, Action
from mmmem.embodied.steering import best_turn
from mmmem.embodied.world.house import House, Item
from mmmem.embodied.world.layout import wall_boxes
from mmmem.geometry import Array, looking, rotation
from mmmem.types import Pose


@dataclass(frozen=True)
class AgentState:
    x: float
    y: float
    turns: float
    """The heading, as a number of left turns from the x axis."""

    @classmethod
    def facing_anywhere(cls, point: Array, random: Generator) -> "AgentState":
        x, y = point.round(3).tolist()
        return cls(x, y, int(random.integers(ROBOT.headings)))

    @property
    def position(self) -> Array:
        return np.array([self.x, self.y, ROBOT.camera_height])

    @property
    def yaw(self) -> float:
        return self.turns * ROBOT.turn_radians

    @property
    def pose(self) -> Pose:
        return looking(self.position, self.yaw, math.radians(ROBOT.camera_tilt))

    def after(self, action: Action, house: House, metres: float = ROBOT.step) -> "AgentState":
        """Returns the state after `action`. A step into an obstacle changes nothing."""
        if action != Action.FORWARD:
            turns = self.turns + (action == Action.LEFT) - (action == Action.RIGHT)
            return replace(self, turns=turns % ROBOT.headings)
        step = metres * np.array([math.cos(self.yaw), math.sin(self.yaw)])
        way = self.position[:2] + np.arange(1, 4)[:, None] / 3 * step
        if not house.walkable[house.grid.index(way)].all():
            return self
        return AgentState(round(way[-1, 0], 6), round(way[-1, 1], 6), self.turns)

    def turns_down(self, field: Array, house: House) -> int:
        """Returns the left turns (negative: right) that face down a distance field."""
        return best_turn(house.grid, field, self.position, self.yaw) or 0


def in_line_of_sight(house: House, eye: Array, target: Array) -> bool:
    boxes, ray = _occluders(house), target - eye
    crossings = (boxes - eye) / np.where(ray == 0, 1e-9, ray)
    enters, leaves = crossings.min(axis=1).max(axis=1), crossings.max(axis=1).min(axis=1)
    return not ((enters < leaves) & (leaves > 0) & (enters < 1)).any()


def sees(house: House, state: AgentState, item: Item) -> bool:
    if np.linalg.norm(item.centre - state.position) > RULES.seen_within:
        return False
    x, y, z = (item.centre - state.position) @ rotation(state.pose)
    camera = ROBOT.intrinsics
    in_frame = abs(x) * camera.fx < z * camera.cx and abs(y) * camera.fy < z * camera.cy
    return bool(in_frame) and in_line_of_sight(house, state.position, item.centre)


@lru_cache(maxsize=4)
def _occluders(house: House) -> Array:
    walls = [box for room in house.rooms for box in wall_boxes(room, house.doors)]
    boxes = [np.column_stack([box, [0, 3]]) for box in walls]
    for item in house.furniture:
        for corners in (part.corners() for part in item.kind.parts):
            bounds = np.stack([corners.min(axis=0), corners.max(axis=0)])
            boxes.append(np.column_stack([item.spot.footprint(bounds), bounds[:, 2]]))
    return np.array(boxes)
