"""The observation that an agent gets at each step, in the houses and in Habitat alike."""

import string
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from mmmem.embodied.rules import ROBOT
from mmmem.types import Pose, RGBImage

if TYPE_CHECKING:
    from mmmem.api import Memory

Observation = dict[str, Any]

FARTHEST_DEPTH, GOAL_IMAGE_SIDE, GOAL_CHARACTERS = 30, 224, 400


def observation_space(with_goal_image: bool = False) -> spaces.Dict:
    side, size = GOAL_IMAGE_SIDE, (ROBOT.height, ROBOT.width)
    parts: dict[str, spaces.Space[Any]] = {
        "rgb": spaces.Box(0, 255, (*size, 3), np.uint8),
        "depth": spaces.Box(0, FARTHEST_DEPTH, size, np.float32),
        "intrinsics": spaces.Box(0, 1e5, (4,), np.float64),
        "pose": spaces.Box(-1e4, 1e4, (7,), np.float64),
        "time": spaces.Box(0, 1e9, (1,), np.float64),
        "collided": spaces.Discrete(2),
        "touring": spaces.Discrete(2),
        "goal": spaces.Text(GOAL_CHARACTERS, min_length=0, charset=string.printable),
    }
    if with_goal_image:
        parts["goal_picture"] = spaces.Box(0, 255, (side, side, 3), np.uint8)
    return spaces.Dict(parts)


def make_observation(
    rgb: RGBImage, depth: Any, pose: Pose, time: float, goal: str, collided: bool
) -> Observation:
    return {
        "rgb": rgb,
        "depth": depth.clip(0, FARTHEST_DEPTH).astype(np.float32),
        "intrinsics": np.array(astuple(ROBOT.intrinsics)),
        "pose": np.array(pose.numbers()),
        "time": np.array([time], np.float64),
        "collided": np.int64(collided),
        "touring": np.int64(0),
        "goal": goal,
    }


def remember(memory: "Memory", observation: Observation, source: str) -> None:
    memory.observe(
        observation["rgb"],
        float(observation["time"][0]),
        source,
        pose=Pose.of(observation["pose"]),
        depth=observation["depth"],
        intrinsics=observation["intrinsics"],
    )


def goal_of(observation: Observation) -> dict[str, Any]:
    """Returns the goal as keyword arguments for `Memory.locate`."""
    text = observation["goal"]
    return {"text": text} if text else {"image": observation["goal_picture"]}
