"""Retrieves the speech, on-screen text and notes that bear on a question."""

from collections.abc import Sequence

import numpy as np

from mmmem.qa.evidence import Inquiry
from mmmem.retrieval.frames import SCALE_WITHOUT_FRAMES
from mmmem.retrieval.text import ScoredPassage, best_passages, passages_in_view
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import BY_HAND
from mmmem.types import Moment, Passage, Pick

SPOKEN = "speech", "subtitle"
# A question is less like its answer than a paraphrase is.
_SLACK, _SLACK_IF_ASKED, _MARGIN = 0.08, 0.25, 0.15
_SAME_TOPIC, _SAME_STATEMENT = 0.45, 0.7
_NEIGHBOUR_SECONDS, _CANDIDATES = 2.5, 64


def as_moment(view: View, found: ScoredPassage) -> Moment:
    return view.passage_moment(found.passage, SCALE_WITHOUT_FRAMES(found.significance))


def matching_passages(view: View, inquiry: Inquiry, text: str) -> list[ScoredPassage]:
    """The best first. The channel that the plan names lowers the bar for its own passages."""
    settings, channel = inquiry.settings.recall, inquiry.plan.channel
    is_question = text == inquiry.text

    def is_enough(each: ScoredPassage) -> bool:
        is_asked_for = channel and (channel == "said") == (each.passage.origin in SPOKEN)
        slack = _SLACK_IF_ASKED if is_asked_for else _SLACK * is_question
        return each.relevance >= settings.min_meaning - slack

    found = list(
        filter(is_enough, best_passages(view, text, inquiry.models, settings, _CANDIDATES))
    )
    return [e for e in found if e.has_all_words or e.relevance >= found[0].relevance - _MARGIN]


def select_passages(view: View, inquiry: Inquiry, *rankings: list[ScoredPassage]) -> list[Moment]:
    """The passages that several rankings agree on best, and the sentences around the first."""
    totals: dict[Passage, float] = {}
    scored: dict[Passage, ScoredPassage] = {}
    for each in (each for ranking in rankings for each in ranking):
        totals[each.passage] = totals.get(each.passage, 0) + each.relevance
        scored[each.passage] = max(each, scored.get(each.passage, each), key=lambda e: e.relevance)
    if not (found := sorted(scored.values(), key=lambda each: -totals[each.passage])):
        return []
    if not inquiry.plan.pick:  # the first or the last mention may be in another recording
        found = [each for each in found if each.passage.source == found[0].passage.source]
    found = _without_outdated(view, found, inquiry)[: inquiry.settings.answer.passages]
    beside = set(_around(found[0].passage, passages_in_view(view))) - {e.passage for e in found}
    neighbours = (view.passage_moment(each, 0) for each in sorted(beside, key=lambda p: p.start))
    best, *others = (as_moment(view, each) for each in found)
    return [best, *neighbours, *others]


def _without_outdated(
    view: View, found: list[ScoredPassage], inquiry: Inquiry
) -> list[ScoredPassage]:
    """A small model that reads two versions of a statement answers with either.

    "What was said about it?" gets them all.
    """
    if inquiry.plan.channel and not inquiry.plan.pick:
        return found
    kept, *outdated = versions_of(view, found[0], found, inquiry.plan.pick)
    return [kept, *(each for each in found if each is not kept and each not in outdated)]


def versions_of(
    view: View, best: ScoredPassage, found: Sequence[ScoredPassage], pick: Pick | None
) -> list[ScoredPassage]:
    """The passages that state what `best` does: the newest first, unless the first is asked for."""

    def conflicts(other: ScoredPassage) -> bool:
        is_by_hand = other.passage.origin in BY_HAND or best.passage.origin in BY_HAND
        threshold = _SAME_TOPIC if pick or is_by_hand else _SAME_STATEMENT
        return (
            other is best
            or bool(other.embedding @ best.embedding >= threshold)
            or (bool(pick) and other.has_all_words and best.has_all_words)
        )

    def age(each: ScoredPassage) -> tuple[float, int]:
        passage = each.passage
        time = passage.end if passage.origin == "correction" else passage.start
        return view.order(view.stream_named(passage.source).id, time), passage.id or 0

    return sorted(filter(conflicts, found), key=age, reverse=pick not in ("first", "start"))


def _around(passage: Passage, passages: Sequence[Passage]) -> list[Passage]:
    """The sentence on either side, which may hold the answer; or the rest of its slide."""
    alike = [p for p in passages if (p.source, p.origin) == (passage.source, passage.origin)]
    if passage.origin == "screen":
        return [p for p in alike if p.start < passage.end and passage.start < p.end][-4:]
    place = alike.index(passage)
    return [
        each
        for each in alike[max(0, place - 1) : place + 2]
        if max(each.start - passage.end, passage.start - each.end) <= _NEIGHBOUR_SECONDS
        and passage.origin not in BY_HAND
    ]


def of_channel(view: View, channel: str | None, side: str | None = None) -> list[Passage]:
    """A channel's passages in order of time, or all if it has none; with `side`, that end's two."""
    passages = sorted(
        passages_in_view(view), key=lambda p: view.order(view.stream_named(p.source).id, p.start)
    )
    own = [each for each in passages if (channel == "said") == (each.origin in SPOKEN)]
    passages = own if channel and own else passages
    return {"first": passages[:2], "last": passages[-2:]}.get(side or "", passages)


def spread(passages: Sequence[Passage], count: int) -> list[Passage]:
    """The longest in each of `count` equal parts."""
    parts = np.array_split(np.arange(len(passages)), max(1, min(len(passages), count)))
    return [max((passages[n] for n in p), key=lambda each: len(each.text)) for p in parts if p.size]
