"""A memory of one file or piece, written apart from the memory that it is for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mmmem.backends.models import Models
from mmmem.qa.captions import caption_events
from mmmem.settings import Settings, StorageSettings
from mmmem.sources.source import Source
from mmmem.store.store import Store
from mmmem.writing.ingest import ingest_all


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
    with closing(store.database):
        store.meta.set_settings(settings)
        if failures := ingest_all(store, [source], models, settings):
            raise failures[0]
        if captions:
            caption_events(store, models, settings)
        yield store
