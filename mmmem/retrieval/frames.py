"""Scores keyframes against a query, rejects chance matches, and joins neighbours into hits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.backends.protocols import Encoder
from mmmem.backends.search_prompts import NEGATIVE_PROMPTS, is_negative_prompt
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.text import coverage
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import content_words
from mmmem.types import Box, Floats, Moment, Query, unit_length

# Image-image cosines spread about this many times wider than image-text cosines.
IMAGE_SPREAD = 3
# Without stored depth, occlusion is unknown, so only frames taken near a thing's crop show it.
_METRES_FROM_THE_CROP, _SECONDS_FROM_THE_CROP, _COSINE_TO_THE_AXIS = 1.0, 10, 0.8
_TIE_MARGIN = 0.015


@dataclass(frozen=True, eq=False)
class Scores:
    fused: Floats
    matches: NDArray[np.bool_]
    """Whether each keyframe passes the thresholds on the raw similarities, before fusion."""
    join_margin: float
    is_sure: NDArray[np.bool_]
    """Whether each is too similar to the text for chance, or has all its words in its caption."""
    query_embedding: Floats | None


def score(view: View, query: Query, encoder: Encoder, settings: RecallSettings) -> Scores:
    table = view.table
    fused, matches = np.zeros(len(table.id), np.float32), view.inside.copy()
    margin, is_sure, embedding = settings.join_margin, np.zeros_like(matches), None
    if query.text is not None:
        embedding = encoder.encode_texts([query.text])[0]
        of_frames = table.best(table.pooled @ embedding)
        similarity = np.maximum(of_frames, _similarity_of_things(view, embedding, settings))
        shares = _caption_coverage(view, query.text)
        fused += similarity + settings.caption_weight * shares
        matches &= (similarity >= settings.min_text_similarity) | (shares > 0.999)
        is_sure = (similarity >= settings.sure_similarity) | (shares > 0.999)
    if query.picture is not None:
        embedding = encoder.encode_pictures([query.picture])[0][0]
        similarity = table.best(table.pooled @ embedding)
        matches &= similarity >= settings.min_image_similarity
        if query.text is None:
            fused, margin = similarity, margin * IMAGE_SPREAD
        else:
            fused += similarity / IMAGE_SPREAD
    return Scores(fused, matches, margin, is_sure, embedding)


def _caption_coverage(view: View, text: str) -> Floats:
    """The share of the text's words in each keyframe's caption.

    It is zero until all of a stream's events have captions. Otherwise the events that were
    captioned for earlier questions would always be favoured.
    """
    texts, table = view.texts, view.table
    captioned = texts.captioned_events()
    is_first = (np.diff(table.event, prepend=-1) != 0) | (np.diff(table.stream, prepend=-1) != 0)
    events = list(zip(table.stream[is_first].tolist(), table.event[is_first].tolist(), strict=True))
    unfinished = {stream for stream, _ in set(events) - captioned}
    with_word = {word: texts.events_with_word(word) for word in content_words(text)}
    shares = coverage(with_word, len(captioned), view.store.texts if view.is_large else None)
    counted = {event: share for event, share in shares.items() if event[0] not in unfinished}
    by_event = np.array([counted.get(event, 0) for event in events], np.float32)
    return np.asarray(by_event[is_first.cumsum() - 1])


def _similarity_of_things(view: View, embedding: Floats, settings: RecallSettings) -> Floats:
    """For each keyframe, the similarity of the best matching thing that it shows, or -1."""
    table = view.table
    best_similarity = np.full(len(table.id), -1, np.float32)
    for world in {stream.world for stream in view.streams.values() if stream.world}:
        for thing in view.store.worlds.things(world):
            similarity = unit_length(thing.embedding) @ embedding
            if similarity < settings.min_thing_similarity:
                continue
            away = np.linalg.norm(table.pose[:, :3] - thing.seen_from.position, axis=1)
            rows = np.flatnonzero(
                (table.stream == thing.stream)
                & (abs(table.time - thing.crop_time) <= _SECONDS_FROM_THE_CROP)
                & (away <= _METRES_FROM_THE_CROP)
                & table.pose.any(axis=1)
            )
            for row in rows:
                axis = scipy.spatial.transform.Rotation.from_quat(table.pose[row, 3:]).apply(
                    [0, 0, 1]
                )
                towards = thing.position - table.pose[row, :3]
                if axis @ towards >= _COSINE_TO_THE_AXIS * np.linalg.norm(towards):
                    best_similarity[row] = max(best_similarity[row], similarity)
    return best_similarity


def is_accepted(
    view: View, text: str, scores: Scores, encoder: Encoder, settings: RecallSettings
) -> bool:
    """Whether the text was seen at all. Among many frames, some resemble any text a little.

    A doubtful match needs a margin over the negative prompts, which a vague image resembles as
    much. A text that is itself a negative prompt, such as "a person", need only tie with the best.
    """
    if not scores.matches.any() or scores.query_embedding is None:
        return False
    if (scores.matches & scores.is_sure).any():
        return True
    table, contrasts = view.table, scores.query_embedding - encoder.encode_texts(NEGATIVE_PROMPTS)
    if table.best(table.pooled @ contrasts.mean(axis=0))[scores.matches].max() >= settings.min_lead:
        return True
    if not is_negative_prompt(text):
        return False
    margins = table.best((table.pooled @ contrasts.T).min(axis=1))
    return bool(margins[scores.matches].max() >= -_TIE_MARGIN)


@dataclass(frozen=True)
class Hit:
    best: int
    rows: range
    score: float
    box: Box | None
    """The box of the best matching crop, if the keyframe has crops."""

    def moment(self, view: View) -> Moment:
        return view.moment(self.best, self.score, self.rows, box=self.box)


def hits(view: View, scores: Scores, always: bool) -> Iterator[Hit]:
    """Yields runs of keyframes that score alike, best first. No two of them share an event."""
    table, free = view.table, view.inside.copy()
    candidates = np.flatnonzero(view.inside if always else scores.matches)
    for best in candidates[np.argsort(-scores.fused[candidates], kind="stable")].tolist():
        if not free[best]:
            continue
        peak = float(scores.fused[best])
        in_stream = table.stream == table.stream[best]
        joins = free & in_stream & (scores.fused >= peak - scores.join_margin)
        if scores.matches[best]:
            joins &= scores.matches
        # A dip inside the hit's own event, as when someone passes the lens, does not split it.
        own = np.flatnonzero(joins & (table.event == table.event[best]))
        first, last = int(own[0]), int(own[-1])
        while first > 0 and joins[first - 1] and view.follows(first):
            first -= 1
        while last + 1 < len(joins) and joins[last + 1] and view.follows(last + 1):
            last += 1
        touched = (table.event >= table.event[first]) & (table.event <= table.event[last])
        free &= ~(in_stream & touched)
        yield Hit(best, range(first, last + 1), peak, view.box(best, scores.query_embedding))
