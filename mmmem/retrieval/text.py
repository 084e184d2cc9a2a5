"""Reads the text tier, and scores it by meaning and by exact words."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import BY_HAND, Texts, content_words
from mmmem.types import Floats, Passage

Holder = TypeVar("Holder")


# A passage at its threshold scores as a frame at its own, and a near quotation as a sure frame.
_COSINE_SCALE = 0.25
_SCORE_OF_ALL_WORDS, _MEANING_OF_ALL_WORDS = 0.15, 0.65
_MARGIN_OF_A_NOTE = 0.01


def coverage(
    holders: Mapping[str, Collection[Holder]], count: int, whole: Texts | None = None
) -> dict[Holder, float]:
    """The share of the words in each of `count` texts that has any, rare words counting most.

    If these are an excerpt, the `whole` tells what is rare.
    """
    shares: dict[Holder, float] = defaultdict(float)
    total = 0.0
    for word, found in holders.items():
        all_, its = (whole.count_with(), whole.count_with(word)) if whole else (count, len(found))
        rarity = math.log(1 + (all_ + 1) / (its + 1))
        total += rarity
        for holder in found:
            shares[holder] += rarity
    return {holder: share / total for holder, share in shares.items()}


@dataclass(frozen=True, eq=False)
class ScoredPassage:
    """A passage that was held against a text."""

    passage: Passage
    embedding: Floats
    relevance: float
    """Its cosine in meaning, raised by the share of the text's words that it has."""
    has_all_words: bool
    score: float


def rows_in_view(view: View, stream: int | None = None) -> NDArray[np.intp]:
    """Of all streams, or of this one."""
    table = view.texts.passages()
    edges = (
        (0, len(table.stream))
        if stream is None
        else table.stream.searchsorted([stream, stream + 1])
    )
    rows = slice(*edges)
    pairs = zip(table.stream[rows].tolist(), table.passages[rows], strict=True)
    held = [view.holds(its, each.start, each.end) for its, each in pairs]
    return np.flatnonzero(held) + int(edges[0])


def passages_in_view(view: View) -> list[Passage]:
    passages = view.texts.passages().passages
    return [passages[row] for row in rows_in_view(view)]


def best_passages(
    view: View, text: str, models: Models, settings: RecallSettings, count: int
) -> list[ScoredPassage]:
    """Best first. The sentence encoder is loaded only if there are any."""
    store, rows = view.store, rows_in_view(view)
    if not rows.size:
        return []
    table = view.texts.passages()
    embedding = models.sentences(store.meta.sentence_model()).encode_texts([text])[0]
    meaning = (table.embeddings @ embedding)[rows] if table.embeddings.size else np.zeros(len(rows))
    # "To be or not to be" has no word that counts alone.
    words = content_words(text) or [text]
    holders = {word: view.texts.with_words(word) for word in words}
    shares = coverage(holders, len(table.passages), store.texts if view.is_large else None)
    share = np.array([shares.get(table.passages[row].id or 0, 0) for row in rows])
    has_all = share > 0.999
    relevance = np.maximum(meaning, _MEANING_OF_ALL_WORDS * has_all) + _SCORE_OF_ALL_WORDS * share
    scores = (
        settings.sure_similarity
        + _COSINE_SCALE * (relevance - settings.min_meaning)
        + _MARGIN_OF_A_NOTE * np.array([table.passages[row].origin in BY_HAND for row in rows])
    )
    # Of passages with all the words, the nearest in meaning goes first.
    order = np.lexsort((-meaning, -scores.round(6)))[:count]
    return [
        ScoredPassage(
            table.passages[rows[n]],
            table.embeddings[rows[n]],
            float(relevance[n]),
            bool(has_all[n]),
            float(scores[n]),
        )
        for n in order
    ]


def captions_in_view(view: View) -> list[Passage]:
    """With the corrections that stand in for some, in order."""
    passages = view.texts.passages().passages
    corrections = defaultdict(list)
    for each in passages:
        if each.origin == "correction":
            corrections[each.source].append(each)
    found = []
    for stream in view.streams.values():
        own = [caption for _, caption in view.store.texts.captions(stream.id)]
        own += _latest(corrections[stream.name])
        found += [(stream.id, each) for each in own if view.holds(stream.id, each.start, each.end)]
    return [each for _, each in sorted(found, key=lambda pair: view.order(pair[0], pair[1].start))]


def _latest(corrections: Sequence[Passage]) -> list[Passage]:
    """Of one stream's, those that no later one covers."""
    return [
        old
        for old in corrections
        if not any(
            (new.id or 0) > (old.id or 0) and new.start <= old.start <= old.end <= new.end
            for new in corrections
        )
    ]


def texts_in_view(view: View) -> list[Passage]:
    """Captions and passages, in order of time."""
    texts = dict.fromkeys([*captions_in_view(view), *passages_in_view(view)])
    return sorted(texts, key=lambda t: view.order(view.stream_named(t.source).id, t.start))
