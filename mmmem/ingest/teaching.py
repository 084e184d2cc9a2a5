"""Turns a time range, pictures or sound files into the examples of a name."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError, LockedError
from mmmem.ingest.sounds import encode_sound, sound_stages
from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.perception.sounds import CONTEXT_SECONDS, SILENCE, Sound, sounds_in
from mmmem.sources.sound import sound_of
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.store.tiers.names import StoredExample, StoredName
from mmmem.store.tiers.texts import content_words
from mmmem.types import SAMPLE_RATE, Floats, NameKind, RGBImage, TimeRange, unit_length

log = logging.getLogger(__name__)

MAX_NAMES, MAX_EXAMPLES, MAX_NAME_CHARACTERS, MAX_SECONDS = 200, 50, 100, 300
_MAX_FRAMES, _IMAGE_SIDE, _QUALITY = 16, 320, 75
_BESIDE_SECONDS, _NEW_SOUND, _SAME_PICTURE = 4, 0.25, 0.12
_SHARE_OF_A_BUDGET = 0.2

_Material = tuple[Floats, list[bytes], TimeRange]
"""An example's embeddings, its images, and the time that they are from."""


class Lesson(NamedTuple):
    """What one call teaches."""

    name: str
    span: Stretch | None
    images: Sequence[RGBImage]
    sounds: Sequence[Path]
    kind: NameKind | None
    is_wrong: bool


def check_name(name: str, kind: str | None) -> None:
    if len(name) > MAX_NAME_CHARACTERS:
        raise InputError(f"a name has at most {MAX_NAME_CHARACTERS} characters; shorten it")
    if not content_words(name):
        raise InputError(f"{name!r} would be found in any question; give a name with a noun in it")
    if kind not in (None, *get_args(NameKind)):
        raise InputError(f"there is no kind {kind!r}; choose from {', '.join(get_args(NameKind))}")


def teach(store: Store, lesson: Lesson, models: Models, settings: Settings) -> None:
    read, known = store.revision(), store.names.named(lesson.name)
    span, name = lesson.span, known.name if known else lesson.name
    _check(store, lesson, known)
    kind = lesson.kind or (known.kind if known else _kind_of(store, lesson, models))
    if known and known.kind != kind:
        raise InputError(f"{name!r} was taught as {known.kind}; remove it, or give another name")
    if lesson.images if kind == "sound" else lesson.sounds:
        raise InputError(
            f"{name!r} is of the kind {kind}; teach a sound and a picture by two names"
        )
    found = [_of_image(each, models) for each in lesson.images]
    found += [_of_sounds(_in_file(store, each, models), str(each)) for each in lesson.sounds]
    places: list[tuple[int | None, float | None, float | None]] = [(None, None, None)] * len(found)
    if span:
        heard = _around(store, span, models, 0) if kind == "sound" else []
        found.append(_of_sounds(heard, str(span)) if kind == "sound" else _of_frames(store, span))
        places.append(_as_times(span))
    with store.write(read):
        if kind == "sound":
            store.meta.set_sound_model(models.sounds(store.meta.sound_model()).name)
        elif lesson.images:
            store.meta.note_first_embeddings(models.encoder.identity, settings)
        for place, (embeddings, jpegs, taken) in zip(places, found, strict=True):
            example = StoredExample(0, *place, taken, lesson.is_wrong, embeddings)
            store.names.add(name, kind, example, jpegs)
        if not store.names.named(name):
            raise InputError(f"that is the only example of {name!r}; remove the name instead")
        if store.names.total_bytes() > _SHARE_OF_A_BUDGET * (
            store.meta.limits().budget or math.inf
        ):
            raise InputError(
                "the examples would take over a fifth of this memory's budget; "
                "remove some, or give a larger --budget"
            )
    if kind == "sound":
        _listen_to_all(store, models, settings)


def _check(store: Store, lesson: Lesson, known: StoredName | None) -> None:
    span, count = lesson.span, bool(lesson.span) + len(lesson.images) + len(lesson.sounds)
    if lesson.is_wrong and not known:
        raise InputError(f"{lesson.name!r} has not been taught; give a right example first")
    if len(store.names.kinds()) + (not known) > MAX_NAMES:
        raise InputError(f"a memory has at most {MAX_NAMES} names; remove some")
    if count + len(known.examples if known else ()) > MAX_EXAMPLES:
        raise InputError(f"a name has at most {MAX_EXAMPLES} examples; remove some")
    if span and span.end - span.start > MAX_SECONDS:
        raise InputError(f"an example lasts at most {MAX_SECONDS} seconds; mark a shorter part")
    if span and store.marks.touches(
        span.stream.id, "forgotten", span.start + 0.001, span.end - 0.001
    ):
        raise InputError(f"part of {span} has been forgotten; choose another time range")
    for path in (each for each in lesson.sounds if not each.is_file()):
        raise InputError(f"{path} is no file; give a recording of the sound")


def _listen_to_all(store: Store, models: Models, settings: Settings) -> None:
    """Embeds the sound of the recordings that were ingested without it."""
    streams = (e for e in store.streams.all() if e.complete and not store.sounds.has_listened(e))
    try:
        with store.locks.for_files():
            for stream in streams:
                if file := store.files.recording_of(stream):
                    for stage in sound_stages(store, stream, file, models, settings):
                        stage.run(store, stream)
    except LockedError:
        log.info(
            "An ingest is running. Recordings without stored sounds get them at their next one"
        )


