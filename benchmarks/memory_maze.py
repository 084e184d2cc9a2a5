"""Memory Maze through the wrapper: one agent with its memory, and with it wiped at every target.

It needs the extra `maze`. Beside the benchmark's image the agent gets its pose and depth.
"""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from mmmem import Intrinsics, Pose, load_settings
from mmmem.backends.models import shared_encoder
from mmmem.embodied.agents.retrieval import CostMap
from mmmem.embodied.wrappers import MemoryObservation
from mmmem.evaluation.measures import compare
from mmmem.geometry import Array, heading, make_pose, wrapped
from mmmem.io.journal import open_journal
from mmmem.memory.spatial.paths import descent
from mmmem.memory.tokens import THINGS

SIDE, CAMERA = 64, "walker/egocentric"
FORWARD, LEFT, RIGHT, FORWARD_LEFT, FORWARD_RIGHT = 1, 2, 3, 4, 5
TEXTS = [f"a {colour} {kind}" for kind in ("ball", "wall") for colour in ("red", "green", "blue")]
SETTINGS = {"gate.metres": 4, "gate.degrees": 180, "things.tokens": 64}
_STEPS_ON_ONE_PLAN, _LOOK_AHEAD_CELLS, _AT_THE_BALL, _SKY_METRES = 8, 9, 1.6, 30
_STEPS_TO_TOUCH = 16


class Maze(gymnasium.Env[dict[str, Any], Any]):
    """The 9 x 9 maze. Each target is an episode, and a reset goes on in the same maze."""

    action_space = spaces.Discrete(6)
    observation_space = spaces.Dict(
        rgb=spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8),
        depth=spaces.Box(0, _SKY_METRES, (SIDE, SIDE), np.float32),
        pose=spaces.Box(-100, 100, (7,), np.float64),
        target=spaces.Discrete(3),
    )

    def __init__(self, number: int) -> None:
        from memory_maze import maze, tasks

        self._env = tasks.memory_maze_9x9(seed=number, target_color_in_image=False)
        self._number, self._colours, self._now = number, maze.TARGET_COLORS, self._env.reset()

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[dict[str, Any], Any]:
        return self._observation(), {"scene": self._number}

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self._now = now = self._env.step(action)
        return self._observation(), now.reward, now.reward > 0, now.last(), {}

    def _observation(self) -> dict[str, Any]:
        physics, seen = self._env.physics, self._now.observation
        # MuJoCo's cameras look along -z, with y up.
        turn = physics.named.data.cam_xmat[CAMERA].reshape(3, 3) * [1, -1, -1]
        return {
            "rgb": seen["image"],
            "depth": physics.render(SIDE, SIDE, CAMERA, depth=True).clip(0, _SKY_METRES),
            "pose": np.array(make_pose(physics.named.data.cam_xpos[CAMERA], turn).numbers()),
            "target": np.abs(np.subtract(self._colours, seen["target_color"])).sum(1).argmin(),
        }


class Agent:
    """Goes to the remembered ball of the target's colour, and explores while there is none."""

    def __init__(self, env: MemoryObservation, texts: Any) -> None:
        self._env, self._texts = env, texts
        self._visited: list[Array] = []
        self._mistakes: list[Array] = []
        self._actions = self._next_actions()

    def act(self, observation: dict[str, Any]) -> int:
        pose = Pose.of(observation["pose"])
        self._position, self._yaw = np.array(pose.position[:2]), heading(pose)
        rows = np.flatnonzero(observation["memory_mask"] & (observation["memory_tier"] == THINGS))
        cosines = observation["memory_features"][rows] @ self._texts.T
        fits = cosines[:, observation["target"]] * (cosines.argmax(1) == observation["target"])
        places = observation["memory_pose"][rows, :2]
        for mistake in self._mistakes:
            fits[np.linalg.norm(places - mistake, axis=1) < _AT_THE_BALL] = 0
        self._ball = places[fits.argmax()] if fits.any() else None
        return next(self._actions)

    def _next_actions(self) -> Iterator[int]:
        while True:
            self._visited.append(self._position)
            if self._ball is not None and math.dist(self._ball, self._position) < _AT_THE_BALL:
                ball = self._ball
                for _ in range(_STEPS_TO_TOUCH):
                    yield self._towards(ball)
                self._mistakes.append(ball)
            elif len(path := self._path()) < 2:
                yield from [LEFT] * 3
            else:
                for _ in range(_STEPS_ON_ONE_PLAN if len(path) > 2 * _LOOK_AHEAD_CELLS else 3):
                    nearest = int(np.linalg.norm(path - self._position, axis=1).argmin())
                    yield self._towards(path[min(nearest + _LOOK_AHEAD_CELLS, len(path) - 1)])

    def _path(self) -> Array:
        if (known := self._env.bank.map()) is None:
            return np.empty((0, 2))
        costs = CostMap(known, [])
        centres = costs.grid.centres()
        away = np.linalg.norm(centres - self._position, axis=2)
        goals = [costs.frontiers(self._visited), costs.viewpoints(self._visited)]
        if self._ball is not None:
            goals.insert(0, np.linalg.norm(centres - self._ball, axis=2) < _AT_THE_BALL * 0.6)
        for cells in filter(np.any, goals):
            # It can roll into a ball, which is an obstacle on the map.
            exits = np.where(np.isfinite(field := costs.distances_to(cells)), away, np.inf)
            if exits.min() < _AT_THE_BALL:
                here = tuple(np.argwhere(exits == exits.min())[0])
                return np.asarray(centres[tuple(descent(field, here).T)])
        return np.empty((0, 2))

    def _towards(self, point: Array) -> int:
        x, y = point - self._position
        degrees = math.degrees(wrapped(math.atan2(y, x) - self._yaw))
        if abs(degrees) > 35:
            return LEFT if degrees > 0 else RIGHT
        return FORWARD if abs(degrees) < 12 else FORWARD_LEFT if degrees > 0 else FORWARD_RIGHT


def targets_reached(maze: int, forget: Literal["episode", "scene"]) -> int:
    lens = astuple(Intrinsics.from_view(80, SIDE, SIDE))
    options = {"preset": "robot", "overrides": SETTINGS, "intrinsics": lens}
    env = MemoryObservation(Maze(maze), forget=forget, **options)
    texts, score = shared_encoder(load_settings().encoder).encode_texts(TEXTS), 0
    while True:
        (observation, _), agent, is_reached = env.reset(), Agent(env, texts), False
        while not is_reached:
            observation, _, is_reached, is_over, _ = env.step(agent.act(observation))
            score += is_reached
            if is_over:
                return int(score)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--mazes", type=int, default=6)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first maze")
    parser.add_argument("--journal", type=Path, default=Path("memory-maze.jsonl"))


def run(given: Namespace) -> None:
    values = []
    methods: dict[str, Literal["episode", "scene"]] = {"memory": "scene", "no memory": "episode"}
    with open_journal(given.journal) as journal:
        for maze in range(given.first, given.first + given.mazes):
            for method, forget in methods.items():
                if (key := f"{maze} {method}") not in journal.records:
                    journal.add(key, {"score": targets_reached(maze, forget)})
                values.append(("targets", method, (maze,), journal.records[key]["score"]))
    print(json.dumps(compare(values, "memory"), indent=2))
