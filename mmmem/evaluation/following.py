"""Routes that are shown once in a house, and repeated or reversed by a robot whose wheels slip."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from numpy.random import Generator

from mmmem.embodied.env import HouseEnv
from mmmem.embodied.rules import ROBOT, Action
from mmmem.embodied.world.body import AgentState
from mmmem.embodied.world.goals import distances_to
from mmmem.memory.spatial.demonstration import Demonstration, Follower, Motion

WITHIN_METRES = 0.5
_SLIP, _SWERVE, _TURN_ERROR = 0.2, 0.2, 0.05
"""A step is off by up to a fifth and swerves by up to 0.2 radians, as in RPF."""
_STEPS_FOR_EACH_SHOWN = 4


class _Robot:
    def __init__(self, env: HouseEnv, state: AgentState, random: Generator) -> None:
        self._env, self.state, self._random = env, state, random
        self.moved: Motion = 0, 0

    def sees(self, with_depth: bool = True) -> dict[str, Any]:
        image, depth = self._env.camera.render(self.state.pose)
        return {"image": image, "moved": self.moved, "depth": depth if with_depth else None}

    def act(self, action: Action) -> bool:
        """Returns whether it has collided."""
        is_forward, before = action == Action.FORWARD, self.state
        error = self._random.uniform(-1, 1) * (_SWERVE if is_forward else _TURN_ERROR)
        swerved = replace(before, turns=before.turns + error / ROBOT.turn_radians)
        step = ROBOT.step * (1 + self._random.uniform(-_SLIP, _SLIP))
        self.state = swerved.after(action, self._env.house, step)
        if has_collided := is_forward and self.state == swerved:
            self.state = before
        turns = (action == Action.LEFT) - (action == Action.RIGHT)
        self.moved = ROBOT.step * (is_forward and not has_collided), turns * ROBOT.turn_radians
        return has_collided


def route_questions(env: HouseEnv) -> Iterator[tuple[str, dict[str, float]]]:
    """The route is the episode's way to its goal. The baseline replays its actions blindly."""
    start, random = env.route.start, env.np_random
    actions, end, in_colour, with_depth = _shown(env, _Robot(env, start, random))
    turning = [Action.LEFT] * (ROBOT.headings // 2)
    mirrored = {Action.LEFT: Action.RIGHT, Action.RIGHT: Action.LEFT}
    back = turning + [mirrored.get(action, action) for action in reversed(actions)]
    most = _STEPS_FOR_EACH_SHOWN * len(back)
    ends = {
        "repeated": (_followed(_Robot(env, start, random), Follower(with_depth), True, most), end),
        "reversed": (
            _followed(_Robot(env, end, random), Follower(with_depth, True), True, most),
            start,
        ),
        "repeated without depth": (
            _followed(_Robot(env, start, random), Follower(in_colour), False, most),
            end,
        ),
        "repeated by replaying actions": (_replayed(_Robot(env, start, random), actions), end),
        "reversed by replaying actions": (_replayed(_Robot(env, end, random), back), start),
    }
    yield (
        "route",
        {
            name: bool(stop and math.dist(stop.position, goal.position) <= WITHIN_METRES)
            for name, (stop, goal) in ends.items()
        },
    )


def _shown(
    env: HouseEnv, robot: _Robot
) -> tuple[list[Action], AgentState, Demonstration, Demonstration]:
    house, goal = env.house, env.route.goals[0]
    camera = ROBOT.intrinsics, ROBOT.camera_height, math.radians(ROBOT.camera_tilt)
    in_colour, with_depth, actions = Demonstration(*camera), Demonstration(*camera), list[Action]()
    field = house.distances_to(house.reach(goal), careful=True)
    while True:
        with_depth.add(**(view := robot.sees()))
        in_colour.add(view["image"], view["moved"])
        if distances_to(house, goal)[house.grid.index(robot.state.position)] == 0:
            return actions, robot.state, in_colour, with_depth
        if not robot.act(action := Action.towards(robot.state.turns_down(field, house))):
            actions.append(action)


def _replayed(robot: _Robot, actions: list[Action]) -> AgentState:
    for action in actions:
        robot.act(action)
    return robot.state


def _followed(robot: _Robot, follower: Follower, with_depth: bool, most: int) -> AgentState | None:
    """Returns where it has stopped. After a collision it tries ever wider ways round."""
    detour: list[Action] = []
    collisions = 0
    for _ in range(most):
        if (steering := follower.step(**robot.sees(with_depth))).arrived:
            return robot.state
        turns = round(steering.turn / ROBOT.turn_radians / 1.2)
        action = detour.pop() if detour else Action.towards(turns)
        if robot.act(action):
            collisions += 1
            side = math.copysign(1, steering.turn) * (-1) ** (collisions + 1)
            detour = [Action.FORWARD, *[Action.towards(int(side))] * collisions]
        elif action == Action.FORWARD:
            collisions = 0
    return None
