"""The intervals in which something was in view: visits by a text, and objects by a label."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mmmem.backends.calibration import PLAUSIBLE
from mmmem.perception.background import SAME_VIEW, SETTLED_SECONDS, BackgroundEmbedding
from mmmem.perception.tracking import Track
from mmmem.retrieval.names import Taught, occurrences_of
from mmmem.retrieval.presence import Look, Presence, Sought
from mmmem.retrieval.query import MAX_MOMENTS
from mmmem.retrieval.view import View
from mmmem.types import Floats, Moment, SeenObject, Visit

_MAX_DETECTIONS = 24


def is_fixed_camera(view: View) -> bool:
    """Whether most of the time in view is spent on one picture, or a stream keeps crops."""
    if any(stream.settings.gate.crops for stream in view.streams.values()):
        return True
    table, rows = view.table, np.flatnonzero(view.inside)
    seconds, embeddings = (table.end - table.start)[rows], table.embeddings(rows)
    alike = embeddings @ embeddings[seconds.argmax()] >= SAME_VIEW
    return bool(seconds.max() >= SETTLED_SECONDS and seconds[alike].sum() > seconds.sum() / 2)


def find_visits(view: View, sought: Sought) -> list[Visit]:
    """Returns the last `MAX_MOMENTS` visits at most, oldest first."""
    if not view.inside.any():
        return []
    scores = sought.significance(view.table)
    doubtful = np.flatnonzero(view.inside & sought.is_in_doubt(scores))
    most = min(sought.most_detections, _MAX_DETECTIONS)
    for_the_detector = set(doubtful[np.argsort(-scores[doubtful])][:most].tolist())
    stays = [
        inside
        for stream in view.streams
        for rows in _stays(view, stream, scores, Presence(sought), for_the_detector)
        if (inside := [row for row in rows if view.inside[row]])
    ]
    stays.sort(key=lambda rows: view.position(rows[0]))
    return [_visit(view, rows, scores, sought) for rows in stays[-MAX_MOMENTS:]]


def _stays(
    view: View, stream: int, scores: Floats, presence: Presence, for_the_detector: set[int]
) -> list[list[int]]:
    table, background, rows = view.table, BackgroundEmbedding(), defaultdict(list)
    gaps = view.store.keyframes.gaps(stream)
    for row in np.flatnonzero(table.stream == stream).tolist():
        background.is_crossed_by(float(table.start[row]), table.embeddings(row))
        look = Look.at(view, row, scores[row], gaps, row in for_the_detector)
        if presence.sees(look, background.settled()):
            rows[presence.arrivals].append(row)
    return list(rows.values())


def _visit(view: View, rows: list[int], scores: Floats, sought: Sought) -> Visit:
    best = max(rows, key=lambda row: scores[row])
    return _as_visit(view, sought.moment(view, best, rows), view.table.end[rows[-1]])


def _as_visit(view: View, moment: Moment, end: float) -> Visit:
    stream = view.stream_named(moment.source)
    arrived, left = (stream.local_date_of(time) for time in (moment.start, moment.end))
    return Visit(moment, arrived, left, bool(end >= stream.end_time))


def visits_of_name(view: View, taught: Taught, rest: Sought | None) -> list[Visit]:
    """`rest` is what the other words of the text describe."""
    has_rest = rest and view.inside.any()
    among = (
        view.inside & (rest.significance(view.table) >= PLAUSIBLE) if rest and has_rest else None
    )
    found = occurrences_of(view, taught, among=among)
    found.sort(key=lambda each: view.order(view.stream_named(each.source).id, each.start))
    return [_as_visit(view, each, each.end + 0.001) for each in found[-MAX_MOMENTS:]]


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
