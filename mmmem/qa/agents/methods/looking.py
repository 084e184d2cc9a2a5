"""The plain answer first, and then more frames and words, as a search finds them."""

from dataclasses import replace

from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.gathering import look
from mmmem.retrieval.search import find_moments
from mmmem.retrieval.shortlist import shortlist
from mmmem.retrieval.view import view_of


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    if known is None:
        return look(inquiry)
    count, query = inquiry.settings.agent.frames, replace(inquiry.query, text=wanted)
    with view_of(inquiry.store, query) as view:
        enough = count + len(known.moments)
        view = shortlist(view, [wanted], None, inquiry.models, enough)
        found = find_moments(
            view, query, inquiry.models, inquiry.settings.recall, enough, always=True
        )
    seen = {(each.source, each.time, each.tier == "text") for each in known.moments}
    news = [each for each in found if (each.source, each.time, each.tier == "text") not in seen]
    return Evidence([*known.moments, *news[:count]]) if news else None
