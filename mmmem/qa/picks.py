"""The keyframes that each way of reading the memory picks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmmem.qa.routing import Way
from mmmem.recall.abstract import coverage_rows
from mmmem.recall.fifo import fifo_rows, present_stream
from mmmem.recall.hits import Hit, hits
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores
from mmmem.settings import Settings
from mmmem.values import Tier

_BRIEF_SECONDS = 1.5
_AS_WELL = 0.7


@dataclass(frozen=True)
class Pick:
    row: int
    tier: Tier = "episodic"
    score: float = 0.0


def best_frames(
    scope: Scope, scores: Scores, count: int, among: NDArray[np.intp] | None = None
) -> list[Pick]:
    """Best first, and only those that score nearly as well as the very best."""
    rows = np.flatnonzero(scope.inside) if among is None else among
    rows = rows[np.argsort(-scores.fused[rows], kind="stable")][:count]
    close = rows[scores.fused[rows] >= scores.fused[rows[0]] - scores.join_margin]
    return [Pick(row, score=float(scores.fused[row])) for row in close.tolist()]


def at_one_end(scope: Scope, scores: Scores, first: bool) -> NDArray[np.intp]:
    """The first or the last of the events that match about as well as the best."""
    floor = scores.fused[scope.inside].max() - scores.join_margin * _AS_WELL
    rows = np.flatnonzero(scope.inside & (scores.fused >= floor)).tolist()
    event = scope.table.event_rows((min if first else max)(rows, key=scope.position))
    return event[scope.inside[event]]


def by_time(scope: Scope, way: Way, settings: Settings) -> list[Pick]:
    if way == "whole":
        rows = coverage_rows(scope, settings.abstract, settings.answer.coverage_frames)
        return [Pick(row, "abstract") for row in rows]
    count = settings.answer.recent_frames
    stream = present_stream(scope)
    assert stream is not None
    if way == "opening":
        rows = np.flatnonzero(scope.inside & (scope.table.stream == stream.id))[:count].tolist()
        return [Pick(row) for row in _one_scene(scope, rows)]
    newest_first = fifo_rows(scope, stream)[::-1][:count]
    return [Pick(row, "spatial") for row in reversed(_one_scene(scope, newest_first))]


def _one_scene(scope: Scope, rows: list[int]) -> list[int]:
    """Stops at a cut, unless what came before it is as brief as a fade or a title card."""
    table, seconds = scope.table, 0.0
    for number, row in enumerate(rows):
        if table.event[row] != table.event[rows[0]] and seconds >= _BRIEF_SECONDS:
            return rows[:number]
        seconds += table.end[row] - table.start[row]
    return rows


def last_seen(scope: Scope, scores: Scores, present: list[Pick]) -> list[Pick]:
    """Where a thing was seen last, if it is plainly not among the frames of the present."""
    floor = scores.fused[scope.inside].max() - scores.join_margin
    rows = np.flatnonzero(scores.matches & (scores.fused >= floor)).tolist()
    if not rows or max(scores.fused[pick.row] for pick in present) >= floor - scores.join_margin:
        return []
    row = max(rows, key=scope.position)
    return [Pick(row, score=float(scores.fused[row]))]


def by_options(scope: Scope, way: Way, options: Sequence[Scores], count: int) -> list[Pick]:
    """The memory finds each option and compares their times, which a small model cannot."""
    if way == "each option":
        picks = (best_frames(scope, scores, 1)[0] for scores in options)
        return list({pick.row: pick for pick in picks}.values())
    table = scope.table

    def merit(found: tuple[Scores, Hit]) -> tuple[bool, float]:
        scores, hit = found
        during = np.isin(table.event, table.event[hit.rows]) & (
            table.stream == table.stream[hit.best]
        )
        seconds = float((table.end - table.start)[during].sum())
        by_way = {
            "first option": -scope.position(hit.best),
            "last option": scope.position(hit.best),
            "longest option": seconds,
        }
        return bool(scores.matches[hit.best]), by_way.get(way, hit.score)

    located = [(scores, next(hits(scope, scores, always=True))) for scores in options]
    scores, hit = max(located, key=merit)
    return best_frames(scope, scores, count, np.array(hit.rows))


def beside(
    scope: Scope, way: Way, anchor: Scores, options: Sequence[Scores], count: int
) -> list[Pick]:
    """From the nearest event on that side of the anchor that shows something else."""
    table, hit = scope.table, next(hits(scope, anchor, always=True))
    rows = np.flatnonzero(scope.inside & (table.stream == table.stream[hit.best]))
    rows = rows[rows > hit.best] if way == "after" else rows[rows < hit.best][::-1]
    if options:
        rival = np.max([np.where(each.matches, each.fused, -1) for each in options], axis=0)
        rows = rows[rival[rows] > anchor.fused[rows]]
    else:
        rows = rows[(rows < hit.rows[0]) | (rows > hit.rows[-1])]
    if not rows.size:
        return []
    nearest = rows[table.event[rows] == table.event[rows[0]]][:count]
    return [Pick(row) for row in sorted(nearest.tolist())]
