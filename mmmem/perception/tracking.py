"""Links detections into tracks, and re-identifies tracks as objects.

A detection extends an open track of its label if it overlaps the track's last box and is similar,
or if it is very similar anywhere. A track is a known object if its mean embedding is close to that
of one of the object's tracks, and the two were never in view together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mmmem.types import Box, Floats

PAUSE_SECONDS = 2.5
_MIN_IOU, _MIN_SIMILARITY, _MIN_SIMILARITY_APART = 0.1, 0.75, 0.87
# One-frame false positives are common in clutter, but are seldom both large and confident.
_CONFIDENT_SCORE, _LARGE_AREA = 0.97, 0.02


@dataclass(eq=False)
class Track:
    label: str
    stream: int
    start: float
    end: float
    looks: int
    """The number of detections."""
    last_box: Box
    time: float
    """The time of its clearest detection, which `box` and `score` also describe."""
    box: Box
    score: float
    embedding: Floats
    """The mean embedding of its crops."""
    id: int | None = None
    object: int | None = None
    """None until the track is confirmed."""

    def is_confirmed(self) -> bool:
        return self.looks > 1 or (self.score >= _CONFIDENT_SCORE and area(self.box) >= _LARGE_AREA)

    def similarity(self, other: "Track") -> float:
        dot = self.embedding @ other.embedding
        return float(dot / np.linalg.norm(self.embedding) / np.linalg.norm(other.embedding))

    def extend(self, detection: "Track") -> None:
        self.looks, self.end, self.last_box = self.looks + 1, detection.end, detection.box
        change = detection.embedding - self.embedding
        self.embedding = self.embedding + change / np.float32(self.looks)
        if _clarity(detection) > _clarity(self):
            self.time, self.box, self.score = detection.time, detection.box, detection.score


def associate(tracks: Sequence[Track], detections: Sequence[Track]) -> list[Track]:
    """Assigns one frame's detections to the open tracks, and returns the unmatched detections."""
    scores = np.array([[_match_score(track, each) for each in detections] for track in tracks])
    rows, columns = scipy.optimize.linear_sum_assignment(
        scores.reshape(len(tracks), len(detections)), True
    )
    taken = {c: r for r, c in zip(rows, columns, strict=True) if scores[r, c] > 0}
    for column, row in taken.items():
        tracks[row].extend(detections[column])
    return [each for column, each in enumerate(detections) if column not in taken]


def reidentify(track: Track, known: Sequence[Track], min_similarity: float) -> int | None:
    """Re-identifies a track among the `known` tracks of its label, and returns the object's id."""
    others = [each for each in known if each.id != track.id and each.object is not None]
    beside = {
        each.object
        for each in others
        if each.stream == track.stream and each.start < track.end and track.start < each.end
    }
    candidates = [each for each in others if each.object not in beside]
    best = max(candidates, key=track.similarity, default=None)
    return best.object if best and track.similarity(best) >= min_similarity else None


def area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    left, top = map(max, one[:2], other[:2])
    right, bottom = map(min, one[2:], other[2:])
    shared = area((left, top, right, bottom))
    return shared / (area(one) + area(other) - shared + 1e-9)


def _match_score(track: Track, detection: Track) -> float:
    shared, similarity = overlap(track.last_box, detection.box), track.similarity(detection)
    fits = similarity >= (_MIN_SIMILARITY if shared >= _MIN_IOU else _MIN_SIMILARITY_APART)
    return similarity + shared / 4 if fits and track.label == detection.label else 0


def _clarity(detection: Track) -> float:
    return float(detection.score**16 * area(detection.box) ** 0.25)
