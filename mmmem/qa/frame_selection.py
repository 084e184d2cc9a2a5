"""Selects the keyframes that the video-LLM is shown for a question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mmmem.config.settings import AnswerSettings, Settings
from mmmem.qa.anchors import Prefer
from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import BY_TIME, Route, Way, option_in_order, route
from mmmem.retrieval.frames import Hit, Scores, hits, score
from mmmem.retrieval.tiers import coverage_rows, fifo_moment, fifo_rows, present_stream
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import EventId
from mmmem.types import Box, Moment, Query, TierName

_BRIEF_SECONDS = 1.5
_TIE_SHARE_OF_MARGIN = 0.7


@dataclass(frozen=True)
class SelectedFrame:
    row: int
    tier: TierName = "episodic"
    score: float = 0.0
    box: Box | None = None
    """The box of the crop that it was selected for."""


def select_frames(
    view: View, inquiry: Inquiry, prefer: Prefer
) -> tuple[list[tuple[EventId, Moment]], int | None, bool]:
    """Returns the frames, the option that their order proves if any, and whether a search ran.

    There are no frames if the view is empty, or if an open question resembles nothing in it.
    """
    if not view.inside.any():
        return [], None, False
    options, settings, proven = inquiry.options, inquiry.settings, None
    count = settings.answer.retrieved_frames
    way, texts = _enabled_route(inquiry.text, options, settings.answer)
    if way == "whole" and prefer:
        way = "opening" if prefer == "first" else "present"

    def scored(text: str) -> Scores:
        return score(view, Query(text), inquiry.models.encoder, settings.recall)

    if way in BY_TIME:
        selected = by_time(view, way, settings)
        if texts:
            scores = scored(texts[0])
            selected = [replace(f, box=view.box(f.row, scores.query_embedding)) for f in selected]
            selected += last_seen(view, scores, selected)
    elif way.endswith("option"):
        found = {text: scored(text) for text in texts}
        selected = by_options(view, way, list(found.values()), count)
        if way == "each option" and len(selected) == len(found):
            positions = {
                text: view.position(frame.row)
                for text, frame in zip(found, selected, strict=True)
                if found[text].matches[frame.row]
            }
            proven = option_in_order(options, positions)
    else:
        scores = scored(texts[0])
        if not options and scores.fused[view.inside].max() < settings.answer.min_similarity:
            return [], None, True
        selected = []
        if way != "moment":
            selected = beside(view, way, scores, list(map(scored, options)), count)
        among = at_one_end(view, scores, prefer == "first") if prefer else None
        selected = selected or best_frames(view, scores, count, among)
    frames = [(view.event_of(frame.row), _as_moment(view, frame)) for frame in selected]
    return frames, proven, way == "moment"


def _enabled_route(question: str, options: Sequence[str], settings: AnswerSettings) -> Route:
    chosen = route(question, options)
    enabled = {
        "present": settings.recent_frames,
        "opening": settings.recent_frames,
        "whole": settings.coverage_frames,
        "moment": True,
    }
    return chosen if enabled.get(chosen.way, settings.order) else Route("moment", [question])


def _as_moment(view: View, frame: SelectedFrame) -> Moment:
    if frame.tier == "spatial":
        return fifo_moment(view, frame.row, frame.box)
    rows = view.table.event_rows(frame.row).tolist() if frame.tier == "abstract" else ()
    return view.moment(frame.row, frame.score, rows, frame.tier, frame.box)


def best_frames(
    view: View, scores: Scores, count: int, among: NDArray[np.intp] | None = None
) -> list[SelectedFrame]:
    """Returns the best frame, and then those that score nearly as well."""
    rows = np.flatnonzero(view.inside) if among is None else among
    rows = rows[np.argsort(-scores.fused[rows], kind="stable")][:count]
    close = rows[scores.fused[rows] >= scores.fused[rows[0]] - scores.join_margin]
    return [_scored(view, scores, row) for row in close.tolist()]


def at_one_end(view: View, scores: Scores, first: bool) -> NDArray[np.intp]:
    """The first or the last of the events that match about as well as the best."""
    floor = scores.fused[view.inside].max() - scores.join_margin * _TIE_SHARE_OF_MARGIN
    rows = np.flatnonzero(view.inside & (scores.fused >= floor)).tolist()
    event = view.table.event_rows((min if first else max)(rows, key=view.position))
    return event[view.inside[event]]


def by_time(view: View, way: Way, settings: Settings) -> list[SelectedFrame]:
    if way == "whole":
        rows = coverage_rows(view, settings.abstract, settings.answer.coverage_frames)
        return [SelectedFrame(row, "abstract") for row in rows]
    count = settings.answer.recent_frames
    stream = present_stream(view)
    assert stream is not None
    if way == "opening":
        rows = view.rows_of(stream.id)[:count].tolist()
        return [SelectedFrame(row) for row in _one_scene(view, rows)]
    newest_first = fifo_rows(view, stream)[::-1][:count]
    return [SelectedFrame(row, "spatial") for row in reversed(_one_scene(view, newest_first))]


def _one_scene(view: View, rows: list[int]) -> list[int]:
    """Stops at a cut, unless what came before it is as brief as a fade or a title card."""
    table, seconds = view.table, 0.0
    for number, row in enumerate(rows):
        if table.event[row] != table.event[rows[0]] and seconds >= _BRIEF_SECONDS:
            return rows[:number]
        seconds += table.end[row] - table.start[row]
    return rows


def last_seen(view: View, scores: Scores, present: list[SelectedFrame]) -> list[SelectedFrame]:
    """The last frame that shows a thing, if the most recent frames clearly do not."""
    floor = scores.fused[view.inside].max() - scores.join_margin
    rows = np.flatnonzero(scores.matches & (scores.fused >= floor)).tolist()
    if not rows or max(scores.fused[each.row] for each in present) >= floor - scores.join_margin:
        return []
    return [_scored(view, scores, max(rows, key=view.position))]


def by_options(view: View, way: Way, options: Sequence[Scores], count: int) -> list[SelectedFrame]:
    """Retrieves each option and compares their times, which a small model cannot do itself."""
    if way == "each option":
        best: dict[int, SelectedFrame] = {}
        for scores in options:  # of options that share a frame, the best scoring chooses its crop
            frame = best_frames(view, scores, 1)[0]
            best[frame.row] = max(frame, best.get(frame.row, frame), key=lambda each: each.score)
        return list(best.values())
    table = view.table

    def rank(found: tuple[Scores, Hit]) -> tuple[bool, float]:
        scores, hit = found
        in_stream = table.stream == table.stream[hit.best]
        during = in_stream & np.isin(table.event, table.event[hit.rows])
        seconds = float((table.end - table.start)[during].sum())
        by_way = {
            "first option": -view.position(hit.best),
            "last option": view.position(hit.best),
            "longest option": seconds,
        }
        return bool(scores.matches[hit.best]), by_way.get(way, hit.score)

    located = [(scores, next(hits(view, scores, always=True))) for scores in options]
    scores, hit = max(located, key=rank)
    return best_frames(view, scores, count, np.array(hit.rows))


def beside(
    view: View, way: Way, anchor: Scores, options: Sequence[Scores], count: int
) -> list[SelectedFrame]:
    """Selects from the nearest event on that side of the anchor that shows something else."""
    table, hit = view.table, next(hits(view, anchor, always=True))
    rows = view.rows_of(int(table.stream[hit.best]))
    rows = rows[rows > hit.best] if way == "after" else rows[rows < hit.best][::-1]
    if options:
        best_option = np.max([np.where(each.matches, each.fused, -1) for each in options], axis=0)
        rows = rows[best_option[rows] > anchor.fused[rows]]
    else:
        rows = rows[(rows < hit.rows[0]) | (rows > hit.rows[-1])]
    if not rows.size:
        return []
    nearest = rows[table.event[rows] == table.event[rows[0]]][:count]

    def with_box(row: int) -> SelectedFrame:
        likeliest = max(options or [anchor], key=lambda each: each.fused[row])
        return SelectedFrame(row, box=view.box(row, likeliest.query_embedding))

    return list(map(with_box, sorted(nearest.tolist())))


def _scored(view: View, scores: Scores, row: int) -> SelectedFrame:
    box = view.box(row, scores.query_embedding)
    return SelectedFrame(row, score=float(scores.fused[row]), box=box)
