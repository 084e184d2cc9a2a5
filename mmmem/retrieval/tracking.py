"""Follows one object through a recording, from a box or from the best sighting of a text."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import NamedTuple, Unpack

import numpy as np
from PIL import Image

from mmmem.backends.calibration import PLAUSIBLE
from mmmem.backends.models import Models
from mmmem.backends.protocols import ObjectTracker
from mmmem.config.settings import Settings, TrackSettings
from mmmem.errors import InputError, ModelError, StaleError
from mmmem.io.images import from_jpeg, tight_crop
from mmmem.io.times import When
from mmmem.memory.tracking.tracker import Tracker
from mmmem.memory.tracking.window import box_of
from mmmem.retrieval.names import taught_in
from mmmem.retrieval.presence import Sought
from mmmem.retrieval.query import Filters, filter_query, make_query
from mmmem.sources.video_file import VideoFile
from mmmem.store.edits import one_stretch
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.types import Box, Frame, Moment, Query, RGBImage, TrackPoint

log = logging.getLogger(__name__)

_SIGHTINGS_TRIED = 3
_LONGEST_SIDE, _LOOK_BACK_SECONDS, _SLACK_SECONDS = 1280, 2, 0.002
_LEAST_SIDE, _PROPOSALS, _WEIGHT_OF_OBJECTNESS = 0.004, 12, 0.5


class Seed(NamedTuple):
    """Where the object is known to be. Without an `image`, that is in the first frame."""

    time: float
    box: Box
    image: RGBImage | None = None


def checked_box(box: Sequence[float] | str) -> Box:
    try:
        left, top, right, bottom = map(float, box.split(",") if isinstance(box, str) else box)
    except (ValueError, TypeError):
        left = top = right = bottom = math.nan
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise InputError(
            f"{box} is no box; give left, top, right and bottom from 0 to 1, as 0.2,0.1,0.5,0.9"
        )
    if min(right - left, bottom - top) < _LEAST_SIDE:
        raise InputError("that box is too small to follow; draw a larger one")
    return left, top, right, bottom


def checked_request(
    text: str | None, at: When | None, box: Sequence[float] | str | None, **filters: Unpack[Filters]
) -> tuple[Query, Box | None]:
    if (text is None) == (box is None) or (box is None and at is not None):
        raise InputError("give the object either as a text, or as a box with its time")
    if box is None:
        return make_query(text, **filters), None
    if at is not None and filters.get("after") is not None:
        raise InputError("a track from a box begins at the box's time; leave --after out")
    start = filters.get("after") if at is None else at
    return filter_query(start, filters.get("before"), filters.get("source")), checked_box(box)


def track_box(
    store: Store, query: Query, box: Box, models: Models, settings: TrackSettings
) -> Iterator[TrackPoint]:
    span = one_stretch(store, query)
    if store.marks.is_forgotten(span.stream.id, span.start):
        raise InputError(f"that time of {span.stream.name} has been forgotten; choose another")
    frames = frames_of(store, span, settings.fps)
    return follow(frames, span.stream.name, Seed(span.start, box), tracker_of(models, settings))


def track_text(
    store: Store, query: Query, moments: Sequence[Moment], models: Models, settings: Settings
) -> Iterator[TrackPoint]:
    """Begins with the first of the search's `moments` in the stream that shows it best."""
    if not (found := sighting_of(store, query.text or "", moments, models, settings)):
        return iter(())
    source, seed = found[0].source, found[1]
    span = one_stretch(store, replace(query, sources=(source,)))
    first = min(each.start for each in moments if each.source == source)
    span = span._replace(start=max(span.start, first - 1 / span.stream.settings.sampling.fps))
    frames = frames_of(store, span, settings.track.fps)
    return follow(frames, source, seed, tracker_of(models, settings.track))


def tracker_of(models: Models, settings: TrackSettings) -> ObjectTracker:
    return models.own_tracker() or Tracker(models.patch_encoder, settings)


