"""Decides which stream a source is: a known one, perhaps moved, grown or retagged, or a new one."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image

from mmmem.config.settings import Settings
from mmmem.errors import SourceError
from mmmem.io.images import as_image
from mmmem.sources.image_files import Photo
from mmmem.sources.media_file import MediaFile, modified_of
from mmmem.sources.source import Source, SourceInfo
from mmmem.sources.video_file import VideoFile
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable
from mmmem.types import TimeRange

log = logging.getLogger(__name__)

# When a file grows, this much is transcribed again, since its old end may have cut a sentence.
_HEARD_AGAIN_SECONDS = 30
_THUMBNAIL, _SAME_IMAGE = (16, 16), 30


def stream_for(
    store: Store,
    source: Source,
    settings: Settings,
    name: str | None = None,
    started_at: datetime | None = None,
) -> Stream:
    """Finds or creates the source's stream. A new one is saved only with its first frames."""
    info = source.describe(settings.sampling.fps)
    if known := known_stream(store, source, info):
        return _updated(store, known, source, info, started_at)
    new = with_packets(as_stream(source, info, settings, started_at), source)
    versions = store.streams.versions_of(new)
    earlier = store.streams.at_path(new.path) if new.path else None
    for stream in filter(None, [earlier, *reversed(versions)]):
        if new.is_retagged(stream):
            # A tag is often edited to correct the date, and often lost when another one is.
            if info.started_at and not stream.dated_by_user:
                stream = replace(stream, started_at=info.started_at)
            stream = _with_file(store, stream, new)
            return _updated(store, stream, source, info, started_at)
    if earlier and has_grown(source, earlier):
        return _updated(store, _reopened(store, earlier, new), source, info, started_at)
    name = store.streams.free_name(name or info.name, info.path)
    new = replace(new, id=store.streams.reserve_id(), name=name)
    if earlier:
        log.warning("%s has changed, so it becomes %s, beside %s", info.name, name, earlier.name)
    keep_forgotten(store, new, forgotten_in(store, versions, new, source))
    if isinstance(source, Photo) and _was_forgotten_as_a_frame(store, source):
        keep_forgotten(store, new, [(0, new.expected_end)])
    return new


def as_stream(
    source: Source, info: SourceInfo, settings: Settings, started_at: datetime | None = None
) -> Stream:
    """Describes the source as a new stream, without an id or a digest of its packets."""
    status = source.status if isinstance(source, MediaFile) else None
    return Stream(
        id=0,
        name=storable(info.name),
        settings=settings.for_stream(),
        path=storable(str(info.path)) if info.path else None,
        fingerprint=source.fingerprint(),
        started_at=started_at or info.started_at,
        file_bytes=status and status.st_size,
        stated_seconds=info.seconds,
        camera=info.camera and storable(info.camera),
        file_modified=status and modified_of(status),
        dated_by_user=started_at is not None,
    )


def with_packets(stream: Stream, source: Source) -> Stream:
    """Adds the digest of the packets, which is separate because it reads the whole file."""
    return replace(stream, packets=source.packets) if isinstance(source, MediaFile) else stream


def known_stream(store: Store, source: Source, info: SourceInfo) -> Stream | None:
    """Returns the stream with exactly this content."""
    unchanged = unchanged_stream(store, source, info)
    return unchanged or store.streams.with_fingerprint(source.fingerprint())


def unchanged_stream(store: Store, source: Source, info: SourceInfo) -> Stream | None:
    """Recognises a file by its path, size and modification time, without reading it."""
    if not (isinstance(source, MediaFile) and info.path):
        return None
    facts = source.status.st_size, modified_of(source.status)
    streams = store.streams.all_at_path(str(info.path))
    return next((each for each in streams if (each.file_bytes, each.file_modified) == facts), None)


def has_grown(source: Source, stream: Stream) -> bool:
    return isinstance(source, MediaFile) and source.extends(stream.fingerprint, stream.file_bytes)


def forgotten_in(
    store: Store, versions: Sequence[Stream], new: Stream, source: Source
) -> list[TimeRange]:
    """Returns the forgotten ranges of the versions that match the source in length or looks."""
    return [
        span
        for each in versions
        if (spans := store.marks.of(each.id, "forgotten"))
        and (each.is_as_long_as(new) or _may_show_the_same(store, each, source))
        for span in spans
    ]


