"""Finds the distinct peaks of a query's scores, and bounds each against its surroundings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmmem.retrieval.frames import Scores
from mmmem.retrieval.view import View
from mmmem.types import Box, Floats, Moment

_SURROUNDING_SECONDS, _APART_SECONDS, _MAX_ROWS = 300, 2, 2000
_DEPTH_OF_A_HIT, _DEPTH_OF_AN_OCCURRENCE = 0.4, 0.55
"""How far a span reaches down from its peak, as a share of the way to the surroundings."""
_LEAST_CONTRAST, _SHARE_OF_THE_BEST = 0.5, 0.75


@dataclass(frozen=True)
class Hit:
    best: int
    rows: range
    score: float
    contrast: float
    """By how much it scores above its surroundings."""
    box: Box | None
    """The box of the best matching crop, if the keyframe has crops."""

    def moment(self, view: View) -> Moment:
        return view.moment(self.best, self.score, self.rows, box=self.box)


def hits(view: View, scores: Scores, always: bool, is_wide: bool = False) -> Iterator[Hit]:
    """Yields spans that do not overlap, best first. A wide one is all of a scene or an action."""
    table, free, fused = view.table, view.inside.copy(), scores.fused
    steps = np.where(view.inside[1:] & view.inside[:-1], np.diff(fused), 0)
    steps[(np.diff(table.stream) != 0) | (np.diff(table.event) != 0)] = 0
    is_peak = np.append(steps <= 0, True) & np.insert(steps >= 0, 0, True)
    matching = view.inside if always else scores.matches
    candidates = np.flatnonzero(matching & is_peak[: len(free)])
    if not candidates.size:
        candidates = np.flatnonzero(matching)
    for best in candidates[np.argsort(-fused[candidates], kind="stable")].tolist():
        if not free[best]:
            continue
        first, last = np.searchsorted(table.stream, [table.stream[best], table.stream[best] + 1])
        near = np.arange(max(first, best - _MAX_ROWS), min(last, best + _MAX_ROWS))
        contrast = fused[best] - _surroundings(view, fused, near, best)
        depth = max(contrast, _LEAST_CONTRAST * scores.join_margin)
        depth *= _DEPTH_OF_AN_OCCURRENCE if is_wide else _DEPTH_OF_A_HIT
        level = fused[best] - (depth if is_wide else min(depth, scores.join_margin))
        start = _edge(view, fused - level, near[near <= best][::-1], free)
        end = _edge(view, fused - level, near[near >= best], free)
        free[start : end + 1] = False
        is_close = abs(table.time[near] - table.time[best]) <= _APART_SECONDS
        free[near[is_close & (table.event[near] == table.event[best])]] = False
        box = view.box(best, scores.query_embedding)
        yield Hit(best, range(start, end + 1), float(fused[best]), float(contrast), box)


def occurrences(view: View, scores: Scores, always: bool = False) -> list[Hit]:
    """The separate spans that show a text about as clearly as the best does, best first."""
    found: list[Hit] = []
    for hit in hits(view, scores, always and not scores.matches.any(), is_wide=True):
        if found and found[0].score - hit.score > (1 - _SHARE_OF_THE_BEST) * found[0].contrast:
            break
        best, *others = [*(each for each in found if _adjoin(view, hit, each)), hit]
        rows = [row for each in (best, *others) for row in (each.rows[0], each.rows[-1])]
        joined = replace(best, rows=range(min(rows), max(rows) + 1))
        found = [joined if e is best else e for e in [*found, hit] if e not in others]
    return found if scores.matches.any() else found[:1]


def _adjoin(view: View, one: Hit, other: Hit) -> bool:
    table, (earlier, later) = view.table, sorted([one, other], key=lambda hit: hit.best)
    pause = table.start[later.rows[0]] - table.end[earlier.rows[-1]]
    return bool(table.stream[one.best] == table.stream[other.best] and pause <= _APART_SECONDS)


def _surroundings(view: View, scores: Floats, near: NDArray[np.intp], best: int) -> float:
    """A low quantile, since what is sought may fill most of a recording."""
    is_around = abs(view.table.time[near] - view.table.time[best]) <= _SURROUNDING_SECONDS
    return float(np.quantile(scores[near[is_around]], 0.4))


def _edge(view: View, gains: Floats, outwards: NDArray[np.intp], free: NDArray[np.bool_]) -> int:
    """The row up to which the gains have their largest sum over time, so a brief dip is crossed."""
    table = view.table
    is_open = free[outwards]
    if view.is_large:  # keyframes between two rows may not have been read
        later = np.maximum(outwards[1:], outwards[:-1])
        is_open[1:] &= table.start[later] <= table.end[later - 1] + 1
    rows = outwards[np.logical_and.accumulate(is_open)]
    sums = np.cumsum(gains[rows] * (table.end[rows] - table.start[rows]).clip(0.1))
    return int(rows[sums.argmax()])
