"""The pass over the frames of a source, which makes it searchable."""

import logging
from contextlib import closing
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import SourceError
from mmmem.ingest.chunks import fitted, read_ahead
from mmmem.ingest.committer import Committer
from mmmem.io.terminal import Progress
from mmmem.io.times import format_seconds
from mmmem.sources.media_file import AudioFile
from mmmem.sources.source import Source
from mmmem.sources.video_file import VideoPiece
from mmmem.store.store import Store
from mmmem.store.streams import Stream

log = logging.getLogger(__name__)


def write_source(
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
    committer = Committer(store, stream, models, settings)
    _write_frames(committer, source, models, place)
    is_forgotten = store.marks.of(stream.id, "forgotten")
    if not (committer.stream.frames_seen or is_forgotten or isinstance(source, VideoPiece)):
        raise SourceError(f"{stream.name} gave no frames; check the source")
    committer.finish()
    store.index.update()
    return committer.stream


def _write_frames(committer: Committer, source: Source, models: Models, place: str) -> None:
    stream = committer.stream
    sampling = stream.settings.sampling
    after = stream.last_time if stream.frames_seen else None
    side = stream.settings.pictures.longest_side
    frames = (
        fitted(each, stream.settings, models) for each in source.frames(sampling.fps, side, after)
    )
    with (
        closing(read_ahead(frames, sampling.chunk_seconds)) as chunks,
        Progress(
            f"Ingesting {stream.name}{place}", stream.stated_seconds, "s", stream.end_time
        ) as bar,
    ):
        for chunk in chunks:
            committer.write(chunk)
            bar.advance_to(committer.stream.end_time)
