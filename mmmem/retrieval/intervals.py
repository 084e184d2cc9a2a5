"""The intervals in which something was in view: visits by a text, and objects by a label."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.backends.search_prompts import NEGATIVE_PROMPTS
from mmmem.config.settings import VisitSettings
from mmmem.perception.background import SAME_VIEW, SETTLED_SECONDS, BackgroundEmbedding
from mmmem.perception.tracking import Track
from mmmem.retrieval.query import MAX_MOMENTS
from mmmem.retrieval.view import View
from mmmem.store.embeddings import EmbeddingTable
from mmmem.types import Floats, Moment, SeenObject, Visit


class ContrastiveQuery:
    """Scores by the margin over negative prompts, since a blur or a shadow resembles every text."""

    def __init__(self, text: str, encoder: Encoder, settings: VisitSettings) -> None:
        self.embedding: Floats = encoder.encode_texts([text])[0]
        self._negatives = encoder.encode_texts(NEGATIVE_PROMPTS)
        self.contrast: Floats = self.embedding - self._negatives.mean(axis=0)
        self._settings = settings

    def scores(self, table: EmbeddingTable) -> Floats:
        """Returns each keyframe's score: that of its whole frame or of its best crop."""
        best_negative = (table.pooled @ (self._negatives - self.embedding).T).max(axis=1)
        is_something_else = best_negative > self._settings.rival_margin
        return table.best(np.where(is_something_else, -1, table.pooled @ self.contrast))


class Presence:
    """Detects visits with hysteresis: arriving needs a higher score than staying."""

    def __init__(self, query: ContrastiveQuery, settings: VisitSettings) -> None:
        self._contrast, self._settings = query.contrast, settings
        self._score_to_stay: float | None = None
        self._missed_since: float | None = None
        self._last_crop: Floats | None = None
        """The embedding of the visitor's crop when it last matched."""
        self._pause = 0.0
        self.arrivals = 0

    def sees(self, time: float, score: float, crops: Floats, background: Floats | None) -> bool:
        """Takes the next keyframe and its crops' embeddings, and says if the visitor is there."""
        if self._missed_since is not None and time - self._missed_since > self._pause:
            self._score_to_stay = self._missed_since = self._last_crop = None
        if self._score_to_stay is None:
            needed, self._pause = self._thresholds(background)
            if score < needed:
                return False
            self._score_to_stay = needed - self._settings.slack
            self.arrivals += 1
        if (matches := score >= self._score_to_stay) and len(crops):
            self._last_crop = crops[np.argmax(crops @ self._contrast)]
        if matches or self._is_among(crops):
            self._missed_since = None
        elif self._missed_since is None:
            self._missed_since = time
        return self._missed_since is None

    def _is_among(self, crops: Floats) -> bool:
        """Someone who turns away, or hides the door that the text names, is still there."""
        if self._last_crop is None or not len(crops):
            return False
        return bool((crops @ self._last_crop).max() >= self._settings.same_thing)

    def _thresholds(self, background: Floats | None) -> tuple[float, float]:
        """The score that an arrival needs, and the seconds out of sight that end its visit."""
        settings = self._settings
        if background is None:
            return settings.min_score, settings.pause_seconds
        # An empty doorway already resembles "someone at the door".
        above_background = float(background @ self._contrast) + settings.rise
        return max(settings.min_score_at_rest, above_background), settings.pause_seconds_at_rest


def is_fixed_camera(view: View) -> bool:
    """Whether most of the time in view is spent on one picture, or a stream keeps crops."""
    if any(stream.settings.gate.crops for stream in view.streams.values()):
        return True
    table, rows = view.table, np.flatnonzero(view.inside)
    seconds, embeddings = (table.end - table.start)[rows], table.embeddings(rows)
    alike = embeddings @ embeddings[seconds.argmax()] >= SAME_VIEW
    return bool(seconds.max() >= SETTLED_SECONDS and seconds[alike].sum() > seconds.sum() / 2)


def find_visits(view: View, text: str, models: Models, settings: VisitSettings) -> list[Visit]:
    """Returns the last `MAX_MOMENTS` visits at most, oldest first."""
    if not view.inside.any():
        return []
    query = ContrastiveQuery(text, models.encoder, settings)
    scores = query.scores(view.table)
    stays = [
        inside
        for stream in view.streams
        for rows in _stays(view.table, stream, scores, Presence(query, settings))
        if (inside := [row for row in rows if view.inside[row]])
    ]
    stays.sort(key=lambda rows: view.position(rows[0]))
    return [_visit(view, rows, scores, query) for rows in stays[-MAX_MOMENTS:]]


def _stays(
    table: EmbeddingTable, stream: int, scores: Floats, presence: Presence
) -> list[list[int]]:
    background, rows = BackgroundEmbedding(), defaultdict(list)
    for row in np.flatnonzero(table.stream == stream).tolist():
        time, crops = float(table.start[row]), table.crop_embeddings(row)
        background.is_crossed_by(time, table.embeddings(row))
        if presence.sees(time, float(scores[row]), crops, background.settled()):
            rows[presence.arrivals].append(row)
    return list(rows.values())


def _visit(view: View, rows: list[int], scores: Floats, query: ContrastiveQuery) -> Visit:
    best = max(rows, key=lambda row: scores[row])
    moment = view.moment(best, scores[best], rows, box=view.box(best, query.embedding))
    stream = view.stream_of(best)
    arrived, left = (stream.local_date_of(time) for time in (moment.start, moment.end))
    is_ongoing = bool(view.table.end[rows[-1]] >= stream.end_time)
    return Visit(moment, arrived, left, is_ongoing)


def seen_objects(view: View, label: str | None) -> list[SeenObject]:
    """Groups the tracks by object, in order of first appearance."""
    found: dict[tuple[int, str], list[Moment]] = defaultdict(list)
    tracks = view.store.tracks.of_objects(label)
    inside = (track for track in tracks if view.holds(track.stream, track.start, track.end))
    for track in sorted(inside, key=lambda track: view.order(track.stream, track.start)):
        found[track.object or 0, track.label].append(_moment(view, track))
    return [SeenObject(*named, sightings) for named, sightings in found.items()]


def _moment(view: View, track: Track) -> Moment:
    """A track's box fits one keyframe, so it is left out if that keyframe has been evicted."""
    stream, row = track.stream, view.row_at(track.stream, track.time)
    moment = view.moment_over(stream, track.start, track.end, track.time, track.score)
    is_shown = row is not None and view.table.time[row] == track.time
    is_shown = is_shown and abs(moment.time - track.time) < 0.001
    return replace(moment, tier="objects", box=track.box if is_shown else None)
