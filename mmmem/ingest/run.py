"""The entry point of an ingest, which runs on this machine after a preview, or on a cluster."""

import logging
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import SourceError
from mmmem.ingest.captions import caption_events
from mmmem.ingest.distributed.cluster import spread
from mmmem.ingest.identity import stream_for
from mmmem.ingest.pipeline import ingest_all
from mmmem.ingest.preview import prepare_if_big
from mmmem.sources.source import Source
from mmmem.store.store import Store

log = logging.getLogger(__name__)


def ingest(
    store: Store,
    sources: Sequence[Source],
    models: Models,
    settings: Settings,
    name: str | None,
    started_at: datetime | None,
    captions: bool,
    ray: str | None,
) -> list[SourceError]:
    """Returns the failures. The caller holds the ingest lock."""
    stream_of = partial(stream_for, store, settings=settings, name=name, started_at=started_at)
    failed: dict[Source, SourceError] = {}
    thinned_before = store.budget.losses()
    if ray is None:
        prepare_if_big(store, sources, models, settings, captions, stream_of)
    else:
        failed = spread(store, sources, models, settings, captions, stream_of, ray)
    left = [source for source in sources if source not in failed]
    failures = ingest_all(store, left, models, settings, name, started_at, tell_known=ray is None)
    if captions:
        caption_events(store, models, settings)
    store.index.update()
    if (thinned := store.budget.losses() - thinned_before) > 0:
        log.info("To stay within its limit, the memory has thinned %d more of its sources", thinned)
    return [*failed.values(), *failures]
