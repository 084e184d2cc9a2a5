"""Operations that leave the answer to the video-LLM, and choose what it sees and reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from mmmem.backends.calibration import SURE
from mmmem.errors import InputError
from mmmem.qa import frame_selection as select
from mmmem.qa.captioning import with_captions
from mmmem.qa.evidence import Evidence
from mmmem.qa.premise import premise_of
from mmmem.qa.reading import read
from mmmem.qa.scope import Scope
from mmmem.qa.statements import timeline
from mmmem.qa.transcript import of_channel, select_passages, spread
from mmmem.retrieval.frames import Scores
from mmmem.retrieval.text import passages_in_view
from mmmem.types import Floats, Moment

_SECONDS_OF_A_DEVIATION = 10
"""Beside an event, a frame loses one standard deviation for so many seconds of distance."""
_BONUS_OF_AN_UNSURE_PLAN, _LEAD_OF_THE_WHOLE = 0.7, 0.5
_OCR_DELAY_SECONDS = 4
_WEIGHT_OF_THE_OPTIONS, _ROWS_FOR_A_BASELINE = 0.3, 20


def detail(scope: Scope, whole: Scope | None = None, computed: Evidence | None = None) -> Evidence:
    """`whole` is the scope before its events narrowed it. `computed` is an unsure plan's result."""
    plan, whole = scope.plan, whole or scope
    may_widen = scope.anchor and plan.subjects and plan.intent != "check"
    if may_widen and _is_elsewhere(whole, scope):
        scope = whole
    # What is said about an event is often said before or after it.
    reading = read(scope) if scope is not whole and not plan.during else None
    reading = reading if reading and reading.is_answer else read(whole)
    if reading and reading.settles(whole):
        return reading.as_evidence(whole)
    is_unsure_of_its_event = may_widen and (scope.is_in_doubt or plan.during)
    words = [] if reading else _words(whole if is_unsure_of_its_event else scope)
    if reading and (reading.is_relevant or reading.is_answer):
        computed = computed or reading.as_evidence(whole)
    frames = [] if words and plan.channel == "said" else _frames(scope, bool(words))
    is_text_in_view = reading and plan.channel and frames and scope.is_seen(scope.subject)
    if is_text_in_view and (written := _written_there(scope, frames[0])):
        return Evidence([frames[0], *written], told=timeline(scope.view, written))
    if frames and words and frames[0].source != words[0].source and plan.subjects:
        # Evidence from two recordings would be read as one scene.
        is_said = scope.is_about_words(scope.subject) or scope.is_about_words(scope.inquiry.text)
        frames, words = ([], words) if is_said else (_frames(scope, False), [])
    if frames and may_widen and scope.is_in_doubt:
        # The event may have been mistaken, so the best frame of all is shown too.
        best = select.best_frames(whole.view, question_scores(whole), 1)
        frames = list({m.keyframe: m for m in [*frames[:2], *best]}.values())
    if not (frames or words):
        return computed or Evidence([])
    is_searched = not any(each.tier in ("spatial", "abstract") for each in frames)
    checks_premise = is_searched and plan.intent != "check" and not (scope.options or words)
    return for_the_model(
        whole if scope.is_in_doubt else scope, frames, words, checks_premise, computed
    )


def for_the_model(
    scope: Scope,
    frames: Sequence[Moment],
    words: Sequence[Moment] = (),
    checks_premise: bool = False,
    computed: Evidence | None = None,
) -> Evidence:
    if frames and not (frames := [each for each in frames if each.jpeg]) and not words:
        raise InputError("the frames came as features alone; observe their images too, or search")
    prior = _prior(scope, frames) if scope.options and frames else None
    if computed and computed.proven is not None:
        bonus = _BONUS_OF_AN_UNSURE_PLAN * np.eye(len(scope.options), dtype=np.float32)
        prior, computed = bonus[computed.proven] + (0 if prior is None else prior), None
    captioned = with_captions(scope.view, scope.inquiry, frames)
    premise = premise_of(scope) if checks_premise else None

    def finish() -> Evidence:
        if premise and not premise.is_supported_by(frames):
            return computed or Evidence([])
        return Evidence([*captioned(), *words], prior=prior, instead=computed)

    return Evidence([], finish=finish)


def _written_there(scope: Scope, frame: Moment) -> list[Moment]:
    """The on-screen text of that frame, which OCR reads better than a small model does."""
    passages = passages_in_view(scope.view, scope.view.stream_named(frame.source).id)
    near = (p for p in passages if p.start - _OCR_DELAY_SECONDS <= frame.time <= p.end)
    return [
        scope.view.passage_moment(each, frame.score) for each in near if each.origin == "screen"
    ]


def _is_elsewhere(whole: Scope, part: Scope) -> bool:
    """The event may have been mistaken, or be a piece of a long subject."""
    if not _holds(part, part.subject) and _holds(whole, part.subject):
        return True
    lead = whole.significance(whole.inquiry.text) - part.significance(whole.inquiry.text)
    return bool(whole.plan.during) and lead > _LEAD_OF_THE_WHOLE


def _holds(scope: Scope, text: str) -> bool:
    return scope.is_seen(text) or bool(scope.passages(text))


