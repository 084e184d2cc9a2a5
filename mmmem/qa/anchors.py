"""Narrows the view for a question: to one side of an event that it names, or to a shortlist."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import BY_TIME, RELATIVE, names_nothing, route
from mmmem.retrieval.search import find_moments
from mmmem.retrieval.shortlist import Instant, shortlist
from mmmem.retrieval.tiers import abstract_slots, newest_of
from mmmem.retrieval.view import View
from mmmem.types import Query

Prefer = Literal["first", "last"] | None

_FIRST = re.compile(
    r"\b(?:first|earliest|originally|initially|used to|previously|earlier)\b|\bbefore\W*$"
)
_LAST = re.compile(r"\b(?:last|latest|newest|most recent(?:ly)?)\b|^where(?:'s| is| are)\b")

_MOMENTS = 8


def anchored(view: View, inquiry: Inquiry) -> tuple[View, Inquiry, Prefer]:
    """Narrows to the side of the anchor that is asked about, as in "... after the bus left?".

    It also returns whether the first or the last of equally good matches is preferred.
    """
    text = inquiry.text.lower()
    prefer: Prefer = "first" if _FIRST.search(text) else "last" if _LAST.search(text) else None
    if not (relative := RELATIVE.match(text)) or names_nothing(relative["anchor"]):
        return view, inquiry, prefer
    asked, is_after = relative["asked"], relative["way"] == "after"
    models, settings = inquiry.models, inquiry.settings.recall
    anchor = next(iter(find_moments(view, Query(relative["anchor"]), models, settings, 1)), None)
    # Asking only what comes next to a scene has a route of its own.
    if anchor is None or (names_nothing(asked) and anchor.tier != "text"):
        return view, inquiry, prefer
    stream = view.stream_named(anchor.source)
    edge = anchor.end if is_after and anchor.origin in ("speech", "subtitle") else anchor.time
    if not (0 < edge < stream.end_time or is_after == (edge == 0)):
        return view, inquiry, prefer
    after, before = view.windows[stream.id]
    after, before = (edge, before) if is_after else (after, edge)
    query = replace(inquiry.query, text=asked, after=after, before=before, sources=(anchor.source,))
    inquiry = inquiry._replace(query=query)
    side = shortlist_for(View.of(view.store, query), inquiry, [(stream.id, edge)])
    return side, inquiry, "first" if is_after else "last"


def shortlist_for(view: View, inquiry: Inquiry, also: Sequence[Instant] = ()) -> View:
    if not view.is_large:
        return view
    way, route_texts = route(inquiry.text, inquiry.options)
    relative = RELATIVE.match(inquiry.text.lower())
    texts = dict.fromkeys([inquiry.text, *route_texts, *([relative["anchor"]] if relative else [])])
    by_time = _by_time(view, inquiry, way == "whole") if way in BY_TIME else ()
    return shortlist(view, list(texts), None, inquiry.models, _MOMENTS, [*also, *by_time])


def _by_time(view: View, inquiry: Inquiry, is_whole: bool) -> Iterator[Instant]:
    seen = (each for each in view.streams.values() if each.frames_seen)
    if present := newest_of([each for each in seen if view.overlaps(each.id, 0, each.end_time)]):
        after, before = view.windows[present.id]
        yield present.id, max(after, present.first_time)
        yield present.id, min(before, present.end_time)
    for slot in abstract_slots(view, inquiry.settings.abstract) if is_whole else ():
        for stream, start, end in slot.spans:
            yield stream, slot.time if start <= slot.time <= end else (start + end) / 2
