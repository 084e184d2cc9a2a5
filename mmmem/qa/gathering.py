"""One round of retrieval: the counts, visual tokens, visits, frames or passages for a question."""

import logging
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError, StoreError
from mmmem.ingest.captions import caption_events
from mmmem.qa.anchors import anchored, shortlist_for
from mmmem.qa.counting import count_objects, count_visits
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.frame_selection import select_frames
from mmmem.qa.latent import select_tokens
from mmmem.qa.premise import is_supported, support_needed
from mmmem.qa.transcript import select_passages
from mmmem.retrieval.view import view_of
from mmmem.store.store import Store
from mmmem.store.tiers.texts import EventId
from mmmem.types import Moment, Query

log = logging.getLogger(__name__)


def look(inquiry: Inquiry) -> Evidence:
    if counted := count_objects(inquiry):
        return counted
    with view_of(inquiry.store, inquiry.query) as view:
        if found := select_tokens(view, inquiry) or count_visits(view, inquiry):
            return found
        view, inquiry, prefer = anchored(shortlist_for(view, inquiry), inquiry)
        frames, proven, is_searched = select_frames(view, inquiry, prefer)
        words, stand_alone = select_passages(view, inquiry, [each for _, each in frames], prefer)
        checks_premise = is_searched and not (inquiry.options or words)
        needed = support_needed(view, inquiry) if checks_premise else 0
    if frames and not (frames := [each for each in frames if each[1].jpeg]) and not words:
        raise InputError("the frames came as features alone; observe their images too, or search")
    if stand_alone:
        return Evidence(words)
    if not is_supported(inquiry, [moment for _, moment in frames], needed):
        return Evidence([])
    return Evidence([*with_captions(inquiry, frames), *words], proven)


def with_captions(inquiry: Inquiry, frames: list[tuple[EventId, Moment]]) -> list[Moment]:
    store = inquiry.store
    if inquiry.settings.captions.enabled:
        try:
            events = dict.fromkeys(event for event, _ in frames)
            caption_events(store, inquiry.models, inquiry.settings, events)
        except StoreError as error:  # a memory that cannot be written can still answer
            log.warning("Captions are left out: %s", error)
    return [replace(moment, text=store.texts.description(event)[0]) for event, moment in frames]


def caption_view(store: Store, query: Query, models: Models, settings: Settings) -> None:
    with view_of(store, query) as view:
        events = dict.fromkeys(map(view.event_of, view.inside.nonzero()[0].tolist()))
    caption_events(store, models, settings, events)
