"""The things of a world: each is followed by where it stands, until it is seen to be gone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from mmmem.config.settings import MapSettings
from mmmem.geometry import Array, project
from mmmem.io.images import crop
from mmmem.memory.spatial.occupancy import Tiles, integrate
from mmmem.memory.tokens import Row
from mmmem.perception.depth_regions import FARTHEST, Region, find_regions
from mmmem.types import Depth, Floats, Frame, Pose, RGBImage, unit_length

Encode = Callable[[Sequence[RGBImage]], Floats]

_SAME_SIZE, _CLEARER, _NEW_VISIT_SECONDS = 1.8, 1.3, 30
_SHARP = 0.08
"""A view that fills this share of the image's width is as good as any."""
_SAME_THING = 0.8
_MISSES = 2


@dataclass(eq=False)
class Thing:
    position: Array
    size: float
    is_furniture: bool
    embedding: Floats = field(repr=False)
    """The sum of the embeddings of its crops, each weighted by how clear it was."""
    clarity: float
    """Of its clearest crop in this visit, which was taken at `crop_time` from `seen_from`."""
    crop_time: float
    seen_from: Pose
    stream: int
    first_time: float
    time: float
    """When `stream` saw it first, and last."""
    sightings: int = 0
    misses: int = 0
    """Frames in a row that showed its place empty."""
    id: int | None = None
    crop: RGBImage | None = field(default=None, repr=False)
    """None once it is stored."""

    @property
    def is_gone(self) -> bool:
        return self.misses >= _MISSES


def track(
    things: list[Thing], regions: Sequence[Region], frame: Frame, stream: int, encode: Encode
) -> list[Thing]:
    """Adds to `things`, and returns those that changed. Only new or clearer views are encoded."""
    assert frame.pose and frame.depth
    known = {region: _standing_at(things, region) for region in regions}
    fresh = [
        region for region, thing in known.items() if _needs_a_crop(thing, region, frame, stream)
    ]
    crops = [crop(frame.picture, region.box) for region in fresh]
    replaced = []
    for region, image, embedding in zip(fresh, crops, encode(crops) if crops else (), strict=True):
        thing, clarity = known[region], _clarity(region)
        looks_different = thing and embedding @ unit_length(thing.embedding) < _SAME_THING
        if thing and looks_different and _is_a_new_visit(thing, frame, stream):
            thing.misses, known[region] = _MISSES, None
            replaced.append(thing)
        if (thing := known[region]) is None:
            thing = known[region] = Thing(
                region.position, 0, region.is_furniture, 0 * embedding, 0, 0, frame.pose, -1, 0, 0
            )
            things.append(thing)
        thing.embedding = thing.embedding + embedding * np.float32(clarity**2)
        thing.position, thing.size, thing.clarity = region.position, region.size, clarity
        thing.crop, thing.crop_time, thing.seen_from = image, frame.time, frame.pose
        if thing.stream != stream:
            thing.stream, thing.first_time = stream, frame.time
    seen = [thing for thing in dict.fromkeys(known.values()) if thing and thing.stream == stream]
    for thing in seen:
        thing.time, thing.misses = frame.time, 0
        thing.sightings += 1
    others = [thing for thing in things if not (thing.is_gone or thing in known.values())]
    missing = _missing(others, frame.depth, frame.pose)
    for thing in missing:
        thing.misses += 1
    return [*seen, *missing, *replaced]


def _clarity(region: Region) -> float:
    return min(region.pixels / _SHARP, 1)


def _standing_at(things: list[Thing], region: Region) -> Thing | None:
    def away(thing: Thing) -> float:
        return float(np.linalg.norm(thing.position - region.position))

    alike = (
        thing
        for thing in things
        if thing.is_furniture == region.is_furniture
        and 1 / _SAME_SIZE < thing.size / region.size < _SAME_SIZE
        and away(thing) < 0.15 + 0.4 * min(thing.size, region.size)
    )
    return min(alike, key=lambda thing: (thing.is_gone, away(thing)), default=None)


def _is_a_new_visit(thing: Thing, frame: Frame, stream: int) -> bool:
    return thing.is_gone or thing.stream != stream or frame.time - thing.time > _NEW_VISIT_SECONDS


def _needs_a_crop(thing: Thing | None, region: Region, frame: Frame, stream: int) -> bool:
    if thing is None or thing.is_gone or _clarity(region) >= _CLEARER * thing.clarity:
        return True
    is_stale = thing.stream != stream or frame.time - thing.crop_time > _NEW_VISIT_SECONDS
    return is_stale and _clarity(region) * _CLEARER >= min(thing.clarity, 0.7)


def _missing(things: list[Thing], depth: Depth, pose: Pose) -> list[Thing]:
    """Those whose place the camera sees right through."""
    missing, (height, width) = [], depth.metres.shape
    places = project(np.reshape([thing.position for thing in things], (-1, 3)), depth, pose)
    for thing, (x, y, metres) in zip(things, places.tolist(), strict=True):
        column, row = round(x), round(y)
        if 0.3 < metres < FARTHEST and 1 <= column < width - 1 and 1 <= row < height - 1:
            around = depth.metres[row - 1 : row + 2, column - 1 : column + 2]
            if around.min() > metres + 0.1 + 0.003 * metres**2:
                missing.append(thing)
    return missing


@dataclass
class World:
    things: list[Thing] = field(default_factory=list)
    tiles: Tiles = field(default_factory=dict)
    changed: dict[Thing, None] = field(default_factory=dict)
    """The things that were added or changed, in order."""

    def write(self, frame: Frame, stream: int, settings: MapSettings, encode: Encode) -> None:
        """Takes a frame, which adds nothing unless it has depth and a pose."""
        if frame.depth and frame.pose:
            integrate(self.tiles, frame.depth, frame.pose, settings)
            regions = find_regions(frame.depth, frame.pose)
            self.changed |= dict.fromkeys(track(self.things, regions, frame, stream, encode))


def thing_rows(things: Iterable[Thing]) -> list[Row]:
    """Those that are still there, as rows of `Tokens`."""
    return [
        (
            torch.from_numpy(unit_length(thing.embedding)),
            thing.time,
            (*thing.position.tolist(), 0, 0, 0, 0),
        )
        for thing in things
        if not thing.is_gone
    ]
