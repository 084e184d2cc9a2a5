"""Questions that place what they ask: first, last, or before or after something. English only."""

import re
from dataclasses import replace
from typing import Literal

from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import RELATIVE, names_nothing
from mmmem.qa.shortlisting import shortlist_for
from mmmem.recall.scope import Scope
from mmmem.recall.search import find_moments
from mmmem.values import Query

Prefer = Literal["first", "last"] | None

_FIRST = re.compile(
    r"\b(?:first|earliest|originally|initially|used to|previously|earlier)\b|\bbefore\W*$"
)
_LAST = re.compile(r"\b(?:last|latest|newest|most recent(?:ly)?)\b|^where(?:'s| is| are)\b")


def anchored(scope: Scope, inquiry: Inquiry) -> tuple[Scope, Inquiry, Prefer]:
    """The side of the anchor that is asked about, and the end of it to prefer among equals."""
    text = inquiry.text.lower()
    if (relative := RELATIVE.match(text)) and not names_nothing(relative["anchor"]):
        found = find_moments(
            scope, Query(relative["anchor"]), inquiry.models, inquiry.settings.recall, 1
        )
        # What merely comes next to a scene is a route of its own.
        if found and not (names_nothing(relative["asked"]) and found[0].tier != "text"):
            anchor, is_after = found[0], relative["way"] == "after"
            after, before = scope.windows[scope.stream_named(anchor.source).id]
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
            if 0 < edge < scope.stream_named(anchor.source).end_time or is_after == (edge == 0):
                narrowed = inquiry._replace(query=query)
                side = Scope(scope.store, query)
                shortlist_for(side, narrowed, [(scope.stream_named(anchor.source).id, edge)])
                return side, narrowed, "first" if is_after else "last"
    return (
        scope,
        inquiry,
        "first" if _FIRST.search(text) else "last" if _LAST.search(text) else None,
    )
