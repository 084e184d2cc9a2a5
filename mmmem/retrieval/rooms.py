"""Names the rooms of a map, by how their frames look and by the things that they hold."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.backends.calibration import room_names, thing_names
from mmmem.backends.models import Models
from mmmem.geometry import Array
from mmmem.memory.spatial.occupancy import Map
from mmmem.memory.spatial.paths import Grid, Mask
from mmmem.memory.spatial.rooms import segment, touch
from mmmem.memory.spatial.things import Thing
from mmmem.retrieval.things import Things
from mmmem.types import Floats

UNKNOWN_KIND = "room"
_BY_FRAMES, _BY_THINGS, _ENOUGH_ODDS, _AS_GOOD_A_NAME = 100, 0.6, 6, 1.5
_AHEAD_METRES, _CLEAR_METRES, _SURE_ENOUGH_TO_NAME = 1.5, 0.6, 0.25
_NOOK_SQUARE_METRES, _PART_SQUARE_METRES = 3.5, 7
_HALLWAY_WIDTH, _ODDS_OF_A_WIDE_HALLWAY = 1.8, -3
"""Any bare room looks like a hallway, so its shape has to agree."""


class PosedFrames(NamedTuple):
    rows: NDArray[np.intp]
    poses: Array
    embeddings: Floats


@dataclass(frozen=True, eq=False)
class Area:
    """A room, with its cells."""

    name: str
    kinds: Array
    """The probability of each of `room_names`."""
    floor: Mask
    position: Array
    """The middle of its open floor."""
    things: frozenset[Thing]
    rows: list[int]
    """The keyframes that show it, the most typical first."""

    def touches(self, other: "Area | None") -> bool:
        return other is not None and other is not self and touch(self.floor, other.floor)


def rooms_on(known: Map, things: Things, frames: PosedFrames, models: Models) -> list[Area]:
    """Furniture cuts a room into parts, so a nook, or a small part of one kind, is joined."""
    grid, labels = Grid(known.corner, known.cell, known.cells.shape), segment(known)
    # A thing is in the first room on the way back to its camera, so that no wall is crossed.
    ways = [np.linspace(thing.position, thing.seen_from.position, 60) for thing in things.all]
    passed = labels[grid.index(np.reshape(ways, (-1, 60, 3)))]
    of_things = passed[np.arange(len(passed)), (passed > 0).argmax(axis=1)]
    of_things *= np.array([thing.seen_from.world == known.world for thing in things.all], bool)
    axes = scipy.spatial.transform.Rotation.from_quat(frames.poses[:, 3:]).apply([0, 0, 1])
    at, ahead = (labels[grid.index(frames.poses[:, :3] + m * axes)] for m in (0, _AHEAD_METRES))

    def area_of(floor: Mask) -> Area:
        own = np.unique(labels[floor])
        inside = [np.isin(each, [0, *own]) for each in (at, ahead)]
        shown = np.flatnonzero(inside[0] & inside[1] & (at + ahead > 0))
        held = np.flatnonzero(np.isin(of_things, own) & things.is_there)
        seen = PosedFrames(frames.rows[shown], frames.poses[shown], frames.embeddings[shown])
        return _named(floor, grid, things, held, seen, models)

    def belong_together(one: Area, other: Area) -> bool:
        is_one_kind = one.kinds.argmax() == other.kinds.argmax()
        limit = _PART_SQUARE_METRES if is_one_kind else _NOOK_SQUARE_METRES
        return min(one.floor.sum(), other.floor.sum()) * known.cell**2 < limit and one.touches(
            other
        )

    areas = [area_of(labels == number) for number in np.unique(labels[labels > 0])]
    while pair := next((each for each in combinations(areas, 2) if belong_together(*each)), None):
        areas = [*(e for e in areas if e not in pair), area_of(pair[0].floor | pair[1].floor)]
    counts, numbered = Counter[str](), []
    for area in sorted(areas, key=lambda each: -each.floor.sum()):
        counts[area.name] += 1
        number = f" {counts[area.name]}" if counts[area.name] > 1 else ""
        numbered.append(replace(area, name=area.name + number))
    return numbered


def _named(
    floor: Mask,
    grid: Grid,
    things: Things,
    held: NDArray[np.intp],
    frames: PosedFrames,
    models: Models,
) -> Area:
    kinds, odds, rows = list(room_names()), np.zeros(len(room_names())), frames.rows
    if held.size:
        fits = things.name_odds[held]
        fits = np.where(fits >= fits.max(axis=1, keepdims=True) - _AS_GOOD_A_NAME, fits, 0)
        sureness = dict(zip(thing_names(), fits.max(axis=0).clip(0, _ENOUGH_ODDS), strict=True))
        usual = room_names().values()
        odds += [_BY_THINGS * sum(w * sureness[name] for name, w in own.items()) for own in usual]
    clearance = scipy.ndimage.distance_transform_edt(floor)[floor] * grid.cell
    odds[kinds.index("hallway")] += _ODDS_OF_A_WIDE_HALLWAY * (2 * clearance.max() > _HALLWAY_WIDTH)
    if rows.size:
        cosines = frames.embeddings @ models.room_embeddings.T
        odds += _BY_FRAMES * cosines.mean(axis=0)
        rows = rows[np.argsort(-cosines[:, odds.argmax()])]
    cells = grid.centres()[floor]
    off_centre = np.linalg.norm(cells - cells.mean(axis=0), axis=1)
    middle = cells[(4 * clearance.clip(max=_CLEAR_METRES) - off_centre).argmax()]
    own = frozenset(things.all[row] for row in held.tolist())
    probabilities = scipy.special.softmax(odds)
    name = kinds[odds.argmax()] if probabilities.max() >= _SURE_ENOUGH_TO_NAME else UNKNOWN_KIND
    return Area(name, probabilities, floor, middle, own, rows.tolist())
