"""Brings a source into the store, or what is still missing of it."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime

from mmmem.backends.models import Models
from mmmem.clock import format_seconds
from mmmem.encoders.chunks import read_ahead
from mmmem.errors import SourceError
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.audio_file import AudioFile
from mmmem.sources.source import Source
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.writing.objects import write_objects
from mmmem.writing.stream_writer import StreamWriter
from mmmem.writing.words import write_words

log = logging.getLogger(__name__)


def ingest_all(
    store: Store,
    sources: Sequence[Source],
    models: Models,
    settings: Settings,
    name: str | None = None,
    started_at: datetime | None = None,
) -> list[SourceError]:
    """All become searchable by their pictures before any is heard or read."""
    failures, written = [], []
    for source in sources:
        try:
            written.append(
                (ingest_source(store, source, models, settings, name, started_at), source)
            )
        except SourceError as failure:
            failures.append(failure)
    for stream, source in written:
        try:
            write_words(store, stream, source, models, settings)
        except SourceError as failure:
            failures.append(failure)
        if settings.objects.enabled:
            write_objects(store, stream, models, settings.objects)
    return failures


def ingest_source(
    store: Store,
    source: Source,
    models: Models,
    settings: Settings,
    name: str | None = None,
    started_at: datetime | None = None,
) -> Stream:
    """The caller holds the ingest lock."""
    info = source.describe(settings.sampling.fps)
    fingerprint = source.fingerprint()
    stream = store.streams.with_fingerprint(fingerprint) or Stream(
        id=store.streams.reserve_id(),
        name=store.streams.free_name(name or info.name, info.path),
        settings=settings.for_stream(),
        path=str(info.path) if info.path else None,
        fingerprint=fingerprint,
        started_at=info.started_at,
    )
    if started_at is not None:
        stream = replace(stream, started_at=started_at)
        if stream.frames_seen or stream.complete:
            store.streams.save(stream)
    if stream.complete:
        log.info("%s is already in the memory, as %s", info.path or info.name, stream.name)
        return stream
    if stream.frames_seen:
        log.info("Resuming %s at %s", stream.name, format_seconds(stream.end_time))
    elif stream.path and (earlier := store.streams.at_path(stream.path)):
        log.warning(
            "%s has changed, so it becomes %s, beside %s", info.name, stream.name, earlier.name
        )
    if isinstance(source, AudioFile):
        stream = replace(
            stream, end_time=info.seconds or 0, complete=True, last_write=store.streams.next_write()
        )
        store.streams.save(stream)
        return stream
    writer = StreamWriter(store, stream, models, settings)
    _write_frames(writer, source, info.seconds)
    if not writer.stream.frames_seen:
        raise SourceError(f"{info.name} gave no frames; check the source")
    writer.finish()
    return writer.stream


def _write_frames(writer: StreamWriter, source: Source, seconds: float | None) -> None:
    stream = writer.stream
    sampling = stream.settings.sampling
    after = stream.last_time if stream.frames_seen else None
    frames = source.frames(sampling.fps, stream.settings.pictures.longest_side, after)
    with (
        closing(read_ahead(frames, sampling.chunk_seconds)) as chunks,
        Progress(f"Watching {stream.name}", seconds, "s", stream.end_time) as bar,
    ):
        for chunk in chunks:
            writer.write(chunk)
            bar.advance_to(writer.stream.end_time)
