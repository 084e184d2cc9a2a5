"""Finds the objects in a stream's keyframes. It runs when they are asked for, and resumes."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from mmmem.backends.models import Models
from mmmem.errors import StoreError
from mmmem.memory.tracks import PAUSE_SECONDS, Sighting, follow, identity, overlap
from mmmem.pictures import Box, Picture
from mmmem.progress import Progress
from mmmem.settings import ObjectSettings
from mmmem.store.budget import enforce
from mmmem.store.key_table import SKETCHED
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Frame

log = logging.getLogger(__name__)

_PASS = "objects"
_HAS_NOT_MOVED, _LOOKS_THAT_SUFFICE = 0.9, 4
_SMALLEST_PIXELS = 12


def keyframes_to_look_at(store: Store, stream: Stream, rules: ObjectSettings) -> int:
    sql = "SELECT count(*) FROM keyframes WHERE stream = ? AND time >= ? AND event < ?"
    return int(store.database.value(sql, stream.id, _position(store, stream, rules), SKETCHED))


def write_objects(store: Store, stream: Stream, models: Models, rules: ObjectSettings) -> None:
    if not (count := keyframes_to_look_at(store, stream, rules)):
        return
    position, erasures = _position(store, stream, rules), store.meta.erasures()
    with Progress(f"Finding objects in {stream.name}", count, "keyframes") as bar:
        for *_, frame in store.keyframes.frames(stream.id, position):
            open_ones = _open_at(store, stream, frame.time, position)
            looks = _looks(frame, stream, open_ones, models, rules)
            with store.database.transaction():
                if (position, erasures) != (_position(store, stream, rules), store.meta.erasures()):
                    raise StoreError(f"another program has changed {stream.name}; try again")
                if not position:
                    store.sightings.remove(stream.id)
                for sighting in [*open_ones, *follow(open_ones, looks)]:
                    _save(store, sighting, rules)
                position = math.nextafter(frame.time, math.inf)
                store.passes.advance(stream.id, _PASS, _how(rules), position)
                enforce(store)
            bar.advance()


def _open_at(store: Store, stream: Stream, time: float, position: float) -> list[Sighting]:
    """A camera's newest keyframe grows after it was looked at, and so do its sightings."""
    if not position:
        return []
    sql = """SELECT time, end_time FROM keyframes WHERE stream = ? AND time < ?
             ORDER BY time DESC LIMIT 1"""
    ((last, end),) = store.database.run(sql, stream.id, time) or [(0, 0)]
    recent = store.sightings.between(stream.id, min(last, time - PAUSE_SECONDS), math.inf)
    for each in recent:
        each.end = end if each.end > last or each.start == last else each.end
    return [each for each in recent if time - each.end <= PAUSE_SECONDS]


def _looks(
    frame: Frame,
    stream: Stream,
    open_ones: Sequence[Sighting],
    models: Models,
    rules: ObjectSettings,
) -> list[Sighting]:
    looks, end = [], frame.time + frame.duration
    for label, box, score in models.detector.detect(frame.picture, rules.min_score):
        if min((cut := _cut(frame.picture, box)).shape[:2]) < _SMALLEST_PIXELS:
            continue
        # Furniture would cost a key in every frame.
        at_rest = [
            each.key
            for each in open_ones
            if each.label == label
            and each.looks >= _LOOKS_THAT_SUFFICE
            and overlap(each.last_box, box) >= _HAS_NOT_MOVED
        ]
        key = at_rest[0] if at_rest else models.encoder.encode_pictures([cut])[0][0]
        looks.append(
            Sighting(label, stream.id, frame.time, end, 1, box, frame.time, box, score, key)
        )
    return looks


def _save(store: Store, sighting: Sighting, rules: ObjectSettings) -> None:
    """Its identity is judged anew with each look, since the first may show only an arm."""
    store.sightings.save(sighting)
    if sighting.is_believed():
        known = store.sightings.of_objects(sighting.label)
        sighting.object = identity(sighting, known, rules.same_object) or sighting.id
        store.sightings.save(sighting)


def _cut(picture: Picture, box: Box) -> Picture:
    left, top, right, bottom = (np.array(box) * (picture.shape[1::-1] * 2)).astype(int)
    return picture[top:bottom, left:right]


def _position(store: Store, stream: Stream, rules: ObjectSettings) -> float:
    return store.passes.position(stream.id, _PASS, _how(rules))


def _how(rules: ObjectSettings) -> str:
    return rules.model_dump_json(exclude={"enabled", "keyframes_for_a_question"})
