"""Selects the keyframes that the video-LLM is shown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmmem.config.settings import Settings
from mmmem.retrieval.frames import Scores
from mmmem.retrieval.tiers import coverage_rows, fifo_moment, fifo_rows, present_stream
from mmmem.retrieval.view import View
from mmmem.types import Moment

_BRIEF_SECONDS, _APART_SECONDS, _SAME_PICTURE = 1.5, 2.5, 0.97
_TIE_SHARE_OF_MARGIN = 0.7


def mean_of(scores: Sequence[Scores]) -> Scores:
    """Scores for all of several texts at once. The crop is chosen for the last of them."""
    return replace(
        scores[-1],
        fused=np.mean([each.fused for each in scores], axis=0),
        significance=np.mean([each.significance for each in scores], axis=0),
        matches=np.any([each.matches for each in scores], axis=0),
    )


def frame(view: View, scores: Scores, row: int) -> Moment:
    return view.moment(row, float(scores.fused[row]), box=view.box(row, scores.query_embedding))


def best_frames(
    view: View, scores: Scores, count: int, among: NDArray[np.intp] | None = None
) -> list[Moment]:
    """The best frame, and distinct moments of the same recording that score nearly as well."""
    table, rows = view.table, np.flatnonzero(view.inside) if among is None else among
    rows = rows[np.argsort(-scores.fused[rows], kind="stable")]
    rows = rows[scores.fused[rows] >= scores.fused[rows[0]] - scores.join_margin]
    rows = rows[table.stream[rows] == table.stream[rows[0]]]
    chosen: list[int] = []
    while rows.size and len(chosen) < count:
        chosen.append(best := int(rows[0]))
        is_near = abs(table.time[rows] - table.time[best]) < _APART_SECONDS
        is_alike = table.embeddings(rows) @ table.embeddings(best) > _SAME_PICTURE
        rows = rows[~(is_near | (is_alike & (table.event[rows] == table.event[best])))]
    return [frame(view, scores, row) for row in chosen]


def close_rows(view: View, scores: Scores) -> list[int]:
    """The keyframes that match about as well as the best, in order of time."""
    floor = scores.fused[view.inside].max() - scores.join_margin * _TIE_SHARE_OF_MARGIN
    return sorted(np.flatnonzero(view.inside & (scores.fused >= floor)).tolist(), key=view.position)


def event_at_one_end(view: View, scores: Scores, first: bool) -> NDArray[np.intp]:
    """The first or the last of the events that match about as well as the best."""
    event = view.table.event_rows(close_rows(view, scores)[0 if first else -1])
    return event[view.inside[event]]


def covering_frames(view: View, settings: Settings) -> list[Moment]:
    rows = coverage_rows(view, settings.abstract, settings.answer.coverage_frames)
    return [view.moment(row, 0, view.table.event_rows(row).tolist(), "abstract") for row in rows]


def rows_at_one_end(view: View, first: bool, count: int) -> list[int]:
    """The first keyframes of the newest stream, or its FIFO, as far as a cut."""
    stream = present_stream(view)
    assert stream is not None
    inwards = view.rows_of(stream.id)[:count].tolist() if first else fifo_rows(view, stream)[::-1]
    return sorted(_one_scene(view, inwards[:count]))


def present_frames(view: View, count: int, scores: Scores | None) -> list[Moment]:
    """The FIFO's newest frames, and the last that shows the subject if they do not."""
    rows = rows_at_one_end(view, False, count)
    if scores is None:
        return [fifo_moment(view, row) for row in rows]
    present = [fifo_moment(view, row, view.box(row, scores.query_embedding)) for row in rows]
    floor = scores.fused[view.inside].max() - scores.join_margin
    seen = np.flatnonzero(scores.matches & (scores.fused >= floor)).tolist()
    if not seen or scores.fused[rows].max() >= floor:
        return present
    return [*present[-2:], frame(view, scores, max(seen, key=view.position))]


def _one_scene(view: View, rows: list[int]) -> list[int]:
    """Stops at a cut, unless what came before it is as brief as a fade or a title card."""
    table, seconds = view.table, 0.0
    for number, row in enumerate(rows):
        if table.event[row] != table.event[rows[0]] and seconds >= _BRIEF_SECONDS:
            return rows[:number]
        start, end = np.clip([table.start[row], table.end[row]], *view.windows[table.stream[row]])
        seconds += end - start
    return rows
