"""Starts with the plain evidence, and adds retrieved frames and passages in each later round."""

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
    models, enough = inquiry.models, count + len(known.moments)
    with view_of(inquiry.store, query) as view:
        view = shortlist(view, [wanted], None, models, enough)
        found = find_moments(view, query, models, inquiry.settings.recall, enough, always=True)
    seen = {(each.source, each.time, each.tier == "text") for each in known.moments}
    added = [each for each in found if (each.source, each.time, each.tier == "text") not in seen]
    return Evidence([*known.moments, *added[:count]]) if added else None
