"""The passes of an ingest, in order: frames first, then words and objects, then captions."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from mmmem.backends.models import Models
from mmmem.config.settings import Settings, StorageSettings
from mmmem.errors import SourceError, name_some
from mmmem.ingest.captions import caption_events
from mmmem.ingest.frames import write_source
from mmmem.ingest.identity import stream_for, unchanged_stream
from mmmem.ingest.objects import write_objects
from mmmem.ingest.words import word_stages
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.store.store import Store
from mmmem.store.streams import Stream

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
                stream = write_source(store, stream, source, models, settings, place)
            # Of copies of one file, the words come from one that has subtitles beside it.
            if stream.id not in written or (
                isinstance(source, MediaFile) and source.subtitle_files()
            ):
                written[stream.id] = stream, source
    if known and tell_known:
        log.info("Already in the memory: %s", name_some(list(dict.fromkeys(known))))
    store.states.consolidate_if_discarded()
    for stream, source in written.values():
        with failing_alone(failures):
            if store.streams.with_id(stream.id):  # the budget may have left nothing of it
                for stage in word_stages(store, stream, source, models, settings):
                    stage.run(store, stream)
        if settings.objects.enabled:
            write_objects(store, stream, models, settings.objects)
    return failures


@contextmanager
def written_shard(
    folder: Path | None, source: Source, models: Models, settings: Settings, captions: bool
) -> Iterator[Store]:
    """Without limits or objects, which are matters of the whole memory."""
    apart = {
        "storage": StorageSettings(budget=None, max_keyframes=None),
        "objects": settings.objects.model_copy(update={"enabled": False}),
    }
    settings, store = settings.model_copy(update=apart), Store(folder)
    with store:
        store.meta.set_settings(settings)
        if failures := ingest_all(store, [source], models, settings):
            raise failures[0]
        if captions:
            caption_events(store, models, settings)
        yield store


def is_evicted(store: Store, source: Source, settings: Settings) -> bool:
    """Whether the budget has left nothing of it, and would again."""
    if not store.meta.limits().budget:
        return False
    is_known = unchanged_stream(store, source, source.describe(settings.sampling.fps))
    return not is_known and store.budget.is_evicted(source.fingerprint())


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
