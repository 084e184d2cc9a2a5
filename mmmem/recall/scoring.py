"""A score for each keyframe: its key's similarity to the query, fused with its caption's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.protocols import Encoder, Floats
from mmmem.recall.scope import Scope
from mmmem.recall.sightings import similarity_of_things_in_view
from mmmem.recall.words import content_words, coverage
from mmmem.settings import RecallSettings
from mmmem.values import Query

# Cosines between two pictures spread about this much wider than between a picture and a text.
PICTURE_SPREAD = 3


@dataclass(frozen=True, eq=False)
class Scores:
    fused: Floats
    matches: NDArray[np.bool_]
    """Decided on the raw similarities, before fusion."""
    join_margin: float
    is_sure: NDArray[np.bool_]
    """Too like the text for chance, or with all its words in the caption."""


def score(scope: Scope, query: Query, encoder: Encoder, settings: RecallSettings) -> Scores:
    table = scope.table
    fused, matches = np.zeros(len(table.id), np.float32), scope.inside.copy()
    margin, is_sure = settings.join_margin, np.zeros_like(matches)
    if query.text is not None:
        scope.sought = key = encoder.encode_texts([query.text])[0]
        similarity = np.maximum(
            table.best(table.pooled @ key), similarity_of_things_in_view(scope, key, settings)
        )
        shares = _coverage(scope, query.text)
        fused += similarity + settings.caption_weight * shares
        matches &= (similarity >= settings.min_text_similarity) | (shares > 0.999)
        is_sure = (similarity >= settings.sure_similarity) | (shares > 0.999)
    if query.picture is not None:
        scope.sought = key = encoder.encode_pictures([query.picture])[0][0]
        similarity = table.best(table.pooled @ key)
        matches &= similarity >= settings.min_image_similarity
        if query.text is None:
            fused, margin = similarity, margin * PICTURE_SPREAD
        else:
            fused += similarity / PICTURE_SPREAD
    return Scores(fused, matches, margin, is_sure)


def _coverage(scope: Scope, text: str) -> Floats:
    """Zero throughout a stream until all its events have captions.

    Otherwise the events that earlier questions had captioned would be favoured for good.
    """
    texts, table = scope.captions, scope.table
    captioned = texts.captioned_events()
    is_first = (np.diff(table.event, prepend=-1) != 0) | (np.diff(table.stream, prepend=-1) != 0)
    events = list(zip(table.stream[is_first].tolist(), table.event[is_first].tolist(), strict=True))
    unfinished = {stream for stream, _ in set(events) - captioned}
    holders = {word: texts.events_with_word(word) for word in content_words(text)}
    shares = coverage(holders, len(captioned), scope.store.texts if scope.is_large else None)
    counted = {event: share for event, share in shares.items() if event[0] not in unfinished}
    by_event = np.array([counted.get(event, 0) for event in events], np.float32)
    return np.asarray(by_event[is_first.cumsum() - 1])
