"""What an episode asks for: objects that the tour showed, or a question about it."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from PIL import Image

from mmmem.embodied.observations import GOAL_IMAGE_SIDE
from mmmem.embodied.rules import ROBOT, RULES
from mmmem.embodied.world.body import AgentState, in_line_of_sight
from mmmem.embodied.world.camera import Camera
from mmmem.embodied.world.house import House, Item
from mmmem.geometry import Array, looking
from mmmem.types import RGBImage

OPTIONS = 4
_TRIES, _CLOSE_UP_METRES = 200, 1.2


@dataclass(frozen=True)
class Route:
    start: AgentState
    goals: list[Item]
    legs: list[float]
    """The metres of the shortest path to each goal, from the start or the goal before."""


@lru_cache(maxsize=16)
def distances_to(house: House, item: Item) -> Array:
    return house.distances_to(house.reach(item))


def make_route(house: House, seen: list[Item], count: int, random: Generator) -> Route:
    """Each goal is far from the last, and the first is far from the start and out of its sight."""
    centres = house.grid.centres()
    for _ in range(_TRIES):
        goals = [seen[random.integers(len(seen))]]
        field = distances_to(house, goals[0])
        is_far = np.isfinite(field) & (field >= RULES.nearest_goal)
        starts = centres[is_far & (house.clearance > 0.4)]
        if not len(starts):
            continue
        start = AgentState.facing_anywhere(random.choice(starts), random)
        legs = [float(field[house.grid.index(start.position)])]
        for item in (seen[number] for number in random.permutation(len(seen))):
            if len(goals) < count and item not in goals:
                leg = float(distances_to(house, goals[-1])[house.reach(item)].min())
                if leg >= RULES.nearest_goal:
                    goals, legs = [*goals, item], [*legs, leg]
        if len(goals) == count and not in_line_of_sight(house, start.position, goals[0].centre):
            return Route(start, goals, legs)
    raise LookupError(f"house {house.seed} has no {count} goals that are far enough apart")


def make_question(first_seen: dict[Item, int], random: Generator) -> tuple[str, int]:
    """Returns a question's text, with a line for each option, and the index of the right one."""
    apart: list[Item] = []
    for item in (list(first_seen)[number] for number in random.permutation(len(first_seen))):
        if len(apart) < OPTIONS and all(first_seen[item] != first_seen[other] for other in apart):
            apart.append(item)
    lines = ["Which of these was seen first?", *(f"the {item.name}" for item in apart)]
    return "\n".join(lines), apart.index(min(apart, key=first_seen.__getitem__))


def goal_image(camera: Camera, item: Item) -> RGBImage:
    """Renders a close-up from the side that faces the room, wherever the tour saw it from."""
    yaw, rise = item.spot.yaw, 0.35
    eye = item.centre + _CLOSE_UP_METRES * np.array([math.cos(yaw), math.sin(yaw), rise])
    image, _ = camera.render(looking(eye, yaw + math.pi, math.atan(rise)))
    size = float(np.ptp(item.kind.bounds, axis=0).max())
    half = min(0.7 * size / _CLOSE_UP_METRES * ROBOT.intrinsics.fx, ROBOT.height / 2)
    x, y = ROBOT.width / 2, ROBOT.height / 2
    box = x - half, y - half, x + half, y + half
    return np.asarray(Image.fromarray(image).resize((GOAL_IMAGE_SIDE,) * 2, box=box))
