"""Before a big ingest: an estimate of its cost, and a sparse preview pass over every file."""

import logging
import math
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from time import perf_counter

import numpy as np

from mmmem.errors import SourceError, StoreError
from mmmem.ingest.identity import unchanged_stream
from mmmem.ingest.pipeline import Pipeline, failing_alone, written_shard
from mmmem.io.images import NO_IMAGE, to_jpeg
from mmmem.io.terminal import Progress
from mmmem.io.times import format_seconds
from mmmem.perception.encoding import encode
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source, SourceInfo
from mmmem.sources.video_file import VideoFile, VideoPiece
from mmmem.store.embeddings import PREVIEW
from mmmem.store.info import content_bytes
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Features, Frame

log = logging.getLogger(__name__)

_TRIALS, _TRIAL_SECONDS = 6, 32
# Trials start before this second, since seeking further would count towards their cost.
_LATEST_START = 600
_PAGES_FOR_CONTENT = 1.06


def prepare_if_big(pipeline: Pipeline, sources: Sequence[Source]) -> None:
    """Ignores failures of a source or of the budget, since the full pass reports them."""
    store, settings = pipeline.store, pipeline.settings
    lengths, partly_forgotten = {}, set()
    for source in sources:
        with suppress(SourceError, OSError):
            info = source.describe(settings.sampling.fps)
            stream = _known_stream(store, source, info)
            if not (stream.complete if stream else pipeline.is_evicted(source)):
                lengths[source] = max(0, (info.seconds or 0) - (stream.end_time if stream else 0))
            if stream and store.marks.of(stream.id, "forgotten"):
                partly_forgotten.add(source)
    if not lengths or (footage := sum(lengths.values())) < settings.archive.big_seconds:
        return
    if cost := _estimate(pipeline, lengths, partly_forgotten):
        _report_cost(store, *cost, footage)
    with Progress("Taking a first look", footage, "s") as bar, suppress(StoreError):
        done = 0.0
        for source, seconds in lengths.items():
            if store.database.used_bytes() > (store.meta.limits().budget or math.inf) / 2:
                break  # stored data must not be evicted for a preview
            with failing_alone([]):
                on_time = partial(lambda before, time: bar.advance_to(before + time), done)
                _preview(pipeline, source, on_time)
            bar.advance_to(done := done + seconds)


def _known_stream(store: Store, source: Source, info: SourceInfo) -> Stream | None:
    """Finds a source's stream without reading the file, by its path if need be."""
    if unchanged := unchanged_stream(store, source, info):
        return unchanged
    fingerprint = source.known_fingerprint() if isinstance(source, MediaFile) else None
    stream = store.streams.with_fingerprint(fingerprint) if fingerprint else None
    return stream or store.streams.at_path(str(info.path))


def _estimate(
    pipeline: Pipeline, lengths: Mapping[Source, float], spared: Collection[Source]
) -> tuple[float, float] | None:
    """Returns the seconds and bytes of the whole ingest, or None if no video can be tried.

    `lengths` are the seconds that are left of each source. The `spared` ones are not tried.
    """
    trials, how = [], (pipeline.models, pipeline.settings, pipeline.captions)
    for piece in _trials({each: left for each, left in lengths.items() if each not in spared}):
        began = perf_counter()
        with suppress(SourceError), written_shard(None, piece, *how) as shard:
            growing, tiers = content_bytes(shard)
            rows = growing * _PAGES_FOR_CONTENT
            trials.append((perf_counter() - began, rows, tiers, piece.end - piece.start))
    if len(trials) < 2:
        return None
    # The slowest trial is left out, because it has loaded the models.
    seconds, _, _, timed = np.sum(sorted(trials)[:-1], axis=0)
    _, rows, tiers, tried = np.sum(trials, axis=0)
    state = tiers / len(trials) + pipeline.settings.smallest_budget() / 3
    footage = sum(lengths.values())
    return seconds / timed * footage, rows / tried * footage + state * len(lengths)


def _report_cost(store: Store, seconds: float, size: float, footage: float) -> None:
    budget, folder = store.meta.limits().budget, store.folder
    size = min(size, budget - store.database.size_bytes()) if budget else size
    minutes = max(1, round(seconds / 60))
    time = f"{minutes} min" if minutes < 100 else f"{minutes / 60:.1f} h"
    log.info("%s of footage will take about %s and %s", format_seconds(footage), time, _size(size))
    if folder and size > (free := shutil.disk_usage(folder).free):
        log.warning("Only %s of the disk is free; make room, or give a --budget", _size(free))


def _size(size: float) -> str:
    return f"{size / 1e6:.0f} MB" if size < 1e9 else f"{size / 1e9:.1f} GB"


def _trials(lengths: Mapping[Source, float]) -> Iterator[VideoPiece]:
    """Yields short pieces that are spread evenly over the footage."""
    videos = [each for each, seconds in lengths.items() if isinstance(each, VideoFile) and seconds]
    edges = np.cumsum([0, *(lengths[each] for each in videos)])
    for place in (np.arange(_TRIALS if videos else 0) + 0.5) / _TRIALS * edges[-1]:
        number = int(np.searchsorted(edges, place, "right")) - 1
        video, length = videos[number], lengths[videos[number]]
        latest = min(_LATEST_START, max(0, length - _TRIAL_SECONDS))
        start = float((place - edges[number]) / length * latest)
        yield VideoPiece(video.path, "trial", start, min(start + _TRIAL_SECONDS, length))


def _preview(pipeline: Pipeline, source: Source, on_time: Callable[[float], None]) -> None:
    """Stores sparse frames of a new stream in one commit. The full pass later replaces them."""
    store, models, settings = pipeline.store, pipeline.models, pipeline.settings
    if store.streams.with_name((stream := pipeline.stream_of(source)).name):
        return
    store.budget.check_room(settings, [stream.name])
    seconds, images = settings.archive.sketch_seconds, stream.settings.pictures
    frames: Iterator[Frame] = iter(())
    if isinstance(source, VideoFile) and seconds:
        frames = source.sparse_frames(seconds, images.longest_side)
    encoded = []
    while batch := list(islice(frames, settings.encoder.batch_size)):
        for each in encode(batch, models.encoder, len(batch)):
            frame = replace(each.frame, picture=NO_IMAGE)  # frees the image
            encoded.append((Features(frame, each.key), to_jpeg(each.frame.picture, images.quality)))
        on_time(batch[-1].time)
    with store.write():
        store.meta.note_first_embeddings(models.encoder.identity, settings)
        store.streams.save(stream)
        for number, (features, jpeg) in enumerate(encoded):
            store.keyframes.add(stream.id, PREVIEW + number, features, jpeg)
