"""Caption retrieval and prompt building for the agents that read only text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmmem.io.times import format_seconds
from mmmem.qa.captioning import caption_view
from mmmem.qa.evidence import QUOTATIONS, Evidence, Inquiry, quoted
from mmmem.retrieval.text import captions_in_view
from mmmem.retrieval.view import view_of
from mmmem.types import Moment, Passage


def all_captions(inquiry: Inquiry) -> list[Passage]:
    """Returns the captions in view, after writing those that are missing."""
    caption_view(inquiry.store, inquiry.query, inquiry.models, inquiry.settings)
    with view_of(inquiry.store, inquiry.query) as view:
        return captions_in_view(view)


def nearest(inquiry: Inquiry, captions: Sequence[Passage], text: str, count: int) -> list[Moment]:
    """The captions that are most like the text in meaning, each with its event's middle frame."""
    if not captions:
        return []
    texts = [text, *(each.text for each in captions)]
    embeddings = inquiry.models.sentence_encoder.encode_texts(texts)
    cosines = embeddings[1:] @ embeddings[0]
    with view_of(inquiry.store, inquiry.query) as view:
        moments = []
        for number in np.argsort(-cosines, kind="stable")[:count]:
            each, score = captions[number], float(cosines[number])
            stream, middle = view.stream_named(each.source).id, (each.start + each.end) / 2
            moment = view.moment_over(stream, each.start, each.end, middle, score)
            moments.append(replace(moment, tier="text"))
        return moments


def line(time: float, text: str) -> str:
    return f"{format_seconds(time)} {quoted(text)}"


def as_document(lines: Iterable[str]) -> str:
    return "\n".join([QUOTATIONS, *lines, "\n"])


def as_evidence(moments: Iterable[Moment]) -> Evidence:
    """Lists the moments' texts as one document, in order of time."""
    ordered = sorted(moments, key=lambda each: (each.source, each.time))
    return Evidence(ordered, document=as_document(line(each.time, each.text) for each in ordered))


def in_pages(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    page: list[str] = []
    for each in lines:
        if page and sum(map(len, page)) + len(each) > characters:
            yield page
            page = []
        page.append(each)
    yield page
