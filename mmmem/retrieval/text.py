"""Reads the text tier, and scores it by meaning and by exact words."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.calibration import SURE
from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import BY_HAND, Texts, content_words
from mmmem.types import Floats, Passage

TextId = TypeVar("TextId")

# A passage's significance is SURE + _SIGNIFICANCE_OF_MEANING * (relevance - min_meaning).
_SIGNIFICANCE_OF_MEANING = 9
_SCORE_OF_ALL_WORDS, _MEANING_OF_ALL_WORDS = 0.15, 0.65
_NOTE_BONUS = 0.35


def coverage(
    with_word: Mapping[str, Collection[TextId]], count: int, whole: Texts | None = None
) -> dict[TextId, float]:
    """The share of the query's words that each text contains, weighted by their rarity (IDF).

    `with_word` has the texts that contain each word, out of `count` texts. If those are an excerpt,
    the rarity is taken from the `whole` tier.
    """
    shares: dict[TextId, float] = defaultdict(float)
    total = 0.0
    for word, found in with_word.items():
        size, uses = (whole.count_with(), whole.count_with(word)) if whole else (count, len(found))
        rarity = math.log(1 + (size + 1) / (uses + 1))
        total += rarity
        for text_id in found:
            shares[text_id] += rarity
    return {text_id: share / total for text_id, share in shares.items()}


@dataclass(frozen=True, eq=False)
class ScoredPassage:
    passage: Passage
    embedding: Floats
    relevance: float
    """The cosine of the sentence embeddings, raised by the share of the query's words in it."""
    has_all_words: bool
    significance: float
    """On the scale of the keyframes' significance."""


def rows_in_view(view: View, stream: int | None = None) -> NDArray[np.intp]:
    """The rows of the passage table that pass the filters, for all streams or for one."""
    table = view.texts.passages()
    first, last = 0, len(table.stream)
    if stream is not None:
        first, last = table.stream.searchsorted([stream, stream + 1]).tolist()
    pairs = zip(table.stream[first:last].tolist(), table.passages[first:last], strict=True)
    return np.flatnonzero([view.holds(id_, each.start, each.end) for id_, each in pairs]) + first


def passages_in_view(view: View, stream: int | None = None) -> list[Passage]:
    passages = view.texts.passages().passages
    return [passages[row] for row in rows_in_view(view, stream)]


def best_passages(
    view: View, text: str, models: Models, settings: RecallSettings, count: int
) -> list[ScoredPassage]:
    """Returns the best first. The sentence encoder is loaded only if the view has passages."""
    store, rows = view.store, rows_in_view(view)
    if not rows.size:
        return []
    table = view.texts.passages()
    embedding = models.sentences(store.meta.sentence_model()).encode_texts([text])[0]
    meaning = (table.embeddings @ embedding)[rows] if table.embeddings.size else np.zeros(len(rows))
    # "To be or not to be" has only stop words, so it is matched as a phrase.
    words = content_words(text) or [text]
    with_word = {word: view.texts.with_words(word) for word in words}
    shares = coverage(with_word, len(table.passages), store.texts if view.is_large else None)
    passages = [table.passages[row] for row in rows]
    share = np.array([shares.get(each.id or 0, 0) for each in passages])
    has_all = share > 0.999
    relevance = np.maximum(meaning, _MEANING_OF_ALL_WORDS * has_all) + _SCORE_OF_ALL_WORDS * share
    scores = (
        SURE
        + _SIGNIFICANCE_OF_MEANING * (relevance - settings.min_meaning)
        + _NOTE_BONUS * np.array([each.origin in BY_HAND for each in passages])
    )
    # Of passages with all the words, the nearest in meaning goes first.
    order = np.lexsort((-meaning, -scores.round(6)))[:count]
    embeddings = table.embeddings[rows[order]]
    return [
        ScoredPassage(passages[n], own, float(relevance[n]), bool(has_all[n]), float(scores[n]))
        for n, own in zip(order, embeddings, strict=True)
    ]


def captions_in_view(view: View) -> list[Passage]:
    """The captions in order of time, with corrections in place of those that they replace."""
    corrections = defaultdict(list)
    for each in view.texts.passages().passages:
        if each.origin == "correction":
            corrections[each.source].append(each)
    found = []
    for stream in view.streams.values():
        own = [caption for _, caption in view.store.texts.captions(stream.id)]
        own += _latest(corrections[stream.name])
        found += [(stream.id, each) for each in own if view.holds(stream.id, each.start, each.end)]
    return [each for _, each in sorted(found, key=lambda pair: view.order(pair[0], pair[1].start))]


def _latest(corrections: Sequence[Passage]) -> list[Passage]:
    """Those of one stream's corrections that no later one covers."""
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