def _may_show_the_same(store: Store, stream: Stream, source: Source) -> bool:
    """Compares the first remaining keyframe, since a script may give every recording one name."""
    if (first := next(store.keyframes.frames(stream.id), None)) is None:
        return True
    kept, fps = first[2], stream.settings.sampling.fps
    if isinstance(source, VideoFile):
        shown = source.frame_at(kept.time, _THUMBNAIL[0])
    else:
        frames = source.frames(fps, _THUMBNAIL[0], kept.time - 0.5 / fps if kept.time else None)
        shown = next(iter(frames), None)
    if shown is None:
        return True
    old, new = (
        np.asarray(Image.fromarray(as_image(each.picture)).resize(_THUMBNAIL), np.int16)
        for each in (kept, shown)
    )
    return bool(np.abs(old - new).mean() < _SAME_IMAGE)


def _was_forgotten_as_a_frame(store: Store, photo: Photo) -> bool:
    """Whether it was forgotten in a stream that has all images of its folder as frames."""
    film = store.streams.at_path(str(photo.path.resolve().parent))
    if film is None or photo.place is None:
        return False
    (number, count), fps = photo.place, film.settings.sampling.fps
    is_of_all = round((film.stated_seconds or 0) * fps) == count
    return is_of_all and store.marks.is_forgotten(film.id, number / fps)


def keep_forgotten(store: Store, stream: Stream, spans: list[TimeRange]) -> None:
    """Saves a new stream with the ranges that were forgotten in an earlier version of its file."""
    if spans:
        log.info("What was forgotten of an earlier version stays out of %s", stream.name)
        with store.write():
            store.streams.save(stream)
            for span in spans:
                store.marks.add(stream.id, "forgotten", *span)


def redate(store: Store, sources: Sequence[Source], fps: float) -> None:
    """Updates the dates of known streams from their files, after the user names a time zone."""
    with store.write():
        for source in sources:
            with suppress(SourceError, OSError):  # the ingest has reported it
                info = source.describe(fps)
                stream = known_stream(store, source, info) if info.started_at else None
                if stream and not stream.dated_by_user:
                    store.streams.save(replace(stream, started_at=info.started_at))


def _updated(
    store: Store, known: Stream, source: Source, info: SourceInfo, started_at: datetime | None
) -> Stream:
    """Updates a known stream with the path and the date that its file has now."""
    path = storable(str(info.path)) if info.path else None
    stream = replace(known, started_at=started_at, dated_by_user=True) if started_at else known
    if path and (known.path == path or not (known.path and Path(known.path).exists())):
        stream = replace(
            stream,
            path=path,
            started_at=stream.started_at or info.started_at,
            camera=storable(info.camera) if info.camera else known.camera,
            file_modified=modified_of(source.status) if isinstance(source, MediaFile) else None,
        )
    if stream != known:
        store.streams.save(stream)
    if stream.complete and store.budget.is_restorable(stream):
        return _emptied(store, stream)
    return stream


def _with_file(store: Store, stream: Stream, new: Stream) -> Stream:
    changed = replace(
        stream,
        fingerprint=new.fingerprint,
        packets=new.packets,
        file_bytes=new.file_bytes,
        file_modified=new.file_modified,
        stated_seconds=new.stated_seconds,
    )
    store.streams.add_earlier_fingerprint(stream.id, stream.fingerprint or "")
    store.streams.save(changed)
    return changed


def _reopened(store: Store, stream: Stream, new: Stream) -> Stream:
    log.info("%s has grown, so it goes on where it ended", stream.name)
    with store.write():
        store.passes.rewind(stream.id, max(0, stream.end_time - _HEARD_AGAIN_SECONDS))
        reopened = _with_file(store, replace(stream, complete=False), new)
        if stream.complete and stream.frames_seen:
            store.states.save(reopened, store.states.get(stream))
            store.meta.discard_consolidated_slots()
    return reopened


def _emptied(store: Store, stream: Stream) -> Stream:
    """Clears a partly evicted stream, so that it is ingested again. Notes and marks stay."""
    emptied = replace(
        stream, last_time=0, end_time=0, frames_seen=0, frames_encoded=0, complete=False
    )
    with store.write():
        store.streams.save(emptied)
        store.clear_frames(stream)
        store.passes.reset_all(stream.id)  # each replaces its old passages once it has new ones
        store.budget.note_whole(stream)
        store.meta.discard_consolidated_slots()
        store.meta.count_rewrite()
    return emptied
