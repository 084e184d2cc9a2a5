"""Finds the cached memory of a recording that is given in place of a memory."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from mmmem.backends.hub import fetch
from mmmem.config.settings import Settings
from mmmem.errors import StoreError
from mmmem.ingest import identity
from mmmem.io.journal import digest
from mmmem.io.paths import cache_part
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source, SourceInfo
from mmmem.store import cache
from mmmem.store.database import holds_memory
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable
from mmmem.types import TimeRange


def cached_folder(source: Source, settings: Settings) -> Path:
    """Returns the folder for this content and these write settings, whatever the file's name.

    A file that has grown or was retagged keeps its memory.
    """
    wanted = identity.as_stream(source, source.describe(settings.sampling.fps), settings)
    decisive = _decisive(settings)
    by_content = hashlib.sha256(" ".join([source.fingerprint(), *decisive]).encode()).hexdigest()
    names = (by_content[:24] + f"-{number}" * bool(number) for number in count())
    folders = (cache_part(cache.MEMORIES) / name for name in names)
    related = cache.linked([wanted.fingerprint, wanted.path])
    alike = [each for each, variant in related.items() if variant == digest(decisive)]
    folder = next((each for each in alike if _is_for(each, source, wanted)), None)
    return folder or next(e for e in folders if not holds_memory(e) or _is_for(e, source, wanted))


def link_to_file(store: Store, folder: Path, source: Source, settings: Settings) -> None:
    """Registers a cached memory. A new one inherits what the file's others have forgotten."""
    wanted = identity.as_stream(source, info := source.describe(settings.sampling.fps), settings)
    others = cache.linked([wanted.fingerprint, wanted.path]).keys() - {folder}
    cache.link(folder, digest(_decisive(settings)), [wanted.fingerprint, wanted.path])
    if store.streams.all():
        _follow_file(store, info)
    elif forgotten := [span for each in others for span in _forgotten(each, source, wanted)]:
        identity.keep_forgotten(store, identity.stream_for(store, source, settings), forgotten)


def has_cached_memory(file: MediaFile) -> bool:
    """By its content or by its path, under any settings."""
    return bool(cache.linked([file.fingerprint(), storable(str(file.path.resolve()))]))


def cached_memories_of(path: Path) -> Iterator[Path]:
    """Yields the cached memories that hold the file at this path, and checks each only then."""
    linked = cache.linked([name := str(path.resolve())])
    for folder in cache.memories():
        holds_it = [
            store.streams.at_path(name) or (folder in linked and not store.meta.is_scrubbed())
            for store in _opened(folder)
        ]
        if any(holds_it):
            yield folder


def _decisive(settings: Settings) -> list[str]:
    """Returns all the settings that change what is written."""
    encoder = settings.encoder
    video_llm = settings.video_llm.model if settings.latent.method else ""
    own_weights = (name for name in (encoder.model, video_llm) if name and Path(name).is_dir())
    return [
        settings.for_stream().model_dump_json(),
        settings.storage.model_dump_json(exclude={"live_budget"}),
        encoder.model_dump_json(exclude={"batch_size"}),
        video_llm,
        *(fetch(name).revision for name in own_weights),
        settings.code_fingerprint(with_agent=False),
    ]


def _opened(folder: Path) -> Iterator[Store]:
    """Yields the store, or nothing if it cannot be read."""
    with suppress(StoreError), Store(folder, create=False) as store:
        yield store


def _is_for(folder: Path, source: Source, wanted: Stream) -> bool:
    """Whether the memory holds this file, or an earlier version of it, and nothing else."""
    for store in _opened(folder):
        if not (streams := store.streams.all()):
            return True
        stream, *others = streams
        return not others and (
            stream.fingerprint == wanted.fingerprint
            or (stream.path == wanted.path and identity.has_grown(source, stream))
            or identity.with_packets(wanted, source).is_retagged(stream)
        )
    return False


def _forgotten(folder: Path, source: Source, wanted: Stream) -> list[TimeRange]:
    for store in _opened(folder):
        whole = identity.with_packets(wanted, source)
        versions = store.streams.recordings_like(whole, {source.fingerprint()})
        return identity.forgotten_in(store, versions, wanted, source)
    return []


def _follow_file(store: Store, info: SourceInfo) -> None:
    """Evidence should name the file that was asked about, and not the copy that came first."""
    name, path = storable(info.name), storable(str(info.path))
    (stream,) = store.streams.all()
    if stream.complete and (stream.name, stream.path) != (name, path):
        started_at = info.started_at or stream.started_at
        store.streams.save(replace(stream, name=name, path=path, started_at=started_at))
