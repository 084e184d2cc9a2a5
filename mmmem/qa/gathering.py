"""One look into the memory: the tokens, counts, visits, frames or words that a question needs."""

import logging
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError, StoreError
from mmmem.ingest.captions import caption_events
from mmmem.qa.anchors import anchored, shortlist_for
from mmmem.qa.counting import MOST_TOLD, count_objects, tell_visits, visitor_in
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.frame_selection import gather
from mmmem.qa.latent import attend, reads_tokens
from mmmem.qa.premise import is_supported, support_needed
from mmmem.qa.transcript import quote
from mmmem.qa.wording import subject
from mmmem.retrieval.intervals import find_visits
from mmmem.retrieval.view import View, view_of
from mmmem.store.store import Store
from mmmem.store.tiers.texts import EventId
from mmmem.types import Moment, Query

log = logging.getLogger(__name__)


def look(inquiry: Inquiry) -> Evidence:
    _, options, query, store, models, settings = inquiry
    if counted := count_objects(inquiry):
        return counted
    with view_of(store, query) as view:
        if found := _tokens(view, inquiry) or _visits(view, inquiry):
            return found
        view, inquiry, prefer = anchored(shortlist_for(view, inquiry), inquiry)
        frames, proven, is_searched = gather(view, inquiry.text, options, models, settings, prefer)
        words, stand_alone = quote(view, inquiry, [moment for _, moment in frames], prefer)
        needed = support_needed(view, inquiry) if is_searched and not (options or words) else 0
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


def _tokens(view: View, inquiry: Inquiry) -> Evidence | None:
    settings = inquiry.settings
    if reads_tokens(view, settings.answer):
        clip, cited = attend(view, inquiry.text, inquiry.options, inquiry.models, settings.answer)
        if clip:
            return Evidence(cited, clip=clip)
    if settings.latent.method and settings.answer.read != "pictures" and view.inside.any():
        log.warning("No latent slots hold that part, so the model is shown pictures")
    return None


def _visits(view: View, inquiry: Inquiry) -> Evidence | None:
    if inquiry.options or not (visitor := visitor_in(inquiry.text)):
        return None
    visits = find_visits(view, subject(visitor), inquiry.models.encoder, inquiry.settings.visits)
    if not visits and view.store.texts.counts():  # someone may have said when
        return None
    shown = [visit.moment for visit in visits[-MOST_TOLD:]]
    return Evidence(shown, told=tell_visits(visits) if visits else None)


def caption_view(store: Store, query: Query, models: Models, settings: Settings) -> None:
    with view_of(store, query) as view:
        events = dict.fromkeys(map(view.event_of, view.inside.nonzero()[0].tolist()))
    caption_events(store, models, settings, events)
