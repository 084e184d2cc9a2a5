"""Narrows the view to what a question needs: one side of an anchor, or a shortlist."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import RELATIVE, names_nothing, route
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
_BY_TIME = "present", "opening", "whole"


def anchored(view: View, inquiry: Inquiry) -> tuple[View, Inquiry, Prefer]:
    """The side of the anchor that is asked about, and the end of it to prefer among equals."""
    text = inquiry.text.lower()
    if (relative := RELATIVE.match(text)) and not names_nothing(relative["anchor"]):
        found = find_moments(
            view, Query(relative["anchor"]), inquiry.models, inquiry.settings.recall, 1
        )
        # What merely comes next to a scene is a route of its own.
        if found and not (names_nothing(relative["asked"]) and found[0].tier != "text"):
            anchor, is_after = found[0], relative["way"] == "after"
            after, before = view.windows[view.stream_named(anchor.source).id]
            edge = (
                anchor.end if is_after and anchor.origin in ("speech", "subtitle") else anchor.time
            )
            after, before = (edge, before) if is_after else (after, edge)
            query = replace(
                inquiry.query,
                text=relative["asked"],
                after=after,
                before=before,
                sources=(anchor.source,),
            )
            if 0 < edge < view.stream_named(anchor.source).end_time or is_after == (edge == 0):
                narrowed = inquiry._replace(query=query)
                side = View.of(view.store, query)
                side = shortlist_for(side, narrowed, [(view.stream_named(anchor.source).id, edge)])
                return side, narrowed, "first" if is_after else "last"
    return (
        view,
        inquiry,
        "first" if _FIRST.search(text) else "last" if _LAST.search(text) else None,
    )


def shortlist_for(view: View, inquiry: Inquiry, also: Sequence[Instant] = ()) -> View:
    if not view.is_large:
        return view
    way, sought = route(inquiry.text, inquiry.options)
    relative = RELATIVE.match(inquiry.text.lower())
    texts = dict.fromkeys([inquiry.text, *sought, *([relative["anchor"]] if relative else [])])
    by_time = _by_time(view, inquiry, way == "whole") if way in _BY_TIME else ()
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
