"""The things of a world: each is followed by where it stands, until it is seen to be gone."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from mmmem.geometry import Array, moved, moved_pose, project, spread
from mmmem.io.images import crop, tight_crop
from mmmem.memory.tokens import Row
from mmmem.perception.depth_regions import FARTHEST
from mmmem.perception.regions import POINTS, Region, middle_of
from mmmem.types import Box, Depth, Floats, Frame, Pose, RGBImage, unit_length

Encode = Callable[[Sequence[RGBImage]], Floats]

_SAME_SIZE, _CLEARER, _NEW_VISIT_SECONDS = 1.8, 1.3, 30
_SAME_THING, _DRIFTED_METRES = 0.8, 0.1
_MISSES = 2
_LOOKS = 3
"""A detector's thing is encoded from so many views, since one crop can resemble anything."""
_SHARE_INSIDE, _LEAST_PART, _HIDDEN_METRES = 0.7, 0.4, 0.08
_SAME_VIEW, _EMPTY_PLACE = 0.35, 0.75
"""A camera that has moved by less than this share of its distance sees a thing as before."""


@dataclass(eq=False)
class Thing:
    position: Array
    points: Array = field(repr=False)
    """A sample of its surface, from all its crops."""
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
    looks: int = 0
    """The number of its crops."""
    objectness: float | None = None
    """The best score that a detector gave it. None if only depth has shown it."""
    misses: int = 0
    """Frames in a row that showed its place empty."""
    missed_by: int | None = None
    missed_time: float = 0
    """The stream and the time of the last of those."""
    id: int | None = None
    crop: RGBImage | None = field(default=None, repr=False)
    """None once it is stored."""

    @property
    def is_gone(self) -> bool:
        return self.misses >= _MISSES

    @property
    def is_confirmed(self) -> bool:
        """Whether it is there, and more than a detector's box in a single frame."""
        return not self.is_gone and (self.sightings > 1 or not self.objectness)

    def correct(self, stream: int, correction: Callable[[float], Array]) -> None:
        """Moves it with the stream's camera. One that had drifted off did not see it to be gone."""
        transform = correction(self.crop_time) if self.stream == stream else np.eye(4)
        of_the_miss = correction(self.missed_time) if self.missed_by == stream else np.eye(4)
        places = (moved(self.position, each) for each in (transform, of_the_miss))
        if self.missed_by is not None and math.dist(*places) > _DRIFTED_METRES:
            self.misses = 0
        self.position, self.points = moved(self.position, transform), moved(self.points, transform)
        self.seen_from = moved_pose(self.seen_from, transform)


def track(
    things: list[Thing], regions: Sequence[Region], frame: Frame, stream: int, encode: Encode
) -> list[Thing]:
    """Adds to `things`, and returns those that changed. A view that adds nothing is not encoded."""
    assert frame.pose and frame.depth
    known = _matched(things, regions)
    parts = {r: whole for r in regions if not known[r] and (whole := _whole_of(things, r))}
    fresh = [r for r in regions if r not in parts and _needs_a_crop(known[r], r, frame, stream)]
    crops = [(tight_crop if r.objectness else crop)(frame.picture, r.box) for r in fresh]
    replaced = []
    for region, image, embedding in zip(fresh, crops, encode(crops) if crops else (), strict=True):
        thing = known[region]
        if thing and embedding @ unit_length(thing.embedding) < _SAME_THING:
            if _is_a_new_visit(thing, frame, stream) and not (
                thing.objectness and region.objectness
            ):
                replaced.append(thing)
                thing.misses, thing = _MISSES, None
            elif region.objectness:  # a neighbour in clutter, or what has taken its place
                thing = _alike_nearby(things, region, embedding)
        if thing is None:
            things.append(thing := _new_thing(region, frame.pose, embedding))
        known[region] = thing
        _add_look(thing, region, embedding, image, frame, stream)
    matched = dict.fromkeys(filter(None, [*known.values(), *parts.values()]))
    seen = [thing for thing in matched if thing.stream == stream]
    others = [thing for thing in things if not (thing.is_gone or thing in matched)]
    missing = _looked_through(others, frame.depth, frame.pose)
    for thing, is_there in _looked_for(
        [t for t in others if t not in missing], frame, stream, encode
    ):
        (seen if is_there else missing).append(thing)
    for thing in seen:
        thing.time, thing.misses = frame.time, 0
        thing.sightings += 1
    for thing in missing:
        thing.misses += 1
    for thing in *missing, *replaced:
        thing.missed_by, thing.missed_time = stream, frame.time
    return [*seen, *missing, *replaced]


def _new_thing(region: Region, pose: Pose, embedding: Floats) -> Thing:
    nothing = np.empty((0, 3)), 0, region.is_furniture, 0 * embedding
    return Thing(region.position, *nothing, 0, 0, pose, -1, 0, 0)


