"""Scores keyframes against a query, and rejects chance matches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from mmmem.backends.calibration import LEAST_DEVIATION, PLAUSIBLE, SURE, Calibration
from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.memory.recognition import MATCH
from mmmem.retrieval.names import Taught, frame_scores, taught_in
from mmmem.retrieval.text import coverage
from mmmem.retrieval.things import Things
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import content_words
from mmmem.types import Floats, Query

# Image-image cosines spread about this many times wider than image-text cosines.
IMAGE_SPREAD = 3
# Without stored depth, occlusion is unknown, so only frames taken near a thing's crop show it.
_METRES_FROM_THE_CROP, _SECONDS_FROM_THE_CROP, _COSINE_TO_THE_AXIS = 1.0, 10, 0.8
_BACKGROUND_SHARE, _SAMPLED_FRAMES = 0.5, 1024
_ABOVE_CHANCE, _SHARE_OF_THE_BEST, _SHARE_OF_THE_NEEDED = 0.3, 0.55, 0.75


class Scale(NamedTuple):
    """Turns a significance into the score of a frame that has it, so that passages rank beside."""

    offset: float
    unit: float

    def __call__(self, significance: float) -> float:
        return self.offset + self.unit * significance


SCALE_WITHOUT_FRAMES = Scale(0.01, 0.03)


@dataclass(frozen=True, eq=False)
class Scores:
    fused: Floats
    """What keyframes are ranked by."""
    significance: Floats
    """Standard deviations by which the text fits each better than background texts do."""
    matches: NDArray[np.bool_]
    join_margin: float
    query_embedding: Floats | None
    scale: Scale = SCALE_WITHOUT_FRAMES


def score(view: View, query: Query, models: Models, settings: RecallSettings) -> Scores:
    table = view.table
    of_text = None if query.text is None else text_scores(view, query.text, models, settings)
    if of_text and (taught := taught_in(view.store, query.text or "")) and not taught.is_a_sound:
        of_rest = text_scores(view, taught.rest, models, settings) if taught.rest else None
        of_text = _of_name(view, taught, of_rest or of_text)
    if query.picture is None:
        assert of_text is not None
        return of_text
    embedding = models.encoder.encode_pictures([query.picture])[0][0]
    similarity = table.best(table.pooled @ embedding)
    matches = view.inside & (similarity >= settings.min_image_similarity)
    if of_text is None:
        margin = settings.join_margin * IMAGE_SPREAD
        return Scores(similarity, np.zeros_like(similarity), matches, margin, embedding)
    fused = np.asarray(of_text.fused + similarity / IMAGE_SPREAD, np.float32)
    matches &= of_text.matches | (of_text.significance >= PLAUSIBLE)
    return replace(of_text, fused=fused, matches=matches, query_embedding=embedding)


def _of_name(view: View, taught: Taught, of_text: Scores) -> Scores:
    """Among the frames that show the name, the rest of the text decides."""
    scores = frame_scores(view, taught)
    significance = SURE * (scores.clip(max=MATCH) if taught.rest else scores) / MATCH
    fused = of_text.scale.offset + of_text.scale.unit * significance
    fused += of_text.fused if taught.rest else 0
    matches = view.inside & (scores >= MATCH)
    return replace(of_text, fused=fused.astype("f4"), significance=significance, matches=matches)


def text_scores(view: View, text: str, models: Models, settings: RecallSettings) -> Scores:
    table, calibration = view.table, models.calibration
    embedding, weights = models.encoder.encode_texts([text])[0], calibration.weights(text)
    null = _null_distribution(view, calibration, weights)
    things = _similarity_of_things(view, text, embedding, models, settings)

    def lead(background: Floats, typical: float) -> Floats:
        of_frames = table.best(table.pooled @ (embedding - background))
        return np.asarray(np.maximum(of_frames, things - typical))

    leads = lead(weights @ calibration.embeddings, null.mean)
    shares = caption_coverage(view, text)
    fused = lead(ranking_background(calibration), _BACKGROUND_SHARE * null.mean)
    fused += settings.caption_weight * shares

    needed = null.peak * null.deviation if settings.min_lead is None else settings.min_lead
    is_plausible, is_enough = view.inside.copy(), leads >= needed
    if (settings.min_text_similarity, settings.sure_similarity) != (None, None):
        cosines = lead(np.zeros_like(embedding), 0)
        if settings.min_text_similarity is not None:
            is_plausible &= cosines >= settings.min_text_similarity
        if settings.sure_similarity is not None:
            is_enough |= cosines >= settings.sure_similarity
    matches = is_plausible & is_enough
    if matches.any():  # the text was seen, so its lesser peaks are worth listing
        best = leads[matches].max()
        lesser = max(_SHARE_OF_THE_BEST * best, _SHARE_OF_THE_NEEDED * needed)
        matches |= is_plausible & (leads >= lesser)
    matches |= view.inside & (shares > 0.999)
    scale = Scale((1 - _BACKGROUND_SHARE) * null.mean, null.deviation)
    return Scores(fused, leads / null.deviation, matches, settings.join_margin, embedding, scale)


def ranking_background(calibration: Calibration) -> Floats:
    """What is taken off a text's embedding for ranking, since a vague frame fits every text."""
    return np.asarray(_BACKGROUND_SHARE * calibration.embeddings.mean(axis=0))


