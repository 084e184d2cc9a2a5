"""The captions of a few even frames, and then of those that a search finds, as in VideoAgent."""

from dataclasses import replace
from itertools import islice

import numpy as np

from mmmem.qa.agents.reading import as_document, line
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.finding import with_captions
from mmmem.recall.hits import hits
from mmmem.recall.scope import scope_of
from mmmem.recall.scoring import score
from mmmem.values import Query

_FIRST_FRAMES = 5


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    with scope_of(inquiry.store, inquiry.query) as scope:
        if not (inside := np.flatnonzero(scope.inside)).size:
            return None
        if known is None:
            elapsed = (scope.table.end - scope.table.start)[inside].cumsum()
            evenly = np.searchsorted(elapsed, np.linspace(0, elapsed[-1], _FIRST_FRAMES))
            picks = dict.fromkeys(inside[evenly].tolist(), 0.0)
        else:
            scores = score(scope, Query(wanted), inquiry.models.encoder, inquiry.settings.recall)
            seen = {each.keyframe for each in known.moments}
            fresh = (
                hit for hit in hits(scope, scores, True) if scope.table.id[hit.best] not in seen
            )
            picks = {hit.best: hit.score for hit in islice(fresh, inquiry.settings.agent.frames)}
        frames = [(scope.event_of(row), scope.moment(row, picks[row])) for row in picks]
    if not frames:
        return None
    news = [replace(each, tier="text") for each in with_captions(inquiry, frames)]
    moments = sorted([*(known.moments if known else ()), *news], key=lambda m: (m.source, m.time))
    return Evidence(moments, document=as_document(line(each.time, each.text) for each in moments))
