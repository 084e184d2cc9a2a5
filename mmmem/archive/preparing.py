"""Before a big ingest: what it will cost, and a sketch of every file."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from mmmem.archive.estimate import estimate, tell_cost
from mmmem.archive.sketching import sketch
from mmmem.backends.models import Models
from mmmem.errors import SourceError
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.store.store import Store
from mmmem.writing.ingest import failing_alone
from mmmem.writing.recognising import stream_for


def prepare_if_big(
    store: Store,
    sources: Sequence[Source],
    models: Models,
    settings: Settings,
    captions: bool,
    name: str | None,
    started_at: datetime | None,
) -> None:
    """Sources that fail here are passed over, since the full pass tells of them."""
    lengths = {}
    for source in sources:
        with suppress(SourceError, OSError):
            if (seconds := _seconds_left(store, source, settings)) is not None:
                lengths[source] = seconds
    if not lengths or (footage := sum(lengths.values())) < settings.archive.big_seconds:
        return
    if cost := estimate(lengths, models, settings, captions):
        tell_cost(store, cost, footage)
    with Progress("Sketching", footage, "s") as bar:
        for source, seconds in lengths.items():
            with failing_alone([]):
                stream = stream_for(store, source, settings, name, started_at)
                sketch(store, stream, source, models, settings)
            bar.advance(seconds)


def _seconds_left(store: Store, source: Source, settings: Settings) -> float | None:
    """None of one that is done. A large file that was never read is known by its path."""
    info = source.describe(settings.sampling.fps)
    fingerprint = source.known_fingerprint() if isinstance(source, MediaFile) else None
    stream = store.streams.with_fingerprint(fingerprint) if fingerprint else None
    stream = stream or store.streams.at_path(str(info.path))
    if stream and stream.complete:
        return None
    return max(0, (info.seconds or 0) - (stream.end_time if stream else 0))
