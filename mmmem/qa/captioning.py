"""Captions the events that an answer cites or reads."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import StoreError
from mmmem.ingest.captions import caption_events
from mmmem.qa.evidence import Inquiry
from mmmem.retrieval.view import View, view_of
from mmmem.store.store import Store
from mmmem.types import Moment, Query

log = logging.getLogger(__name__)


def with_captions(
    view: View, inquiry: Inquiry, frames: Sequence[Moment]
) -> Callable[[], list[Moment]]:
    """Returns a function that captions the frames. It writes, so it runs after the snapshot."""
    store = inquiry.store
    events = [view.event_of(view.row_of(each)) for each in frames]

    def captioned() -> list[Moment]:
        if inquiry.settings.captions.enabled:
            try:
                caption_events(store, inquiry.models, inquiry.settings, dict.fromkeys(events))
            except StoreError as error:  # a memory that cannot be written can still answer
                log.warning("Captions are left out: %s", error)
        pairs = zip(frames, events, strict=True)
        return [replace(each, text=store.texts.description(event)[0]) for each, event in pairs]

    return captioned


def caption_view(store: Store, query: Query, models: Models, settings: Settings) -> None:
    with view_of(store, query) as view:
        events = dict.fromkeys(map(view.event_of, view.inside.nonzero()[0].tolist()))
    caption_events(store, models, settings, events)
