"""Joins the pieces of subtitles and transcripts into sentences, which retrieve better."""

import re
from collections.abc import Iterable
from dataclasses import replace

from mmmem.types import Passage

_SENTENCE_END = re.compile(r"""[.!?\u2026\u3002\uff01\uff1f\])\u266a]["'\u201d\u00bb]?$""")
_PAUSE_SECONDS, _LONGEST_SECONDS = 1.5, 12.0


def as_sentences(pieces: Iterable[Passage]) -> list[Passage]:
    sentences: list[Passage] = []
    for piece in pieces:
        if sentences and _continues(last := sentences[-1], piece):
            text = f"{last.text} {piece.text}"
            sentences[-1] = replace(last, end=max(last.end, piece.end), text=text)
        else:
            sentences.append(piece)
    return sentences


def _continues(last: Passage, piece: Passage) -> bool:
    is_near = piece.start - last.end < _PAUSE_SECONDS and piece.end - last.start <= _LONGEST_SECONDS
    starts_anew = piece.text[0].isupper() and not last.text.endswith(",")
    return is_near and not (starts_anew or _SENTENCE_END.search(last.text))
