"""What a memory of a house's tour is asked: where things are, and how they lie to each other."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mmmem.api import Memory
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.observations import Observation, remember
from mmmem.embodied.rules import read_data
from mmmem.embodied.world.catalogue import OBJECTS, STYLE
from mmmem.embodied.world.house import House, Item
from mmmem.geometry import as_matrix, moved_pose, turning
from mmmem.types import Location, Pose

WITHIN_METRES, OFF_THE_FOOTPRINT = 0.5, 0.3
DRIFT = 0.02
_OPTIONS, _OF_EACH_KIND, _CLEARLY_NEARER, _WRONG_BY = 4, 3, 1.0, 1.5

Question = tuple[str, dict[str, float]]
"""A question's name, and its scores by measure."""


def recall_questions(env: HouseEnv, memory: Memory) -> Iterator[Question]:
    """Asks a memory of the house's tour where objects are, then again after some have moved."""
    found = {item: memory.locate(item.name) for item in env.seen}
    for item, location in found.items():
        error = _error_metres(location, item)
        figures = {"located": error <= WITHIN_METRES, "refuses when seen": location is None}
        yield f"where: {item.name}", figures | ({"error in metres": error} if location else {})
    in_order = sorted(env.seen, key=env.seen.__getitem__)
    for first, second in pairwise(in_order[::3]):
        a, b = found[first], found[second]
        if env.seen[first] < env.seen[second]:
            is_in_order = bool(a and b and a.first_time < b.first_time)
            yield f"first: {first.name}", {"order of two": is_in_order}
    names = {item.name for item in env.house.objects}
    kinds = {item.kind for item in env.house.objects}
    for kind in OBJECTS.values():
        for name in sorted({kind.named(colour) for colour in kind.colours or [None]} - names):
            refuses = memory.locate(name) is None
            detail = "another colour was there" if kind in kinds else "no such kind was there"
            yield f"absent: {name}", {"refuses when absent": refuses, f"refuses: {detail}": refuses}
    env.reset(seed=0, options={"house": env.house.seed, "moved": True})
    for view in env.tour():
        remember(memory, view, "second tour")
    for item in (each for each in env.seen if each.name in env.moved):
        error = _error_metres(memory.locate(item.name), item)
        yield f"moved: {item.name}", {"located after a move": error <= WITHIN_METRES}


def _error_metres(location: Location | None, item: Item) -> float:
    return math.dist(location.position, item.centre) if location and location.position else math.inf


def place_questions(env: HouseEnv, memory: Memory) -> Iterator[Question]:
    """Asks where each kind of furniture is, and generated questions with four options."""
    house, random = env.house, np.random.default_rng(env.house.seed)
    for name in dict.fromkeys(item.name for item in house.furniture):
        found = memory.locate(name)
        own = (item for item in house.furniture if item.name == name)
        yield f"furniture: {name}", {"furniture located": any(_is_at(found, item) for item in own)}
    wordings, counts = read_data("house/questions.yaml"), Counter[str]()
    generated = list(_generated(house, list(env.seen), random))
    for each in (generated[number] for number in random.permutation(len(generated))):
        if len(wrong := sorted(each.wrong)) >= _OPTIONS - 1 and counts[each.kind] < _OF_EACH_KIND:
            counts[each.kind] += 1
            chosen = random.choice(wrong, _OPTIONS - 1, replace=False).tolist()
            options = random.permutation([each.answer, *chosen]).tolist()
            question = random.choice(wordings[each.kind]).format(**each.names)
            is_right = memory.ask(question, options).answer == each.answer
            yield (
                question,
                {"answered": is_right, f"answered: {each.kind.replace('_', ' ')}": is_right},
            )


def _is_at(location: Location | None, item: Item) -> bool:
    low, high = item.spot.footprint(item.kind.bounds)
    point = np.array(location.position[:2] if location and location.position else math.inf)
    return bool(np.linalg.norm(point - point.clip(low, high)) <= OFF_THE_FOOTPRINT)


