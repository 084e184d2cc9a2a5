"""Reads the captions of evenly spaced frames, and then of retrieved ones, as in VideoAgent."""

from dataclasses import replace
from itertools import islice

import numpy as np

from mmmem.qa.agents.documents import as_evidence
from mmmem.qa.captioning import with_captions
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.retrieval.frames import score
from mmmem.retrieval.peaks import hits
from mmmem.retrieval.view import view_of
from mmmem.types import Query

_FIRST_FRAMES = 5


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    with view_of(inquiry.store, inquiry.query) as view:
        if not (inside := np.flatnonzero(view.inside)).size:
            return None
        if known is None:
            elapsed = (view.table.end - view.table.start)[inside].cumsum()
            evenly = np.searchsorted(elapsed, np.linspace(0, elapsed[-1], _FIRST_FRAMES))
            selected = {row: view.moment(row, 0) for row in inside[evenly].tolist()}
        else:
            scores = score(view, Query(wanted), inquiry.models, inquiry.settings.recall)
            seen = {each.keyframe for each in known.moments}
            fresh = (hit for hit in hits(view, scores, True) if view.table.id[hit.best] not in seen)
            best = islice(fresh, inquiry.settings.agent.frames)
            selected = {hit.best: view.moment(hit.best, hit.score, box=hit.box) for hit in best}
        captioned = with_captions(view, inquiry, list(selected.values()))
    if not selected:
        return None
    added = [replace(each, tier="text") for each in captioned()]
    return as_evidence([*(known.moments if known else ()), *added])
