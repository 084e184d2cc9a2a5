"""Detects and tracks the objects in a stream's keyframes. It runs on demand, and can resume."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mmmem.backends.models import Models
from mmmem.config.settings import ObjectSettings
from mmmem.ingest.stages import Commit, Stage
from mmmem.perception.tracking import PAUSE_SECONDS, Track, associate, overlap, reidentify
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.tracks import OBJECTS_PASS
from mmmem.types import Box, Frame, RGBImage

_AT_REST_IOU, _ENOUGH_DETECTIONS = 0.9, 4
_SMALLEST_PIXELS = 12


def pending_keyframes(store: Store, stream: Stream, settings: ObjectSettings) -> int:
    position = store.passes.position(stream.id, OBJECTS_PASS, _how(settings))
    return store.keyframes.counts(stream.id, position)[0]


def write_objects(store: Store, stream: Stream, models: Models, settings: ObjectSettings) -> None:
    def save(position: float, active: list[Track], detections: list[Track]) -> None:
        if not position:
            store.tracks.clear(stream)
        for track in [*active, *associate(active, detections)]:
            _save(store, track, settings)

    def commits(position: float) -> Iterator[Commit]:
        for *_, frame in store.keyframes.frames(stream.id, position):
            active = _active_tracks(store, stream, frame.time, position)
            detections = _detect(frame, stream, active, models, settings)
            step = partial(save, position, active, detections)
            yield Commit(step, position := math.nextafter(frame.time, math.inf), frame.time)

    if pending_keyframes(store, stream, settings):
        Stage(OBJECTS_PASS, _how(settings), "Finding objects in", commits, True).run(store, stream)


def _active_tracks(store: Store, stream: Stream, time: float, position: float) -> list[Track]:
    """Returns the tracks that may continue, extended with their keyframe if that has grown."""
    if not position:
        return []
    earlier = store.keyframes.before(stream.id, math.nextafter(time, -math.inf))
    last, end = (earlier[0].time, earlier[0].end) if earlier else (0, 0)
    recent = store.tracks.between(stream.id, min(last, time - PAUSE_SECONDS), math.inf)
    for each in recent:
        each.end = end if each.end > last or each.start == last else each.end
    return [each for each in recent if time - each.end <= PAUSE_SECONDS]


def _detect(
    frame: Frame, stream: Stream, active: Sequence[Track], models: Models, settings: ObjectSettings
) -> list[Track]:
    """Returns each detection as a track of one frame."""
    found, time, end = [], frame.time, frame.time + frame.duration
    for label, box, score in models.detector.detect(frame.picture, settings.min_score):
        if min((cut := _cut(frame.picture, box)).shape[:2]) < _SMALLEST_PIXELS:
            continue
        # An object at rest reuses its embedding, or furniture would be encoded in every frame.
        at_rest = [
            each.embedding
            for each in active
            if each.label == label
            and each.looks >= _ENOUGH_DETECTIONS
            and overlap(each.last_box, box) >= _AT_REST_IOU
        ]
        embedding = at_rest[0] if at_rest else models.encoder.encode_pictures([cut])[0][0]
        found.append(Track(label, stream.id, time, end, 1, box, time, box, score, embedding))
    return found


def _save(store: Store, track: Track, settings: ObjectSettings) -> None:
    """Re-identifies the track after each detection, since the first may show only an arm."""
    store.tracks.save(track)
    if track.is_confirmed():
        known = store.tracks.of_objects(track.label)
        track.object = reidentify(track, known, settings.same_object) or track.id
        store.tracks.save(track)


def _cut(image: RGBImage, box: Box) -> RGBImage:
    left, top, right, bottom = (np.array(box) * (image.shape[1::-1] * 2)).astype(int)
    return image[top:bottom, left:right]


def _how(settings: ObjectSettings) -> str:
    return settings.model_dump_json(exclude={"enabled", "keyframes_for_a_question"})