def follow(
    frames: Iterable[Frame], source: str, seed: Seed, tracker: ObjectTracker
) -> Iterator[TrackPoint]:
    """The frames may begin before the seed, and the object is then searched for in those."""
    if (first := next(frames := iter(frames), None)) is None:
        raise InputError(f"{source} has no frame at that time; `info` shows each source's length")
    size, last = first.picture.shape[1::-1], -math.inf
    shown = _resized(first.picture if seed.image is None else seed.image, size)
    seed_time = first.time if seed.image is None else seed.time
    mask = tracker.start(shown, seed_time, seed.box)
    for frame in chain([first], frames):
        if -math.inf < last < seed_time - _SLACK_SECONDS <= frame.time:  # undoes any mistake so far
            mask = tracker.start(shown, seed_time, seed.box)
        image, last = _resized(frame.picture, size), frame.time
        if abs(frame.time - seed_time) > _SLACK_SECONDS:
            mask = tracker.follow(image, frame.time)
        box = None if mask is None else box_of(mask)
        yield TrackPoint(source, round(frame.time, 3), box, mask, image)


def _resized(image: RGBImage, size: tuple[int, ...]) -> RGBImage:
    """A keyframe is smaller than the recording, and a budget shrinks some further."""
    return np.asarray(Image.fromarray(image).resize((size[0], size[1])))


def frames_of_file(file: VideoFile, start: float, end: float, fps: float) -> Iterator[Frame]:
    after = start - _LOOK_BACK_SECONDS if start > _LOOK_BACK_SECONDS else None
    return _during(file.frames_at_ticks(fps, _LONGEST_SIDE, after), start, end)


def frames_of(store: Store, span: Stretch, fps: float) -> Iterator[Frame]:
    """From the recording, or else from the keyframes. What is forgotten is left out."""
    (stream, start, end), read = span, store.revision()
    if not stream.frames_seen:
        raise InputError(f"{stream.name} has no frames, so nothing in it can be followed")
    if isinstance(file := store.files.recording_of(stream), VideoFile):
        frames = frames_of_file(file, start, end, fps)
    else:
        log.warning("The recording of %s is not at hand, so its keyframes are used", stream.name)
        frames = store.keyframes.frames_during(span)
    for frame in frames:
        if read.is_stale():
            raise StaleError("something was forgotten while this was followed; try again")
        if not store.marks.is_forgotten(stream.id, frame.time):
            yield frame


def _during(frames: Iterator[Frame], start: float, end: float) -> Iterator[Frame]:
    """The frame that is on screen at the start comes first."""
    held = None
    for frame in frames:
        if frame.time > start + _SLACK_SECONDS:
            rest = takewhile(lambda each: each.time <= end + _SLACK_SECONDS, chain([frame], frames))
            yield from chain([held] if held else [], rest)
            return
        held = frame
    if held and start <= held.time + max(held.duration, 1):
        yield held


def sighting_of(
    store: Store, text: str, moments: Sequence[Moment], models: Models, settings: Settings
) -> tuple[Moment, Seed] | None:
    """The region that fits the text best in the frames of a few moments, if any fits."""
    if (proposer := models.proposer) is None:
        raise ModelError("following a text needs objects.proposer; set it, or give a box")
    sought, taught = Sought(text, None, models, settings), taught_in(store, text)
    found: list[tuple[float, Moment, Seed]] = []
    for moment in islice((m for m in moments if m.jpeg and m.tier != "text"), _SIGHTINGS_TRIED):
        # A moment's time may be cut to a filter, and its image is from the keyframe's own.
        image, taken = from_jpeg(moment.jpeg), store.keyframes.with_id(moment.keyframe or 0).time
        if not (proposals := proposer.propose(image, None if taught else text)[:_PROPOSALS]):
            continue
        crops = [tight_crop(image, box) for box, _ in proposals]
        embeddings = models.encoder.encode_pictures(crops)[0]
        fits = sought.of(embeddings)
        if taught and not taught.is_a_sound:
            fits = 10 * (embeddings @ taught.right_embeddings.T).max(axis=1)
        for (box, objectness), fit in zip(proposals, fits.tolist(), strict=True):
            if fit >= PLAUSIBLE + 1:
                worth = fit + _WEIGHT_OF_OBJECTNESS * math.log(objectness)
                found.append(
                    (worth, moment, Seed(float(next(iter(taken), moment.time)), box, image))
                )
    return max(found, key=lambda each: each[0])[1:] if found else None
