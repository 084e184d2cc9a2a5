"""Chooses the frames that the video-LLM is shown for a question."""

from dataclasses import dataclass

import numpy as np

from mmmem.qa.routing import Route
from mmmem.recall.abstract import coverage_rows
from mmmem.recall.fifo import fifo_moment, fifo_rows, present_stream
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores
from mmmem.settings import Settings
from mmmem.values import Moment, Tier

_BRIEF_SECONDS = 1.5


@dataclass(frozen=True)
class Pick:
    row: int
    tier: Tier


def pick_by_time(scope: Scope, route: Route, settings: Settings) -> list[Pick]:
    """For the routes that need no search."""
    if route == "whole":
        rows = coverage_rows(scope, settings.abstract, settings.answer.coverage_frames)
        return [Pick(row, "abstract") for row in rows]
    count = settings.answer.recent_frames
    stream = present_stream(scope)
    assert stream is not None
    if route == "opening":
        rows = np.flatnonzero(scope.inside & (scope.table.stream == stream.id))[:count].tolist()
        return [Pick(row, "episodic") for row in _one_scene(scope, rows)]
    newest_first = fifo_rows(scope, stream)[::-1][:count]
    return [Pick(row, "spatial") for row in reversed(_one_scene(scope, newest_first))]


def _one_scene(scope: Scope, rows: list[int]) -> list[int]:
    """Stops at a cut, unless what came before it is as brief as a fade or a title card."""
    table, seconds = scope.table, 0.0
    for number, row in enumerate(rows):
        if table.event[row] != table.event[rows[0]] and seconds >= _BRIEF_SECONDS:
            return rows[:number]
        seconds += table.end[row] - table.time[row]
    return rows


def pick_by_similarity(scope: Scope, scores: Scores, settings: Settings) -> list[Pick]:
    """The best frames, best first, among those that score nearly as well as the very best."""
    rows = np.flatnonzero(scope.inside)
    rows = rows[np.argsort(-scores.fused[rows], kind="stable")][: settings.answer.retrieved_frames]
    floor = scores.fused[rows[0]] - scores.join_margin
    return [Pick(row, "episodic") for row in rows.tolist() if scores.fused[row] >= floor]


def as_moment(scope: Scope, pick: Pick, scores: Scores | None) -> Moment:
    """A frame chosen by its time has no score."""
    if pick.tier == "spatial":
        return fifo_moment(scope, pick.row)
    score = 0.0 if scores is None else float(scores.fused[pick.row])
    rows = scope.table.event_rows(pick.row).tolist() if pick.tier == "abstract" else ()
    return scope.moment(pick.row, score, rows, pick.tier)
