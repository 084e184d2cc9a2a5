"""Detections become sightings, and sightings become objects.

A detection goes on an open sighting of its label if it overlaps that one's last box and resembles
it, or plainly looks the same elsewhere. A sighting is a known object if its mean key is nearly that
of one of the object's sightings, and the two were never in view together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from mmmem.pictures import Box

Key = NDArray[np.float32]
PAUSE_SECONDS = 2.5
_TOUCHING, _ALIKE, _ALIKE_ELSEWHERE = 0.1, 0.75, 0.87
# A detector sees things in clutter for one frame, but seldom large ones and with no doubt.
_SURE, _LARGE = 0.97, 0.02


@dataclass(eq=False)
class Sighting:
    label: str
    stream: int
    start: float
    end: float
    looks: int
    last_box: Box
    time: float
    """With `box` and `score`, its clearest look."""
    box: Box
    score: float
    key: Key
    """The mean of its crops' keys."""
    id: int | None = None
    object: int | None = None
    """None until it is believed."""

    def is_believed(self) -> bool:
        return self.looks > 1 or (self.score >= _SURE and area(self.box) >= _LARGE)

    def likeness(self, other: "Sighting") -> float:
        return float(self.key @ other.key / np.linalg.norm(self.key) / np.linalg.norm(other.key))

    def take(self, look: "Sighting") -> None:
        self.looks, self.end, self.last_box = self.looks + 1, look.end, look.box
        self.key = self.key + (look.key - self.key) / np.float32(self.looks)
        if _clarity(look) > _clarity(self):
            self.time, self.box, self.score = look.time, look.box, look.score


def follow(open_ones: Sequence[Sighting], looks: Sequence[Sighting]) -> list[Sighting]:
    """Adds one frame's looks to the sightings that they continue, and returns the other looks."""
    merits = np.array([[_merit(each, look) for look in looks] for each in open_ones])
    pairs = zip(
        *linear_sum_assignment(merits.reshape(len(open_ones), len(looks)), True), strict=True
    )
    taken = {column: row for row, column in pairs if merits[row, column] > 0}
    for column, row in taken.items():
        open_ones[row].take(looks[column])
    return [look for column, look in enumerate(looks) if column not in taken]


def identity(sighting: Sighting, known: Sequence[Sighting], least: float) -> int | None:
    """The object that it shows, of those that `known` sightings of its label show."""
    others = [each for each in known if each.id != sighting.id and each.object is not None]
    beside = {
        each.object
        for each in others
        if each.stream == sighting.stream
        and each.start < sighting.end
        and sighting.start < each.end
    }
    candidates = [each for each in others if each.object not in beside]
    best = max(candidates, key=sighting.likeness, default=None)
    return best.object if best and sighting.likeness(best) >= least else None


def area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    left, top = map(max, one[:2], other[:2])
    right, bottom = map(min, one[2:], other[2:])
    shared = area((left, top, right, bottom))
    return shared / (area(one) + area(other) - shared + 1e-9)


def _merit(sighting: Sighting, look: Sighting) -> float:
    shared, likeness = overlap(sighting.last_box, look.box), sighting.likeness(look)
    fits = likeness >= (_ALIKE if shared >= _TOUCHING else _ALIKE_ELSEWHERE)
    return likeness + shared / 4 if fits and sighting.label == look.label else 0


def _clarity(look: Sighting) -> float:
    return float(look.score**16 * area(look.box) ** 0.25)