def _add_look(
    thing: Thing, region: Region, embedding: Floats, image: RGBImage, frame: Frame, stream: int
) -> None:
    assert frame.pose
    if is_new_visit := _is_stale(thing, frame, stream) or thing.is_gone:
        thing.points = thing.points[:0]  # it may have been pushed, or the poses may have drifted
    thing.embedding = thing.embedding + embedding * np.float32(
        region.clarity**2 * (region.objectness or 1)
    )
    thing.points = spread(np.concatenate([thing.points, region.points]), POINTS)
    thing.looks += 1
    thing.objectness = max(thing.objectness or 0, region.objectness or 0) or None
    if is_new_visit or region.clarity >= thing.clarity:
        thing.position = middle_of(thing.points) if region.objectness else region.position
        thing.size, thing.clarity = region.size, region.clarity
        thing.is_furniture = region.is_furniture
        thing.crop, thing.crop_time, thing.seen_from = image, frame.time, frame.pose
    if thing.stream != stream:
        thing.stream, thing.first_time = stream, frame.time


def _misfit(things: Sequence[Thing], region: Region) -> Array:
    """How far each thing is from being the region: below 1, it may be."""
    sizes = np.array([thing.size for thing in things])
    places = np.reshape([thing.position for thing in things], (-1, 3))
    reach = (0.08 if region.objectness else 0.15) + 0.4 * np.minimum(sizes, region.size)
    away = np.linalg.norm(places - region.position, axis=1) / reach
    return np.asarray(np.maximum(away, abs(np.log(sizes / region.size)) / np.log(_SAME_SIZE)))


def _matched(things: Sequence[Thing], regions: Sequence[Region]) -> dict[Region, Thing | None]:
    """Pairs the best fits first, and a thing that is gone only with what is left over."""
    pairs = [
        (things[row].is_gone, misfits[row], number, row)
        for number, misfits in enumerate(_misfit(things, region) for region in regions)
        for row in np.flatnonzero(misfits < 1).tolist()
    ]
    known: dict[Region, Thing | None] = dict.fromkeys(regions)
    for *_, number, row in sorted(pairs):
        if known[regions[number]] is None and things[row] not in known.values():
            known[regions[number]] = things[row]
    return known


def _alike_nearby(things: Sequence[Thing], region: Region, embedding: Floats) -> Thing | None:
    near = (things[row] for row in np.flatnonzero(_misfit(things, region) < 1).tolist())
    return next((t for t in near if embedding @ unit_length(t.embedding) >= _SAME_THING), None)


def _whole_of(things: Sequence[Thing], region: Region) -> Thing | None:
    """The larger thing of which a region at the image's edge is a good part."""

    def holds(thing: Thing) -> bool:
        low, high = thing.points.min(axis=0) - 0.1, thing.points.max(axis=0) + 0.1
        inside = ((low <= region.points) & (region.points <= high)).all(axis=1)
        return bool(inside.mean() >= _SHARE_INSIDE)

    larger = (t for t in things if _LEAST_PART * t.size < region.size < t.size and not t.is_gone)
    return next(filter(holds, larger), None) if region.is_cut else None


def _is_a_new_visit(thing: Thing, frame: Frame, stream: int) -> bool:
    return thing.is_gone or thing.stream != stream or frame.time - thing.time > _NEW_VISIT_SECONDS


def _is_stale(thing: Thing, frame: Frame, stream: int) -> bool:
    return thing.stream != stream or frame.time - thing.crop_time > _NEW_VISIT_SECONDS


def _needs_a_crop(thing: Thing | None, region: Region, frame: Frame, stream: int) -> bool:
    if thing is None or thing.is_gone or region.clarity >= _CLEARER * thing.clarity:
        return True
    if _is_stale(thing, frame, stream):
        return region.clarity * _CLEARER >= min(thing.clarity, 0.7)
    return bool(region.objectness) and thing.looks < _LOOKS and region.clarity * 2 > thing.clarity


def _looked_through(things: list[Thing], depth: Depth, pose: Pose) -> list[Thing]:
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


def _looked_for(
    things: list[Thing], frame: Frame, stream: int, encode: Encode
) -> Iterator[tuple[Thing, bool]]:
    """Depth cannot tell that keys or a poster have gone, so their place is cropped and compared."""
    due = (t for t in things if t.objectness and t.sightings > 1 and not t.is_furniture)
    boxes = {
        thing: box
        for thing in due
        if _is_a_new_visit(thing, frame, stream) and (box := _box_if_in_plain_view(thing, frame))
    }
    crops = [tight_crop(frame.picture, box) for box in boxes.values()]
    for thing, image, embedding in zip(boxes, crops, encode(crops) if crops else (), strict=True):
        if is_there := embedding @ unit_length(thing.embedding) >= _EMPTY_PLACE:
            place = thing.position, thing.points, thing.size, False, boxes[thing]
            region = Region(*place, thing.clarity, thing.objectness)
            _add_look(thing, region, 0 * embedding, image, frame, stream)
        yield thing, bool(is_there)


def _box_if_in_plain_view(thing: Thing, frame: Frame) -> Box | None:
    assert frame.pose and frame.depth
    eye, metres = thing.seen_from.position, frame.depth.metres
    if math.dist(eye, frame.pose.position) > _SAME_VIEW * math.dist(eye, thing.position):
        return None
    places = project(thing.points, frame.depth, frame.pose)
    shares = (places[:, :2] + 0.5) / metres.shape[::-1]
    if not ((shares > 0) & (shares < 1)).all():
        return None
    columns, rows = places[:, :2].round().astype(int).T
    is_visible = np.mean(metres[rows, columns] > places[:, 2] - _HIDDEN_METRES) >= _SHARE_INSIDE
    return tuple(np.append(shares.min(axis=0), shares.max(axis=0)).tolist()) if is_visible else None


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
