"""A furnished house from a seed, with the ground truth of where the robot can walk."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from mmmem.embodied.rules import ROBOT, RULES
from mmmem.embodied.world.catalogue import FURNITURE, OBJECTS, STYLE, Kind
from mmmem.embodied.world.layout import WALL, Door, Room, make_layout, overlap, wall_boxes
from mmmem.geometry import Array
from mmmem.memory.spatial.paths import Grid, Mask, distances

CELL = 0.05
_TRIES, _FLOOR_SPOTS, _SPOT_WIDTH, _DOORWAY = 60, 2, 0.7, 1.1
_FLOOR_SPOT = np.array([[-0.3, -0.35, 0], [0.3, 0.35, 0]])


@dataclass(frozen=True, eq=False)
class Spot:
    position: Array
    yaw: float
    room: int

    def footprint(self, bounds: Array) -> Array:
        """Returns the box on the floor that an item with these `bounds` covers at this spot."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        corners = np.array([[x, y] for x in bounds[:, 0] for y in bounds[:, 1]])
        placed = corners @ [[cos, sin], [-sin, cos]] + self.position[:2]
        return np.stack([placed.min(axis=0), placed.max(axis=0)])


@dataclass(frozen=True, eq=False)
class Item:
    kind: Kind
    spot: Spot
    colour: str | None = None
    twist: float = 0
    """Radians from facing the room, so that objects are also seen from the side."""

    @property
    def name(self) -> str:
        return self.kind.named(self.colour)

    @property
    def centre(self) -> Array:
        return np.asarray(self.spot.position + np.array([0, 0, self.kind.bounds[1, 2] / 2]))


@dataclass(frozen=True, eq=False)
class House:
    seed: int
    rooms: list[Room]
    doors: list[Door]
    furniture: list[Item]
    spots: list[Spot]
    """Where objects may stand."""
    objects: list[Item]

    @cached_property
    def grid(self) -> Grid:
        size = np.max([room.box[1] for room in self.rooms], axis=0)
        return Grid((0, 0), CELL, tuple(np.round(size / CELL).astype(int).tolist()))

    @cached_property
    def solid(self) -> Mask:
        boxes = [box for room in self.rooms for box in wall_boxes(room, self.doors)]
        boxes += [item.spot.footprint(item.kind.bounds) for item in self.furniture]
        centres, solid = self.grid.centres(), np.zeros(self.grid.shape, bool)
        for low, high in boxes:
            solid |= ((centres >= low) & (centres <= high)).all(axis=2)
        for item in self.objects:
            radius = np.abs(item.kind.bounds[:, :2]).mean()
            solid |= np.linalg.norm(centres - item.centre[:2], axis=2) <= radius
        return solid

    @cached_property
    def clearance(self) -> Array:
        return np.asarray((ndimage.distance_transform_edt(~self.solid) - 0.5) * CELL)

    @cached_property
    def walkable(self) -> Mask:
        return np.asarray(self.clearance >= ROBOT.radius)

    def reach(self, item: Item) -> Mask:
        """Returns the cells in which the robot counts as having reached `item`."""
        centres = self.grid.centres()
        near = np.linalg.norm(centres - item.centre[:2], axis=2) <= RULES.success_within
        return np.asarray(near & self.rooms[item.spot.room].holds(centres) & self.walkable)

    def distances_to(self, goals: Mask, careful: bool = False) -> Array:
        """Returns the metres from each cell to a goal. `careful` adds a cost near obstacles."""
        cost = 1 + 4 * careful * np.clip(0.5 - self.clearance, 0, 1)
        return distances(np.where(self.walkable, CELL * cost, np.inf), goals)

    def with_moved(self, names: list[str], random: Generator) -> "House":
        """Returns the house with each named object moved to a free spot in another room, if any."""
        objects, used = [], {item.spot for item in self.objects}
        for item in self.objects:
            free = [spot for spot in _suited(self.spots, item.kind) if spot not in used]
            free = [spot for spot in free if spot.room != item.spot.room]
            if item.name in names and free:
                item = replace(item, spot=free[random.integers(len(free))])
                used.add(item.spot)
            objects.append(item)
        return replace(self, objects=objects)


