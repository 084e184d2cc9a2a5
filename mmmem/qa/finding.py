"""One look into the memory: the tokens, counts, visits, frames or words that a question needs."""

import logging
from dataclasses import replace

from mmmem.errors import StoreError
from mmmem.qa.anchoring import anchored
from mmmem.qa.attending import attend, reads_tokens
from mmmem.qa.captions import caption_events
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.frames import gather
from mmmem.qa.premise import is_supported, support_needed
from mmmem.qa.quoting import quote
from mmmem.qa.shortlisting import shortlist_for
from mmmem.qa.tallies import tally
from mmmem.qa.visiting import MOST_TOLD, tell_visits, visitor_in
from mmmem.recall.scope import Scope, scope_of
from mmmem.recall.visits import find_visits
from mmmem.store.texts import EventId
from mmmem.values import Moment

log = logging.getLogger(__name__)


def look(inquiry: Inquiry) -> Evidence:
    _, options, query, store, models, settings = inquiry
    if counted := tally(inquiry):
        return counted
    with scope_of(store, query) as scope:
        if found := _tokens(scope, inquiry) or _visits(scope, inquiry):
            return found
        shortlist_for(scope, inquiry)
        scope, inquiry, prefer = anchored(scope, inquiry)
        frames, proven, is_searched = gather(scope, inquiry.text, options, models, settings, prefer)
        words, stand_alone = quote(scope, inquiry, [moment for _, moment in frames], prefer)
        needed = support_needed(scope, inquiry) if is_searched and not (options or words) else 0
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


def _tokens(scope: Scope, inquiry: Inquiry) -> Evidence | None:
    settings = inquiry.settings
    if reads_tokens(scope, settings.answer):
        clip, cited = attend(scope, inquiry.text, inquiry.options, inquiry.models, settings.answer)
        if clip:
            return Evidence(cited, clip=clip)
    if settings.latent.method and settings.answer.read != "pictures" and scope.inside.any():
        log.warning("No latent slots hold that part, so the model is shown pictures")
    return None


def _visits(scope: Scope, inquiry: Inquiry) -> Evidence | None:
    if inquiry.options or not (visitor := visitor_in(inquiry.text)):
        return None
    visits = find_visits(scope, visitor, inquiry.models.encoder, inquiry.settings.visits)
    if not visits and scope.store.passages.counts():  # someone may have said when
        return None
    shown = [visit.moment for visit in visits[-MOST_TOLD:]]
    return Evidence(shown, told=tell_visits(visits) if visits else None)