class _Generated(NamedTuple):
    kind: str
    names: dict[str, str]
    answer: str
    wrong: set[str]


def _generated(house: House, objects: list[Item], random: Generator) -> Iterator[_Generated]:
    """Only furniture that is the one of its kind is named, and only objects that were seen."""
    kinds = Counter(item.name for item in house.furniture)
    things = [*objects, *(item for item in house.furniture if kinds[item.name] == 1)]
    for item in objects:
        names, room = {"thing": item.name}, house.rooms[item.spot.room].name
        yield _Generated("room_of", names, room, set(STYLE["rooms"]) - {room})
        elsewhere = {each.name for each in objects if each.spot.room != item.spot.room}
        yield _Generated("in_room", {"room": room}, item.name, elsewhere)
        if base := _base_of(house, item):
            yield _Generated("stands_on", names, base.name, set(kinds) - {base.name})
            if kinds[base.name] == 1:
                others = {each.name for each in objects if _base_of(house, each) is not base}
                yield _Generated("on", {"furniture": base.name}, item.name, others)
        away = {e.name: math.dist(e.centre[:2], item.centre[:2]) for e in things if e is not item}
        near = sorted(away, key=away.__getitem__)[random.integers(_OPTIONS)]
        farther = {name for name in away if away[name] > away[near] + _CLEARLY_NEARER}
        yield _Generated("nearest", names, near, farther)
        other = str(random.choice(sorted(away)))
        steps = np.arange(_OPTIONS) - random.integers(_OPTIONS)
        lengths = [f"{away[other] * _WRONG_BY**step:.1f} m" for step in steps.tolist()]
        right = f"{away[other]:.1f} m"
        yield _Generated("distance", names | {"other": other}, right, set(lengths) - {right})


def _base_of(house: House, item: Item) -> Item | None:
    def holds(furniture: Item) -> bool:
        low, high = furniture.spot.footprint(furniture.kind.bounds)
        return bool(((low <= item.centre[:2]) & (item.centre[:2] <= high)).all())

    return next(filter(holds, house.furniture), None) if item.spot.position[2] else None


def drift_questions(env: HouseEnv, memory: Memory) -> Iterator[Question]:
    """Shows an empty memory the tour with drifting poses, and then gives it the true ones."""
    tour = list(env.tour())
    for view, pose in zip(
        tour, _drifting(tour, np.random.default_rng(env.house.seed)), strict=True
    ):
        remember(memory, view | {"pose": pose.numbers()}, "tour")
    before = {item: memory.locate(item.name) for item in env.seen}
    memory.correct_poses({float(view["time"][0]): Pose.of(view["pose"]) for view in tour})
    for item, drifted in before.items():
        found = {"with drift": drifted, "after correction": memory.locate(item.name)}
        yield (
            f"where: {item.name}",
            {
                f"located {when}": _error_metres(each, item) <= WITHIN_METRES
                for when, each in found.items()
            },
        )


def _drifting(tour: Sequence[Observation], random: Generator) -> Iterator[Pose]:
    """Odometry that misjudges every step and every turn by `DRIFT`, always to the same side."""
    stretch, overturn = 1 + DRIFT * random.choice([-1, 1]), DRIFT * random.choice([-1, 1])
    yield (believed := Pose.of(tour[0]["pose"]))
    error = 0.0
    for last, now in pairwise(Pose.of(view["pose"]) for view in tour):
        turn = as_matrix(now) @ np.linalg.inv(as_matrix(last))
        error += overturn * math.atan2(turn[1, 0], turn[0, 0])
        step = stretch * turning(error) @ np.subtract(now.position, last.position)[:2]
        transform = np.eye(4)
        transform[:2, :2] = turning(error)
        transform[:2, 3] = believed.position[:2] + step - turning(error) @ now.position[:2]
        yield (believed := moved_pose(now, transform))
