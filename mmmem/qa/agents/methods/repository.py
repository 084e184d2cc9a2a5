"""Reads fused captions with all their times, at two scales, as in LangRepo.

The chapters come first. If the entries do not fit, those least like the question are dropped.
"""

import numpy as np

from mmmem.io.times import format_seconds
from mmmem.qa.agents.documents import all_captions, as_document, in_pages, line, nearest
from mmmem.qa.chapters import chapters_of, fuse
from mmmem.qa.evidence import Evidence, Inquiry, quoted
from mmmem.retrieval.view import view_of

_CHAPTERS, _TIMES_OF_AN_ENTRY = 4, 8


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    if known or not (captions := all_captions(inquiry)):
        return None
    settings, encoder = inquiry.settings.agent, inquiry.models.sentence_encoder
    with view_of(inquiry.store, inquiry.query) as view:
        chapters = chapters_of(view, inquiry.models, _CHAPTERS)[-4 * _CHAPTERS :]
    entries = fuse(captions, encoder)
    lines = [
        ", ".join(format_seconds(start) for start, _ in each.spans[-_TIMES_OF_AN_ENTRY:])
        + f" {quoted(each.text)}"
        for each in entries
    ]
    embeddings = encoder.encode_texts([wanted, *(each.text for each in entries)])
    ranking = np.argsort(-embeddings[1:] @ embeddings[0], kind="stable")
    fitting = set(next(in_pages((lines[number] for number in ranking), settings.characters)))
    parts = ["In outline:", *(line(each.start, each.title) for each in chapters), "In detail:"]
    document = as_document([*parts, *filter(fitting.__contains__, lines)])
    return Evidence(nearest(inquiry, captions, wanted, settings.frames), document=document)
