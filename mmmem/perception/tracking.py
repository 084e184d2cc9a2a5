"""Detections become sightings, and sightings become objects.

A detection goes on an open sighting of its label if it overlaps that one's last box and resembles
it, or plainly looks the same elsewhere. A sighting is a known object if its mean key is nearly that
of one of the object's sightings, and the two were never in view together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmem.types import Box, Floats

PAUSE_SECONDS = 2.5
_TOUCHING, _ALIKE, _ALIKE_ELSEWHERE = 0.1, 0.75, 0.87
# A detector sees things in clutter for one frame, but seldom large ones and with no doubt.
_SURE, _LARGE = 0.97, 0.02


@dataclass(eq=False)
class Track:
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
    embedding: Floats
    """The mean of its crops' keys."""
    id: int | None = None
    object: int | None = None
    """None until it is believed."""

    def is_confirmed(self) -> bool:
        return self.looks > 1 or (self.score >= _SURE and area(self.box) >= _LARGE)

    def likeness(self, other: "Track") -> float:
        return float(
            self.embedding
            @ other.embedding
            / np.linalg.norm(self.embedding)
            / np.linalg.norm(other.embedding)
        )

    def take(self, look: "Track") -> None:
        self.looks, self.end, self.last_box = self.looks + 1, look.end, look.box
        self.embedding = self.embedding + (look.embedding - self.embedding) / np.float32(self.looks)
        if _clarity(look) > _clarity(self):
            self.time, self.box, self.score = look.time, look.box, look.score


def follow(open_ones: Sequence[Track], looks: Sequence[Track]) -> list[Track]:
    """Adds one frame's looks to the sightings that they continue, and returns the other looks."""
    match_scores = np.array([[_match_score(each, look) for look in looks] for each in open_ones])
    pairs = zip(
        *linear_sum_assignment(match_scores.reshape(len(open_ones), len(looks)), True), strict=True
    )
    taken = {column: row for row, column in pairs if match_scores[row, column] > 0}
    for column, row in taken.items():
        open_ones[row].take(looks[column])
    return [look for column, look in enumerate(looks) if column not in taken]


def identity(track: Track, known: Sequence[Track], least: float) -> int | None:
    """The object that it shows, of those that `known` sightings of its label show."""
    others = [each for each in known if each.id != track.id and each.object is not None]
    beside = {
        each.object
        for each in others
        if each.stream == track.stream and each.start < track.end and track.start < each.end
    }
    candidates = [each for each in others if each.object not in beside]
    best = max(candidates, key=track.likeness, default=None)
    return best.object if best and track.likeness(best) >= least else None


def area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    left, top = map(max, one[:2], other[:2])
    right, bottom = map(min, one[2:], other[2:])
    shared = area((left, top, right, bottom))
    return shared / (area(one) + area(other) - shared + 1e-9)


def _match_score(track: Track, look: Track) -> float:
    shared, likeness = overlap(track.last_box, look.box), track.likeness(look)
    fits = likeness >= (_ALIKE if shared >= _TOUCHING else _ALIKE_ELSEWHERE)
    return likeness + shared / 4 if fits and track.label == look.label else 0


def _clarity(look: Track) -> float:
    return float(look.score**16 * area(look.box) ** 0.25)
