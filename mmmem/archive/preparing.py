"""Before a big ingest: what it will cost, and a sketch of every file."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from mmmem.archive.estimate import estimate, tell_cost
from mmmem.archive.sketching import sketch
from mmmem.backends.models import Models
from mmmem.errors import SourceError, StoreError
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source, SourceInfo
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.writing.ingest import failing_alone, is_evicted
from mmmem.writing.recognising import unchanged_stream


def prepare_if_big(
    store: Store,
    sources: Sequence[Source],
    models: Models,
    settings: Settings,
    captions: bool,
    stream_of: Callable[[Source], Stream],
) -> None:
    """What fails here, a source or a budget, is passed over, since the full pass tells of it."""
    lengths, partly_forgotten = {}, set()
    for source in sources:
        with suppress(SourceError, OSError):
            info = source.describe(settings.sampling.fps)
            stream = _known_stream(store, source, info)
            if not (stream.complete if stream else is_evicted(store, source, settings)):
                lengths[source] = max(0, (info.seconds or 0) - (stream.end_time if stream else 0))
            if stream and store.marks.of(stream.id, "forgotten"):
                partly_forgotten.add(source)
    if not lengths or (footage := sum(lengths.values())) < settings.archive.big_seconds:
        return
    if cost := estimate(lengths, partly_forgotten, models, settings, captions):
        tell_cost(store, cost, footage)
    with Progress("Taking a first look", footage, "s") as bar, suppress(StoreError):
        done = 0.0
        for source, seconds in lengths.items():
            if store.database.used_bytes() > (store.meta.limits().budget or math.inf) / 2:
                break  # what is stored must not be thinned for a sketch
            with failing_alone([]):
                on_time = partial(lambda before, time: bar.advance_to(before + time), done)
                sketch(store, stream_of(source), source, models, settings, on_time)
            bar.advance_to(done := done + seconds)


def _known_stream(store: Store, source: Source, info: SourceInfo) -> Stream | None:
    """A large file that was never read is known by its path."""
    if unchanged := unchanged_stream(store, source, info):
        return unchanged
    fingerprint = source.known_fingerprint() if isinstance(source, MediaFile) else None
    stream = store.streams.with_fingerprint(fingerprint) if fingerprint else None
    return stream or store.streams.at_path(str(info.path))
