"""Answers from a question-aware summary of all captions, as in LLoVi.

Captions that do not fit one prompt are summarised page by page, and then the summaries are.
"""

from mmmem.qa.agents.documents import all_captions, as_document, in_pages, line, nearest
from mmmem.qa.evidence import Evidence, Inquiry, quoted

_TOKENS = 64


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    if known or not (captions := all_captions(inquiry)):
        return None
    settings, model = inquiry.settings.agent, inquiry.models.video_llm
    request = f"Summarise what these descriptions tell about this question: {inquiry.question}"
    lines = [line(each.start, each.text) for each in captions]
    while True:
        pages = map(as_document, in_pages(lines, settings.characters))
        summaries = [quoted(model.generate([page, request], _TOKENS)) for page in pages]
        if len(summaries) in (1, len(lines)):
            cited = nearest(inquiry, captions, wanted, settings.frames)
            return Evidence(cited, document=as_document(summaries))
        lines = summaries