def make_house(seed: int) -> House:
    """Samples houses from `seed` until one has every room and object within reach."""
    for attempt in count():
        random = np.random.default_rng([seed, attempt])
        rooms, doors = make_layout(random)
        furniture, spots = _furnish(rooms, doors, random)
        house = House(seed, rooms, doors, furniture, spots, _scatter(spots, random))
        if _is_navigable(house):
            break
    return house


def _is_navigable(house: House) -> bool:
    if len(house.objects) < STYLE["kinds_of_object"] + STYLE["look_alikes"]:
        return False
    crowded = replace(house, objects=[Item(OBJECTS["suitcase"], spot) for spot in house.spots])
    parts, _ = ndimage.label(crowded.clearance >= ROBOT.radius + 0.15)
    main = parts == np.bincount(parts[parts > 0]).argmax()
    reaches_spots = all((crowded.reach(item) & main).any() for item in crowded.objects)
    centres = house.grid.centres()
    return reaches_spots and all(main[room.holds(centres)].any() for room in house.rooms)


def _furnish(
    rooms: list[Room], doors: list[Door], random: Generator
) -> tuple[list[Item], list[Spot]]:
    furniture, spots = [], []
    for number, room in enumerate(rooms):
        taken = [door.box(_DOORWAY) for door in doors if number in door.rooms]
        for name in STYLE["rooms"][room.name]["furniture"]:
            kind = FURNITURE[name]
            if spot := _by_a_wall(room, number, kind.bounds, taken, random):
                furniture.append(Item(kind, spot))
                spots += _on_top(kind, spot)
        for _ in range(_FLOOR_SPOTS):
            if spot := _by_a_wall(room, number, _FLOOR_SPOT, taken, random):
                spots.append(spot)
    return furniture, spots


def _by_a_wall(
    room: Room, number: int, bounds: Array, taken: list[Array], random: Generator
) -> Spot | None:
    """Finds a free spot by a wall, and adds its footprint and the floor in front to `taken`."""
    for _ in range(_TRIES):
        axis, side = random.integers(2, size=2)
        position = np.append(random.uniform(*room.box), 0)
        position[axis] = room.box[side, axis] + (WALL + 0.01 - bounds[0, 0]) * (-1 if side else 1)
        spot = Spot(position, (axis / 2 + side) * math.pi, number)
        box = spot.footprint(bounds + np.array([[0, 0, 0], [0.4, 0, 0]]))
        inside = (box[0] > room.box[0] + WALL).all() and (box[1] < room.box[1] - WALL).all()
        if inside and not any(overlap(box, other, 0.08) for other in taken):
            taken.append(box)
            return spot
    return None


def _on_top(kind: Kind, spot: Spot) -> list[Spot]:
    if kind.top is None:
        return []
    places = max(1, int((kind.bounds[1, 1] - kind.bounds[0, 1] + 0.05) // _SPOT_WIDTH))
    cos, sin, x = math.cos(spot.yaw), math.sin(spot.yaw), kind.bounds[1, 0] - 0.24
    ys = (np.arange(places) - (places - 1) / 2) * _SPOT_WIDTH
    offsets = (np.array([x * cos - y * sin, x * sin + y * cos, kind.top]) for y in ys)
    return [replace(spot, position=spot.position + offset) for offset in offsets]


def _suited(spots: list[Spot], kind: Kind) -> list[Spot]:
    return [spot for spot in spots if (spot.position[2] == 0) == (kind.stands_on == "floor")]


def _scatter(spots: list[Spot], random: Generator) -> list[Item]:
    names = random.permutation(list(OBJECTS))[: STYLE["kinds_of_object"]]
    kinds = [OBJECTS[name] for name in names]
    kinds += [kind for kind in kinds if kind.colours][: STYLE["look_alikes"]]
    objects: list[Item] = []
    for kind in kinds:
        free = [spot for spot in _suited(spots, kind) if all(spot is not o.spot for o in objects)]
        colours = [c for c in kind.colours if all(o.name != kind.named(c) for o in objects)]
        if free:
            colour = str(random.choice(colours)) if colours else None
            twist = random.uniform(-1, 1) * math.pi / 3
            objects.append(Item(kind, free[random.integers(len(free))], colour, twist))
    return objects
