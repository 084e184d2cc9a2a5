"""Scores for the text tier, by meaning and by exact words, on the scale of the visual keys."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.models import Models
from mmmem.backends.protocols import Floats
from mmmem.recall.scope import Scope
from mmmem.recall.words import content_words, coverage
from mmmem.settings import RecallSettings
from mmmem.store.passages import BY_HAND
from mmmem.values import Passage

# A passage at its threshold scores as a frame at its own, and a near quotation as a sure frame.
_COSINE_SCALE = 0.25
_WORTH_OF_ALL_WORDS, _MEANING_OF_ALL_WORDS = 0.15, 0.65
_LEAD_OF_A_NOTE = 0.01


@dataclass(frozen=True, eq=False)
class Heard:
    """A passage that was held against a text."""

    passage: Passage
    key: Floats
    strength: float
    """Its cosine in meaning, raised by the share of the text's words that it has."""
    has_all_words: bool
    score: float


def rows_in_scope(scope: Scope, stream: int | None = None) -> NDArray[np.intp]:
    """Of all streams, or of this one."""
    table = scope.passages.table()
    edges = (
        (0, len(table.stream))
        if stream is None
        else table.stream.searchsorted([stream, stream + 1])
    )
    rows = slice(*edges)
    pairs = zip(table.stream[rows].tolist(), table.passages[rows], strict=True)
    held = [scope.holds(its, each.start, each.end) for its, each in pairs]
    return np.flatnonzero(held) + int(edges[0])


def passages_in_scope(scope: Scope) -> list[Passage]:
    passages = scope.passages.table().passages
    return [passages[row] for row in rows_in_scope(scope)]


def best_passages(
    scope: Scope, text: str, models: Models, rules: RecallSettings, count: int
) -> list[Heard]:
    """Best first. The sentence encoder is loaded only if there are any."""
    store, rows = scope.store, rows_in_scope(scope)
    if not rows.size:
        return []
    table = scope.passages.table()
    key = models.sentences(store.meta.sentence_model()).encode_texts([text])[0]
    meaning = (table.keys @ key)[rows] if table.keys.size else np.zeros(len(rows))
    # "To be or not to be" has no word that counts alone.
    words = content_words(text) or [text]
    holders = {word: scope.passages.with_words(word) for word in words}
    shares = coverage(holders, len(table.passages), store.texts if scope.is_large else None)
    share = np.array([shares.get(table.passages[row].id or 0, 0) for row in rows])
    has_all = share > 0.999
    strength = np.maximum(meaning, _MEANING_OF_ALL_WORDS * has_all) + _WORTH_OF_ALL_WORDS * share
    scores = (
        rules.sure_similarity
        + _COSINE_SCALE * (strength - rules.min_meaning)
        + _LEAD_OF_A_NOTE * np.array([table.passages[row].origin in BY_HAND for row in rows])
    )
    # Of passages with all the words, the nearest in meaning goes first.
    order = np.lexsort((-meaning, -scores.round(6)))[:count]
    return [
        Heard(
            table.passages[rows[n]],
            table.keys[rows[n]],
            float(strength[n]),
            bool(has_all[n]),
            float(scores[n]),
        )
        for n in order
    ]