def _of_image(image: RGBImage, models: Models) -> _Material:
    jpeg = to_jpeg(shrink(image, _IMAGE_SIDE), _QUALITY)
    return models.encoder.encode_pictures([image])[0], [jpeg], (0, 0)


def _of_frames(store: Store, span: Stretch) -> _Material:
    """The keyframe of each second, or of fewer instants in a long example."""
    if not len((table := store.keyframes.during(*_as_times(span))).id):
        raise InputError(f"{span} has no frames; choose another time range")
    first = max(span.start, table.start[0])
    # A frame that was taken before the start shows something else, unless it is the only one.
    is_stale = 0 < first - table.time[0] < 1 and len(table.id) > 1
    first = table.time[1] if is_stale and table.time[1] - first < 1 else first
    count = min(_MAX_FRAMES, max(1, math.ceil(span.end - first - 0.001)))
    times = first + np.arange(count) * max(1, (span.end - first) / count)
    rows = (np.searchsorted(table.start, times + 0.001) - 1).clip(0)
    jpegs = filter(None, map(store.keyframes.jpeg, table.id[rows]))
    small = [to_jpeg(shrink(from_jpeg(each), _IMAGE_SIDE), _QUALITY) for each in jpegs]
    taken = min(span.start, *table.time[rows]), max(span.end, *table.time[rows] + 0.001)
    return table.embeddings(rows), small, taken


def _as_times(span: Stretch) -> tuple[int, float, float]:
    return span.stream.id, span.start, span.end


def _of_sounds(sounds: Sequence[Sound], place: str) -> _Material:
    if not sounds:
        raise InputError(f"{place} has no sound; choose another example")
    return (
        _mean(sounds)[None],
        [],
        (sounds[0].start - CONTEXT_SECONDS, sounds[-1].end + CONTEXT_SECONDS),
    )


def _mean(sounds: Sequence[Sound]) -> Floats:
    """The loud seconds count most, since an example has pauses."""
    return unit_length(np.sum([each.loudness * each.embedding for each in sounds], axis=0))


def _in_file(store: Store, path: Path, models: Models) -> list[Sound]:
    pieces = sound_of(path, None)
    within = list(takewhile(lambda piece: piece[0] < MAX_SECONDS * SAMPLE_RATE, pieces))
    if next(pieces, None):
        raise InputError(f"{path} is over {MAX_SECONDS} seconds long; cut the example out of it")
    return list(sounds_in(within, partial(encode_sound, store, models)))


def _around(store: Store, span: Stretch, models: Models, seconds: float) -> list[Sound]:
    """The sounds of the span and of so many seconds beside it, from the tier or from the file."""
    start, end = span.start - seconds + 0.25, max(span.start + 0.5, span.end + seconds - 0.25)
    if (stored := store.sounds.between(span.stream.id, start, end)) or not (
        file := store.files.recording_of(span.stream)
    ):
        return stored
    pieces = sound_of(file.path, file.origin(), since=max(0, start - 2))
    within = takewhile(lambda piece: piece[0] < (end + 2) * SAMPLE_RATE, pieces)
    found = sounds_in(within, partial(encode_sound, store, models), math.floor(start))
    is_forgotten = partial(store.marks.touches, span.stream.id, "forgotten")
    kept = (
        e for e in found if not is_forgotten(e.start - CONTEXT_SECONDS, e.end + CONTEXT_SECONDS)
    )
    return [each for each in kept if each.start < end]


def _kind_of(store: Store, lesson: Lesson, models: Models) -> NameKind:
    """A time range is a sound if a new sound fills it while the picture goes on as before."""
    if not (span := lesson.span) or lesson.images or lesson.sounds:
        return "sound" if lesson.sounds else "thing"
    if not span.stream.frames_seen:
        return "sound"
    sounds = _around(store, span, models, _BESIDE_SECONDS)
    inside = [each for each in sounds if each.end > span.start + 0.25 and each.start < span.end]
    if not inside:
        return "action"
    beside = [each for each in sounds if each.end <= span.start or each.start >= span.end]
    loudest, own = max(each.loudness for each in inside), _mean(inside)
    rivals = [e.embedding @ own for e in beside if e.loudness > max(SILENCE, loudest / 4)]
    is_new = 1 - max(rivals, default=0) > _NEW_SOUND
    return "sound" if is_new and _change_of_picture(store, span) < _SAME_PICTURE else "action"


def _change_of_picture(store: Store, span: Stretch) -> float:
    """By how much more the span's frames differ from those beside it than from each other."""
    stream, start, end = _as_times(span)
    table = store.keyframes.during(stream, start - _BESIDE_SECONDS, end + _BESIDE_SECONDS)
    embeddings = table.embeddings(slice(None))
    inside = embeddings[(table.end > start) & (table.start < end)]
    beside = embeddings[(table.start <= start - 1) | (table.end >= end + 1)]
    if not (len(inside) and len(beside)):
        return math.inf
    return float(1 - np.median((inside @ beside.T).max(axis=1)))
