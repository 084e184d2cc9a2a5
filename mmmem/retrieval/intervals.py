"""The intervals in which something was in view: visits by a text, and objects by a label."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mmmem.backends.prompts import NEGATIVE_PROMPTS
from mmmem.backends.protocols import Encoder
from mmmem.config.settings import VisitSettings
from mmmem.perception.background import BackgroundEmbedding
from mmmem.perception.tracking import Track
from mmmem.retrieval.query import MAX_MOMENTS
from mmmem.retrieval.view import View
from mmmem.store.embeddings import EmbeddingTable
from mmmem.types import Floats, Moment, SeenObject, Visit


class ContrastiveQuery:
    """A blur or a shadow resembles every text, so a score is the lead over common sights."""

    def __init__(self, text: str, encoder: Encoder, settings: VisitSettings) -> None:
        self.embedding: Floats = encoder.encode_texts([text])[0]
        self._negatives = encoder.encode_texts(NEGATIVE_PROMPTS)
        self.contrast: Floats = self.embedding - self._negatives.mean(axis=0)
        self._settings = settings

    def scores(self, table: EmbeddingTable) -> Floats:
        """For each row, that of its frame or of its best crop."""
        rivals = (table.pooled @ (self._negatives - self.embedding).T).max(axis=1)
        is_something_else = rivals > self._settings.rival_margin
        return table.best(np.where(is_something_else, -1, table.pooled @ self.contrast))


class Presence:
    """It takes more to arrive than to stay, and a moment out of sight is no departure."""

    def __init__(self, sought: ContrastiveQuery, settings: VisitSettings) -> None:
        self._contrast, self._settings = sought.contrast, settings
        self._enough_to_stay: float | None = None
        self._missed_since: float | None = None
        self._looks: Floats | None = None
        """The key of its crop, when it last matched."""
        self._pause = 0.0
        self.arrivals = 0

    def sees(self, time: float, score: float, crops: Floats, background: Floats | None) -> bool:
        """Takes the next keyframe, with the keys of its crops."""
        if self._missed_since is not None and time - self._missed_since > self._pause:
            self._enough_to_stay = self._missed_since = self._looks = None
        if self._enough_to_stay is None:
            needed, self._pause = self._terms(background)
            if score < needed:
                return False
            self._enough_to_stay, self.arrivals = needed - self._settings.slack, self.arrivals + 1
        if (matches := score >= self._enough_to_stay) and len(crops):
            self._looks = crops[np.argmax(crops @ self._contrast)]
        if matches or self._is_among(crops):
            self._missed_since = None
        elif self._missed_since is None:
            self._missed_since = time
        return self._missed_since is None

    def _is_among(self, crops: Floats) -> bool:
        """Someone who turns away, or hides the door that the text names, is still there."""
        if self._looks is None or not len(crops):
            return False
        return bool((crops @ self._looks).max() >= self._settings.same_thing)

    def _terms(self, background: Floats | None) -> tuple[float, float]:
        """The score that an arrival needs, and the pause that ends its visit."""
        settings = self._settings
        if background is None:
            return settings.min_score, settings.pause_seconds
        # An empty doorway already resembles "someone at the door".
        above_the_view = float(background @ self._contrast) + settings.rise
        return max(settings.min_score_at_rest, above_the_view), settings.pause_seconds_at_rest


def find_visits(view: View, text: str, encoder: Encoder, settings: VisitSettings) -> list[Visit]:
    """Oldest first; the last `MAX_MOMENTS` at most."""
    if not view.inside.any():
        return []
    sought = ContrastiveQuery(text, encoder, settings)
    scores = sought.scores(view.table)
    stays = [
        inside
        for stream in view.streams
        for rows in _stays(view.table, stream, scores, Presence(sought, settings))
        if (inside := [row for row in rows if view.inside[row]])
    ]
    stays.sort(key=lambda rows: view.position(rows[0]))
    return [_visit(view, rows, scores, sought) for rows in stays[-MAX_MOMENTS:]]


def _stays(
    table: EmbeddingTable, stream: int, scores: Floats, presence: Presence
) -> Iterator[list[int]]:
    background, rows = BackgroundEmbedding(), defaultdict(list)
    for row in np.flatnonzero(table.stream == stream).tolist():
        time = float(table.start[row])
        background.is_crossed_by(time, table.embeddings(row))
        if presence.sees(
            time, float(scores[row]), table.crop_embeddings(row), background.settled()
        ):
            rows[presence.arrivals].append(row)
    return iter(rows.values())


def _visit(view: View, rows: list[int], scores: Floats, sought: ContrastiveQuery) -> Visit:
    best = max(rows, key=lambda row: scores[row])
    moment = view.moment(best, scores[best], rows, box=view.box(best, sought.embedding))
    stream = view.streams[view.event_of(best)[0]]
    arrived, left = (stream.local_date_of(time) for time in (moment.start, moment.end))
    is_ongoing = bool(view.table.end[rows[-1]] >= stream.end_time)
    return Visit(moment, arrived, left, is_ongoing)


def seen_objects(view: View, label: str | None) -> list[SeenObject]:
    """In the order in which they were first seen."""
    found: dict[tuple[int, str], list[Moment]] = defaultdict(list)
    inside = (
        each
        for each in view.store.sightings.of_objects(label)
        if view.holds(each.stream, each.start, each.end)
    )
    for each in sorted(inside, key=lambda each: view.order(each.stream, each.start)):
        found[each.object or 0, each.label].append(_moment(view, each))
    return [SeenObject(*named, sightings) for named, sightings in found.items()]


def _moment(view: View, sighting: Track) -> Moment:
    """The box fits one keyframe, which a budget may have taken."""
    stream, row = sighting.stream, view.row_at(sighting.stream, sighting.time)
    moment = view.moment_over(stream, sighting.start, sighting.end, sighting.time, sighting.score)
    is_shown = row is not None and view.table.time[row] == sighting.time
    is_shown = is_shown and abs(moment.time - sighting.time) < 0.001
    return replace(moment, tier="objects", box=sighting.box if is_shown else None)
