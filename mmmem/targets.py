"""A target is a memory's folder, or a video file whose memory is kept in the cache."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from mmmem.api import Memory
from mmmem.backends.hub import fetch
from mmmem.errors import StoreError
from mmmem.journal import digest
from mmmem.paths import cache_part
from mmmem.presets import Overrides, load_settings, with_shorthands
from mmmem.settings import Settings
from mmmem.sources.discover import discover
from mmmem.sources.formats import format_of
from mmmem.sources.source import Source, SourceInfo
from mmmem.store import cache
from mmmem.store.database import holds_memory
from mmmem.store.marks import Span
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable
from mmmem.writing.recognising import (
    as_stream,
    forgotten_in,
    has_grown,
    is_tagged_anew,
    keep_forgotten,
    stream_for,
    with_packets,
)
from mmmem.writing.words import has_words_to_come


def open_target(
    target: str | Path,
    *,
    preset: str | None = None,
    config: str | Path | None = None,
    overrides: Overrides | None = None,
    will_ask: bool = False,
    **options: Any,
) -> Memory:
    """Opens a memory. A video is first made searchable, unless an earlier call has done that.

    With `will_ask`, a video-LLM that cannot be had fails before that work and not after it.
    """
    overrides = with_shorthands(overrides, options.pop("model", None), options.pop("budget", None))
    path = Path(target).expanduser()
    if path.is_dir() and not format_of(path):
        return Memory(
            path, preset=preset, config=config, overrides=overrides, create=False, **options
        )
    if not path.exists():
        first = " first, and then the text" if " " in path.name and not path.suffix else ""
        raise StoreError(f"{path} does not exist; give a video file or a memory's folder{first}")
    (source,) = discover(path)
    memory = open_cached(source, load_settings(preset, config, overrides), **options)
    try:
        store = memory.store
        stream = store.streams.with_fingerprint(source.fingerprint())
        if not (stream and stream.complete) or has_words_to_come(
            store, stream, source, memory.models, memory.settings
        ):
            memory.models.check(with_video_llm=will_ask)
            cache.hold_to_bound(memory.ingest(source, captions=False).bytes)
    except BaseException:
        memory.close()
        raise
    return memory


def open_cached(source: Source, settings: Settings, **options: Any) -> Memory:
    """The memory for this content under these write settings, whatever the file is called.

    A file that has grown or was tagged anew keeps its memory. One that gets a new memory keeps out
    what its other memories have had forgotten.
    """
    info, decisive = source.describe(settings.sampling.fps), _decisive(settings)
    wanted, variant = as_stream(source, info, settings), digest(decisive)
    by_content = hashlib.sha256(" ".join([source.fingerprint(), *decisive]).encode()).hexdigest()
    names = (by_content[:24] + f"-{number}" * bool(number) for number in count())
    folders = (cache_part(cache.MEMORIES) / name for name in names)
    related = cache.linked([wanted.fingerprint, wanted.path])
    alike = [each for each, its in related.items() if its == variant]
    folder = next((each for each in alike if _is_for(each, source, wanted)), None)
    folder = folder or next(e for e in folders if not holds_memory(e) or _is_for(e, source, wanted))
    memory = Memory(folder, overrides=settings.model_dump(), **options)
    cache.link(folder, variant, [wanted.fingerprint, wanted.path])
    if memory.store.streams.all():
        _follow_file(memory.store, info)
    elif forgotten := [
        span for each in related if each != folder for span in _forgotten(each, source, wanted)
    ]:
        keep_forgotten(memory.store, stream_for(memory.store, source, settings), forgotten)
    return memory


def cached_memories_of(path: Path) -> Iterator[Path]:
    """The folders of those that hold a file at this path, each as it is when its turn comes."""
    linked = cache.linked([name := str(path.resolve())])
    for folder in cache.memories():
        holds_it = [
            store.streams.at_path(name) or (folder in linked and not store.meta.is_scrubbed())
            for store in _opened(folder)
        ]
        if any(holds_it):
            yield folder


def _decisive(settings: Settings) -> list[str]:
    """All that changes what is written."""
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
    """The store, or nothing if it cannot be read."""
    with suppress(StoreError), closing((store := Store(folder, create=False)).database):
        yield store


def _is_for(folder: Path, source: Source, wanted: Stream) -> bool:
    """Whether it holds this file, or what the file was before, and nothing else."""
    for store in _opened(folder):
        if not (streams := store.streams.all()):
            return True
        stream, *others = streams
        return not others and (
            stream.fingerprint == wanted.fingerprint
            or (stream.path == wanted.path and has_grown(source, stream))
            or is_tagged_anew(with_packets(wanted, source), stream)
        )
    return False


def _forgotten(folder: Path, source: Source, wanted: Stream) -> list[Span]:
    for store in _opened(folder):
        versions = store.versions_of(with_packets(wanted, source), {source.fingerprint()})
        return forgotten_in(store, versions, wanted, source)
    return []


def _follow_file(store: Store, info: SourceInfo) -> None:
    """Evidence should name the file that was asked about, and not the copy that came first."""
    name, path = storable(info.name), storable(str(info.path))
    (stream,) = store.streams.all()
    if stream.complete and (stream.name, stream.path) != (name, path):
        started_at = info.started_at or stream.started_at
        store.streams.save(replace(stream, name=name, path=path, started_at=started_at))
