"""Brings a source into the store, or what is still missing of it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime

from mmmem.backends.models import Models
from mmmem.clock import format_seconds
from mmmem.encoders.chunks import read_ahead
from mmmem.errors import SourceError, name_some
from mmmem.pictures import as_picture, is_picture, shrink
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.audio_file import AudioFile
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.sources.video_piece import VideoPiece
from mmmem.store.folded import refold_if_discarded
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Frame
from mmmem.writing.objects import write_objects
from mmmem.writing.recognising import stream_for, unchanged_stream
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
    tell_known: bool = True,
) -> list[SourceError]:
    """All become searchable by their pictures before any is heard or read."""
    failures: list[SourceError] = []
    written: dict[int, tuple[Stream, Source]] = {}
    known = []
    for number, source in enumerate(sources, 1):
        with failing_alone(failures):
            if is_evicted(store, source, settings):
                known.append(source.describe(settings.sampling.fps).name)
                continue
            stream = stream_for(store, source, settings, name, started_at)
            if stream.complete:
                known.append(stream.name)
            else:
                place = f" ({number} of {len(sources)})" * (len(sources) > 1)
                stream = _write_pictures(store, stream, source, models, settings, place)
            # Of copies of one file, the words come from one that has subtitles beside it.
            if stream.id not in written or (
                isinstance(source, MediaFile) and source.subtitle_files()
            ):
                written[stream.id] = stream, source
    if known and tell_known:
        log.info("Already in the memory: %s", name_some(list(dict.fromkeys(known))))
    refold_if_discarded(store)
    for stream, source in written.values():
        with failing_alone(failures):
            if store.streams.with_id(stream.id):  # the budget may have left nothing of it
                write_words(store, stream, source, models, settings)
        if settings.objects.enabled:
            write_objects(store, stream, models, settings.objects)
    return failures


def is_evicted(store: Store, source: Source, settings: Settings) -> bool:
    """Whether the budget has left nothing of it, and would again."""
    if not store.meta.limits().budget:
        return False
    is_known = unchanged_stream(store, source, source.describe(settings.sampling.fps))
    return not is_known and store.evictions.is_evicted(source.fingerprint())


@contextmanager
def failing_alone(failures: list[SourceError]) -> Iterator[None]:
    """A source that is damaged, or has vanished meanwhile, does not stop the others."""
    try:
        yield
    except SourceError as failure:
        failures.append(failure)
    except (FileNotFoundError, PermissionError) as error:
        cause = f"cannot read {error.filename} ({error.strerror})"
        failures.append(SourceError(f"{cause}; check the path and its permissions"))


def _write_pictures(
    store: Store, stream: Stream, source: Source, models: Models, settings: Settings, place: str
) -> Stream:
    if stream.frames_seen:
        log.info("Resuming %s at %s", stream.name, format_seconds(stream.end_time))
    if isinstance(source, AudioFile):
        stream = replace(
            stream,
            end_time=stream.stated_seconds or 0,
            complete=True,
            last_write=store.streams.next_write(),
        )
        store.streams.save(stream)
        return stream
    writer = StreamWriter(store, stream, models, settings)
    _write_frames(writer, source, place)
    is_forgotten = store.marks.of(stream.id, "forgotten")
    if not (writer.stream.frames_seen or is_forgotten or isinstance(source, VideoPiece)):
        raise SourceError(f"{stream.name} gave no frames; check the source")
    writer.finish()
    store.index.update()
    return writer.stream


def _fitted(frame: Frame, longest_side: int) -> Frame:
    """A source of the user's may give what `observe` takes."""
    if is_picture(frame.picture) and max(frame.picture.shape) <= longest_side:
        return frame
    return replace(frame, picture=shrink(as_picture(frame.picture), longest_side))


def _write_frames(writer: StreamWriter, source: Source, place: str) -> None:
    stream = writer.stream
    sampling = stream.settings.sampling
    after = stream.last_time if stream.frames_seen else None
    side = stream.settings.pictures.longest_side
    frames = (_fitted(frame, side) for frame in source.frames(sampling.fps, side, after))
    with (
        closing(read_ahead(frames, sampling.chunk_seconds)) as chunks,
        Progress(
            f"Ingesting {stream.name}{place}", stream.stated_seconds, "s", stream.end_time
        ) as bar,
    ):
        for chunk in chunks:
            writer.write(chunk)
            bar.advance_to(writer.stream.end_time)
