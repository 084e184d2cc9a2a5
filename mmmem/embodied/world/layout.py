"""A floor plan: a rectangle cut into rooms, with doors that join them all."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.random import Generator

from mmmem.embodied.world.catalogue import STYLE
from mmmem.geometry import Array
from mmmem.memory.spatial.paths import Mask

WALL = 0.06
"""Half of a wall's thickness: each room has its own half, in its own colour."""
_EXTRA_DOOR_PROBABILITY = 0.3


@dataclass(frozen=True, eq=False)
class Room:
    name: str
    box: Array
    """The lowest and the highest corner, to the middle of the walls."""
    colours: dict[str, str]

    def holds(self, points: Array) -> Mask:
        xy = points[..., :2]
        return np.asarray(((self.box[0] <= xy) & (xy < self.box[1])).all(-1))


@dataclass(frozen=True, eq=False)
class Door:
    rooms: tuple[int, int]
    centre: Array
    axis: int
    """The axis along which the robot passes through it: 0 for x, 1 for y."""

    def box(self, depth: float) -> Array:
        half = np.roll([depth, STYLE["door_width"] / 2], self.axis)
        return np.stack([self.centre - half, self.centre + half])


def make_layout(random: Generator) -> tuple[list[Room], list[Door]]:
    count = int(random.integers(STYLE["room_count"][0], STYLE["room_count"][1] + 1))
    while len(boxes := _cut(count, random)) < count:
        pass
    names = list(STYLE["rooms"])
    names = [*names[:3], *random.permutation(names[3:]).tolist()]
    palettes = STYLE["palettes"].items()
    rooms = [
        Room(name, box, {use: str(random.choice(colours)) for use, colours in palettes})
        for name, box in zip(names, boxes, strict=False)
    ]
    return rooms, _doors(rooms, random)


def _cut(count: int, random: Generator) -> list[Array]:
    """Returns `count` boxes, largest first, or fewer if the largest is too small to split."""
    area, aspect = count * STYLE["room_area"], random.uniform(1, 1.8)
    boxes = [np.array([[0, 0], [math.sqrt(area * aspect), math.sqrt(area / aspect)]]).round(1)]
    while len(boxes) < count:
        axis = int(np.argmax(boxes[0][1] - boxes[0][0]))
        first, last = boxes[0][:, axis] + np.array([1, -1]) * STYLE["shortest_side"]
        if first > last:
            break
        low, high = boxes[0].copy(), boxes[0].copy()
        low[1, axis] = high[0, axis] = round(random.uniform(first, last), 1)
        boxes = sorted([*boxes[1:], low, high], key=lambda box: -float(np.prod(box[1] - box[0])))
    return boxes


def _doors(rooms: list[Room], random: Generator) -> list[Door]:
    pairs = list(combinations(range(len(rooms)), 2))
    doors, group, margin = [], np.arange(len(rooms)), STYLE["door_width"] / 2 + 0.25
    for a, b in random.permutation(pairs).tolist():
        low = np.maximum(rooms[a].box[0], rooms[b].box[0])
        shared = np.minimum(rooms[a].box[1], rooms[b].box[1]) - low
        axis = int(shared.argmin())
        if abs(shared[axis]) > 1e-6 or shared.max() < 2 * margin:
            continue
        if group[a] != group[b] or random.random() < _EXTRA_DOOR_PROBABILITY:
            along = random.uniform(margin, shared.max() - margin)
            doors.append(Door((a, b), low + np.roll([0, along], axis), axis))
            group[group == group[a]] = group[b]
    return doors


def wall_boxes(room: Room, doors: list[Door]) -> list[Array]:
    """Returns the room's half of its walls, in the pieces between its doors."""
    pieces = []
    for axis, side in np.ndindex(2, 2):
        wall, other = room.box.copy(), 1 - axis
        wall[1 - side, axis] = wall[side, axis] + (-WALL if side else WALL)
        gaps = [
            door.box(WALL)[:, other]
            for door in doors
            if door.axis == axis and overlap(door.box(WALL), wall)
        ]
        for ends in np.sort(np.ravel([wall[:, other], *gaps])).reshape(-1, 2):
            pieces.append(wall.copy())
            pieces[-1][:, other] = ends
    return pieces


def overlap(a: Array, b: Array, gap: float = 0) -> bool:
    return bool(((a[0] - gap < b[1]) & (b[0] - gap < a[1])).all())