def _words(scope: Scope) -> list[Moment]:
    plan, view, most = scope.plan, scope.view, scope.settings.answer.passages
    if not scope.has_words:
        return []
    is_by_time = plan.intent == "describe" and not plan.subjects
    texts = () if is_by_time else (scope.inquiry.text, *plan.subjects)
    rankings = [scope.passages(text) for text in texts]
    is_answered = any(each.significance >= SURE for ranking in rankings[:1] for each in ranking)
    if plan.subjects and scope.is_seen(scope.subject) and not (plan.channel or is_answered):
        return []  # the subject is only mentioned, and the question is about its looks
    if found := select_passages(view, scope.inquiry, *rankings):
        return found
    is_needed = plan.channel or not scope.has_frames
    if not is_needed or (plan.subjects and not scope.options):
        return []
    passages = of_channel(view, plan.channel, side_of(scope))
    return [view.passage_moment(each, 0) for each in spread(passages, 3 * most)]


def side_of(scope: Scope) -> str | None:
    """The end of the scope that is meant, "first" or "last". Beside an event it is the near one."""
    plan = scope.plan
    if plan.pick in ("first", "start", "last", "end"):
        return "first" if plan.pick in ("first", "start") else "last"
    if scope.anchor and bool(plan.after) != bool(plan.before):
        return "first" if plan.after else "last"
    return None


def question_scores(scope: Scope) -> Scores:
    texts = dict.fromkeys(filter(None, [scope.inquiry.text, scope.subject]))
    return select.mean_of([scope.scores(text) for text in texts])


def _frames(scope: Scope, has_words: bool) -> list[Moment]:
    if not scope.has_frames:
        return []
    view, plan, settings, side = scope.view, scope.plan, scope.settings.answer, side_of(scope)
    is_an_end = plan.pick in ("start", "end") or (side and not plan.subjects)
    if is_an_end and settings.recent_frames:
        scores = scope.scores(scope.subject) if plan.subjects else None
        if side == "last" and not scope.anchor:
            return select.present_frames(view, settings.recent_frames, scores)
        if scores is None or not scores.matches.any():
            rows = select.rows_at_one_end(view, side == "first", settings.recent_frames)
            return [view.moment(row, 0) for row in rows]
    scores = question_scores(scope)
    if not (scope.options or scores.matches.any()):
        if has_words or (plan.intent == "check" and plan.subjects):
            return []
        best = scores.scale(float(scores.significance[view.inside].max()))
        if best < settings.min_similarity and (plan.subjects or not view.filtered):
            return []
    among = select.event_at_one_end(view, scores, side == "first") if plan.pick and side else None
    fused = scores.fused - (scores.scale.unit * nearness(scope) / 2 if among is None else 0)
    if scope.options:  # the frame that answers it shows one of the options too
        of_options = np.max([scope.scores(each).fused for each in scope.options], axis=0)
        fused = (fused + _WEIGHT_OF_THE_OPTIONS * of_options) / (1 + _WEIGHT_OF_THE_OPTIONS)
    scores = replace(scores, fused=np.asarray(fused, np.float32))
    count = 1 if has_words and not scope.options else settings.retrieved_frames
    return select.best_frames(view, scores, count, among)


def nearness(scope: Scope) -> Floats:
    """What each keyframe loses for its distance from the end of the scope that is meant."""
    view, side = scope.view, side_of(scope)
    if side is None:
        return np.zeros(len(view.inside), np.float32)
    times = view.table.start if side == "first" else -view.table.end
    distances = times - times[view.inside].min()
    return np.asarray(distances / _SECONDS_OF_A_DEVIATION, np.float32)


def _prior(scope: Scope, frames: Sequence[Moment]) -> Floats:
    """How far each option stands out where the frames were taken, above its fit elsewhere.

    A wrong option often names what is in view all the time.
    """
    view, table = scope.view, scope.view.table
    rows = np.flatnonzero(np.isin(table.id, [each.keyframe or 0 for each in frames]))
    relevance: Floats = np.zeros(len(table.id), np.float32)
    if any(each.score for each in frames):  # they were searched for, so others may be as good
        rows, relevance = np.flatnonzero(view.inside), 2 * question_scores(scope).significance
    fits = np.array([scope.scores(each).significance for each in scope.options])
    is_about_all = any(each.tier == "abstract" for each in frames)
    if not is_about_all and view.inside.sum() >= _ROWS_FOR_A_BASELINE:
        fits -= fits[:, view.inside].mean(axis=1, keepdims=True)
    totals = scipy.special.logsumexp((relevance + fits)[:, rows], axis=1)
    return np.asarray(totals - totals.max(), np.float32)


def change(scope: Scope) -> Evidence | None:
    """Shows the subject when it is first and last in view."""
    if not scope.has_frames:
        return None
    view = scope.view
    scores = scope.scores(scope.subject) if scope.plan.subjects else None
    if scores and not (scope.options or scores.matches.any()):
        return None
    if scores is None or (scope.plan.since and scope.plan.until):
        ends = [select.rows_at_one_end(view, is_first, 1)[0] for is_first in (True, False)]
    else:
        rows = np.flatnonzero(scores.matches).tolist() or select.close_rows(view, scores)
        rows.sort(key=view.position)
        quarter = max(1, len(rows) // 4)
        ends = [
            max(part, key=scores.fused.__getitem__)
            for part in (rows[:quarter], rows[::-1][:quarter])
        ]
    return for_the_model(scope, [view.moment(row, 0) for row in dict.fromkeys(ends)])
