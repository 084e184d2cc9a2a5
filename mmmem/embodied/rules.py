"""The robot, the rules of an episode and the tasks, loaded from `envs/tasks.yaml`."""

import math
from enum import IntEnum
from typing import Any, Literal

import yaml

from mmmem.config.settings import Section
from mmmem.errors import InputError
from mmmem.io.paths import bundled
from mmmem.types import Intrinsics


class Action(IntEnum):
    STOP = 0
    FORWARD = 1
    LEFT = 2
    RIGHT = 3

    @classmethod
    def towards(cls, turns: int) -> "Action":
        return cls.FORWARD if turns == 0 else cls.LEFT if turns > 0 else cls.RIGHT


class Robot(Section):
    radius: float
    step: float
    turn: float
    camera_height: float
    camera_tilt: float
    field_of_view: float
    width: int
    height: int
    step_seconds: float

    @property
    def headings(self) -> int:
        return round(360 / self.turn)

    @property
    def turn_radians(self) -> float:
        return math.radians(self.turn)

    @property
    def intrinsics(self) -> Intrinsics:
        return Intrinsics.from_view(self.field_of_view, self.width, self.height)


class Rules(Section):
    nearest_goal: float
    success_within: float
    steps: int
    seen_within: float
    moved_objects: int
    training_seeds_from: int


class Task(Section):
    id: str
    goals: int
    named_by: Literal["words", "picture"]


def read_data(name: str) -> Any:
    return yaml.safe_load((bundled("envs") / name).read_bytes())


_DATA = read_data("tasks.yaml")
ROBOT, RULES = Robot(**_DATA["robot"]), Rules(**_DATA["rules"])
TASKS = {name: Task(**task) for name, task in _DATA["tasks"].items()}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"there is no task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]
