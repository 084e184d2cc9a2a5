"""A target is a memory's folder, or a video file whose memory is kept in the cache."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmmem.api import Memory
from mmmem.backends.hub import fetch
from mmmem.errors import StoreError
from mmmem.paths import cache_folder
from mmmem.presets import Overrides, load_settings, with_shorthands
from mmmem.settings import Settings
from mmmem.sources.discover import discover
from mmmem.sources.formats import format_of
from mmmem.sources.source import Source, SourceInfo
from mmmem.store.store import Store
from mmmem.store.streams import storable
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
        store, streams = memory.store, memory.store.streams.all()
        is_whole = streams and streams[0].complete
        if not is_whole or has_words_to_come(
            store, streams[0], source, memory.models, memory.settings
        ):
            memory.models.check(with_video_llm=will_ask)
            memory.ingest(source, captions=False)
    except BaseException:
        memory.close()
        raise
    return memory


def open_cached(source: Source, settings: Settings, **options: Any) -> Memory:
    """The memory for this content under these write settings, whatever the file is called."""
    info = source.describe(settings.sampling.fps)
    encoder, video_llm = (
        settings.encoder,
        settings.video_llm.model if settings.latent.method else "",
    )
    decisive = [
        source.fingerprint(),
        settings.for_stream().model_dump_json(),
        settings.storage.model_dump_json(),
        encoder.model_dump_json(exclude={"batch_size"}),
        video_llm,
        *(
            fetch(name).revision
            for name in (encoder.model, video_llm)
            if name and Path(name).is_dir()
        ),
        settings.code_fingerprint(with_agent=False),
    ]
    folder = (
        cache_folder() / "memories" / hashlib.sha256(" ".join(decisive).encode()).hexdigest()[:24]
    )
    memory = Memory(folder, overrides=settings.model_dump(), **options)
    _follow_file(memory.store, info)
    return memory


def _follow_file(store: Store, info: SourceInfo) -> None:
    """Evidence should name the file that was asked about, and not the copy that came first."""
    name, path = storable(info.name), storable(str(info.path))
    for stream in store.streams.all()[:1]:
        if stream.complete and (stream.name, stream.path) != (name, path):
            started_at = info.started_at or stream.started_at
            name = name if name == stream.name else store.streams.free_name(name, info.path)
            store.streams.save(replace(stream, name=name, path=path, started_at=started_at))
