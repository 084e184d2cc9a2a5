"""The stream that a source is: a known one, perhaps moved or grown since, or else a new one."""

import logging
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mmmem.encoders.gate import ChangeGate
from mmmem.settings import Settings
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source, SourceInfo
from mmmem.store.folded import refold
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable

log = logging.getLogger(__name__)

# A sentence that the old end cut off is heard again.
_HEARD_AGAIN_SECONDS = 30


def stream_for(
    store: Store,
    source: Source,
    settings: Settings,
    name: str | None = None,
    started_at: datetime | None = None,
) -> Stream:
    """A new one is saved with its first frames. The caller holds the ingest lock."""
    info = source.describe(settings.sampling.fps)
    path = storable(str(info.path)) if info.path else None
    earlier = store.streams.at_path(path) if path else None
    known = store.streams.with_fingerprint(source.fingerprint())
    if known is None and earlier and _has_grown(source, earlier):
        known = _reopened(store, earlier, source, info)
    if known:
        has_moved = path and not (known.path and Path(known.path).exists())
        stream = replace(
            known, path=path if has_moved else known.path, started_at=started_at or known.started_at
        )
        if stream != known:
            store.streams.save(stream)
        return stream
    name = store.streams.free_name(name or info.name, info.path)
    if earlier:
        log.warning("%s has changed, so it becomes %s, beside %s", info.name, name, earlier.name)
    return Stream(
        id=store.streams.reserve_id(),
        name=name,
        settings=settings.for_stream(),
        path=path,
        fingerprint=source.fingerprint(),
        started_at=started_at or info.started_at,
        file_bytes=source.size if isinstance(source, MediaFile) else None,
        stated_seconds=info.seconds,
    )


def _has_grown(source: Source, stream: Stream) -> bool:
    return isinstance(source, MediaFile) and source.extends(stream.fingerprint, stream.file_bytes)


def _reopened(store: Store, stream: Stream, source: Source, info: SourceInfo) -> Stream:
    assert isinstance(source, MediaFile)
    log.info("%s has grown, so it goes on where it ended", stream.name)
    reopened = replace(
        stream,
        fingerprint=source.fingerprint(),
        file_bytes=source.size,
        stated_seconds=info.seconds,
        complete=False,
    )
    with store.database.transaction():
        store.streams.save(reopened)
        store.passes.rewind(stream.id, max(0, stream.end_time - _HEARD_AGAIN_SECONDS))
        store.passes.note_earlier(stream.id, stream.fingerprint or "")
        if stream.complete and stream.frames_seen:
            gate = ChangeGate(stream.settings.gate)
            store.streams.save_state(reopened, store.streams.state(stream) | gate.state_dict())
            refold(store)
    return reopened
