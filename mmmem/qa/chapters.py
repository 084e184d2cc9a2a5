"""Groups captions and passages into titled chapters.

A stream is cut at every event and passage, and the pieces are consolidated like slots. Every
sentence is taken from the memory, since a small model that rewrites them hallucinates.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten

import numpy as np
import torch

from mmmem.backends.models import Models
from mmmem.backends.protocols import SentenceEncoder
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot, Span
from mmmem.retrieval.names import Taught, occurrences_of
from mmmem.retrieval.text import captions_in_view, passages_in_view, rows_in_view
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream
from mmmem.store.tiers.texts import BY_HAND
from mmmem.types import Chapter, Entry, Moment, Passage, TimeRange

_MAX_PIECES, _MAX_CHAPTERS, _MIN_SECONDS = 600, 20, 3
_MIN_TITLE_WORDS = 2
_SENTENCES_OF_A_CHAPTER, _SECONDS_OF_A_TOPIC = 5, 8
_SAME_CAPTION_COSINE = 0.8
_QUOTED, _TITLE_CHARACTERS = 3, 100


def _chapter_ranges(view: View, stream: Stream, count: int | None) -> list[TimeRange]:
    table, words = view.table, view.texts.passages()
    rows, said = view.rows_of(stream.id), rows_in_view(view, stream.id)
    passages = [words.passages[n] for n in said]
    starts, ends = np.array([[each.start, each.end] for each in passages]).reshape(-1, 2).T
    after, before = view.windows[stream.id]
    first, last = max(after, stream.first_time), min(before, stream.end_time)
    if not rows.size and not said.size:
        return [(first, last)] * bool(view.store.sounds.between(stream.id, first, last))
    events = table.start[rows[np.diff(table.event[rows], prepend=-1) != 0]]
    edges = _edges([*events, *starts], first, last)
    pieces = []
    for start, end in zip(edges, [*edges[1:], last], strict=True):
        seen = (np.minimum(table.end[rows], end) - np.maximum(table.start[rows], start)).clip(0)
        away = np.maximum(starts - (start + end) / 2, (start + end) / 2 - ends).clip(0)
        heard = np.exp(-away / _SECONDS_OF_A_TOPIC)
        visual = seen[seen > 0] @ table.embeddings(rows[seen > 0]) / max(seen.sum(), 1e-6)
        verbal = heard @ words.embeddings[said] / max(heard.sum(), 1)
        embedding = torch.tensor(np.concatenate([visual, verbal, [1e-3]])).float()
        pieces.append(Slot(embedding, end - start, (Span(0, start, end),), start))
    if count is None:
        slides = sum(each.origin == "screen" for each in passages)
        parts = max(len(events), slides, math.ceil((len(said) - slides) / _SENTENCES_OF_A_CHAPTER))
        by_length = np.clip(math.sqrt(max(0, last - first)) / 2.5, 1, _MAX_CHAPTERS)
        count = min(parts, round(by_length))
    chapters = NamedPolicy("neighbour_merge")(pieces, count)
    return [(round(each.spans[0].start, 3), round(each.spans[-1].end, 3)) for each in chapters]


def _edges(times: list[float], first: float, last: float) -> list[float]:
    edges, shortest = [float(first)], max(_MIN_SECONDS, (last - first) / _MAX_PIECES)
    for time in sorted(times):
        if edges[-1] + shortest <= time <= last - shortest:
            edges.append(float(time))
    return edges


def fuse(captions: Sequence[Passage], encoder: SentenceEncoder) -> list[Entry]:
    """Each caption joins the group whose first caption is most similar. Corrections stay apart."""
    if not captions:
        return []
    embeddings = encoder.encode_texts([each.text for each in captions])
    groups: dict[int, list[int]] = {}
    for number, caption in enumerate(captions):
        firsts = [n for n in groups if captions[n].origin == caption.origin == "caption"]
        cosines = embeddings[firsts] @ embeddings[number]
        joins = bool(firsts) and cosines.max() >= _SAME_CAPTION_COSINE
        groups.setdefault(firsts[cosines.argmax()] if joins else number, []).append(number)
    return [
        Entry(
            captions[group[int(np.argmax(embeddings[group] @ embeddings[group].sum(axis=0)))]].text,
            _joined([(captions[number].start, captions[number].end) for number in group]),
        )
        for group in groups.values()
    ]


def _joined(ranges: list[TimeRange]) -> list[TimeRange]:
    joined: list[TimeRange] = []
    for start, end in ranges:
        if joined and start <= joined[-1][1] + 0.001:
            start = joined.pop()[0]
        joined.append((round(start, 3), round(end, 3)))
    return joined


def chapters_of(view: View, models: Models, count: int | None = None) -> list[Chapter]:
    """Returns up to `count` chapters for each stream."""
    captions, chapters = defaultdict(list), list[Chapter]()
    for caption in captions_in_view(view):
        captions[caption.source].append(caption)
    names = (Taught(view.store, each) for each in view.store.names.all() if each.kind == "sound")
    sounds = [moment for each in names for moment in occurrences_of(view, each)]
    for stream in sorted(view.streams.values(), key=lambda each: view.order(each.id, 0)):
        for start, end in _chapter_ranges(view, stream, count):
            own = [each for each in captions[stream.name] if _belongs(each, stream, start, end)]
            cut = [replace(c, start=max(c.start, start), end=min(c.end, end)) for c in own]
            seen = fuse(cut, models.sentence_encoder) if cut else []
            said, title = _words(view, stream, start, end)
            main = max(seen, key=seconds_of, default=None)
            image = _image(view, stream, start, end, main)
            worded = (each.text for each in said if each.origin != "screen" or _is_a_title(each))
            title = title or (main.text if main else next(worded, ""))
            title = shorten(title.rstrip("."), _TITLE_CHARACTERS, placeholder="...")
            title = title or f"Chapter {len(chapters) + 1}"
            heard = _heard(
                [m for m in sounds if m.source == stream.name and start <= m.start < end]
            )
            chapters.append(Chapter(stream.name, start, end, title, seen, said, image, heard))
    return chapters


def _heard(moments: Sequence[Moment]) -> list[Entry]:
    spans = defaultdict(list)
    for each in sorted(moments, key=lambda each: each.start):
        spans[each.text].append((each.start, each.end))
    return [Entry(*each) for each in spans.items()]


def _belongs(passage: Passage, stream: Stream, start: float, end: float) -> bool:
    overlap = min(passage.end, end) - max(passage.start, start)
    is_during = overlap > 0.5 or start <= passage.start < end
    return passage.source == stream.name and (is_during or passage.start == end == stream.end_time)


def _words(view: View, stream: Stream, start: float, end: float) -> tuple[list[Passage], str]:
    """The passages to quote, and a title if slides or speech fill most of the chapter."""
    table = view.texts.passages()
    passages = table.passages
    rows = [n for n in rows_in_view(view, stream.id) if _belongs(passages[n], stream, start, end)]
    notes = [passages[n] for n in rows if passages[n].origin == "note"]
    rows = [n for n in rows if passages[n].origin not in BY_HAND]
    seconds = {n: min(passages[n].end, end) - max(passages[n].start, start) for n in rows}
    weights = np.array([len(passages[n].text) for n in rows], np.float32).clip(max=80)
    scores = table.embeddings[rows] @ (weights @ table.embeddings[rows]) * weights**0.25
    typical = [passages[rows[n]] for n in np.argsort(-scores, kind="stable")]
    quoted = sorted([*typical[:_QUOTED], *notes], key=lambda each: each.start)
    slides = [n for n in rows if passages[n].origin == "screen" and "\n" in passages[n].text]
    slides = [n for n in slides if passages[n].start >= start - 0.5 and _is_a_title(passages[n])]
    if max((seconds[n] for n in slides), default=0) > (end - start) / 3:
        return quoted, passages[max(slides, key=seconds.__getitem__)].text.splitlines()[0]
    spoken = [each for each in typical if each.origin != "screen"]
    is_a_talk = sum(each.end - each.start for each in spoken) > (end - start) / 2
    return quoted, spoken[0].text if is_a_talk else ""


def _is_a_title(passage: Passage) -> bool:
    """A logo or a label that the camera passes is a scrap of a word or two, and soon gone."""
    words = re.findall(r"[^\W\d_]{2,}", passage.text.splitlines()[0])
    return len(words) >= _MIN_TITLE_WORDS and passage.end - passage.start >= 2 * _MIN_SECONDS


def seconds_of(entry: Entry) -> float:
    return sum(end - start for start, end in entry.spans)


def _image(
    view: View, stream: Stream, start: float, end: float, main: Entry | None
) -> Moment | None:
    """A slide that fills most of the chapter, or else a typical keyframe of its main caption."""
    table = view.table
    for each in passages_in_view(view, stream.id):
        is_slide = each.origin == "screen" and start - 0.5 <= each.start < end
        if is_slide and each.end - each.start > (end - start) / 2 and view.store.texts.jpeg(each):
            return view.passage_moment(each, 0)
    first, last = max(main.spans, key=lambda span: span[1] - span[0]) if main else (start, end)
    rows = view.rows_of(stream.id)
    starts, ends = table.start[rows], table.end[rows]
    if not (rows := rows[(starts < last) & (ends > first) | (starts == first)]).size:
        return None
    embeddings, seconds = table.embeddings(rows), table.end[rows] - table.start[rows]
    return view.moment(int(rows[np.argmax(embeddings @ (seconds @ embeddings))]), 0)