class _Null(NamedTuple):
    """How background texts fit the frames of a view."""

    mean: float
    deviation: float
    peak: float
    """The significance that the best frame needs. Among many, some fit any text by chance."""


def _null_distribution(view: View, calibration: Calibration, weights: Floats) -> _Null:
    if not (rows := np.flatnonzero(view.inside)).size:
        return _Null(0, 1, SURE)
    sample = view.table.embeddings(rows[:: -(-len(rows) // _SAMPLED_FRAMES)])
    cosines = sample @ calibration.embeddings.T
    leads = cosines - (means := cosines @ weights)[:, None]
    deviation = max(float(np.sqrt(leads**2 @ weights).mean()), LEAST_DEVIATION)
    peaks = leads.max(axis=0) / deviation
    typical = peaks @ weights
    peak = typical + _ABOVE_CHANCE * np.sqrt((peaks - typical) ** 2 @ weights)
    # A shortlist holds the best of far more frames than it shows.
    peak = SURE if view.is_large else np.clip(peak, PLAUSIBLE, SURE)
    return _Null(float(means.mean()), deviation, float(peak))


def caption_coverage(view: View, text: str) -> Floats:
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


def _similarity_of_things(
    view: View, text: str, embedding: Floats, models: Models, settings: RecallSettings
) -> Floats:
    """For each keyframe, the similarity of the best matching thing that it shows, or -1."""
    table = view.table
    best_similarity = np.full(len(table.id), -1, np.float32)
    if not (things := Things.of(view, models, settings)).all:
        return best_similarity
    for number in np.flatnonzero(things.odds(text) >= 0).tolist():
        thing, similarity = things.all[number], things.embeddings[number] @ embedding
        away = np.linalg.norm(table.pose[:, :3] - thing.seen_from.position, axis=1)
        rows = np.flatnonzero(
            (table.stream == thing.stream)
            & (abs(table.time - thing.crop_time) <= _SECONDS_FROM_THE_CROP)
            & (away <= _METRES_FROM_THE_CROP)
            & table.pose.any(axis=1)
        )
        for row in rows:
            axis = scipy.spatial.transform.Rotation.from_quat(table.pose[row, 3:]).apply([0, 0, 1])
            towards = thing.position - table.pose[row, :3]
            if axis @ towards >= _COSINE_TO_THE_AXIS * np.linalg.norm(towards):
                best_similarity[row] = max(best_similarity[row], similarity)
    return best_similarity
