"""What the agents that read only text share: the captions, and their place in a prompt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmmem.io.times import format_seconds
from mmmem.qa.evidence import QUOTATIONS, Inquiry, quoted
from mmmem.qa.gathering import caption_view
from mmmem.retrieval.text import captions_in_view
from mmmem.retrieval.view import view_of
from mmmem.types import Moment, Passage


def all_captions(inquiry: Inquiry) -> list[Passage]:
    """Those that are missing are written first."""
    caption_view(inquiry.store, inquiry.query, inquiry.models, inquiry.settings)
    with view_of(inquiry.store, inquiry.query) as view:
        return captions_in_view(view)


def nearest(inquiry: Inquiry, captions: Sequence[Passage], text: str, count: int) -> list[Moment]:
    """The captions that are most like the text in meaning, each with its event's middle frame."""
    if not captions:
        return []
    embeddings = inquiry.models.sentence_encoder.encode_texts(
        [text, *(each.text for each in captions)]
    )
    cosines = embeddings[1:] @ embeddings[0]
    with view_of(inquiry.store, inquiry.query) as view:
        moments = []
        for number in np.argsort(-cosines, kind="stable")[:count]:
            each, score = captions[number], float(cosines[number])
            stream, middle = view.stream_named(each.source).id, (each.start + each.end) / 2
            moments.append(
                replace(view.moment_over(stream, each.start, each.end, middle, score), tier="text")
            )
        return moments


def line(time: float, text: str) -> str:
    return f"{format_seconds(time)} {quoted(text)}"


def as_document(lines: Iterable[str]) -> str:
    return "\n".join([QUOTATIONS, *lines, "\n"])


def in_pages(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    page: list[str] = []
    for each in lines:
        if page and sum(map(len, page)) + len(each) > characters:
            yield page
            page = []
        page.append(each)
    yield page
