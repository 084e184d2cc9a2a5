"""Retrieves the speech, on-screen text and notes that the video-LLM reads for a question."""

import re
from collections.abc import Sequence

import numpy as np

from mmmem.qa.anchors import Prefer
from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import names_nothing, route
from mmmem.retrieval.text import ScoredPassage, best_passages, passages_in_view
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import BY_HAND
from mmmem.types import Moment, Passage

_SPOKEN = (
    r"say(?:s|ing)?|said|tell(?:s|ing)?(?! me)|told|mention(?:s|ed)?|"
    r"talk(?:s|ed|ing)?(?= about|\W*$)|"
    r"speak(?:s|ing)?(?= of| about|\W*$)|spoken?|discuss(?:es|ed)?|explain(?:s|ed)|announce[sd]?|"
    r"hear|heard|speakers?|narrators?|subtitles?|subtitled|transcript|according"
)
_WRITTEN = r"written|slides?|notes?|noted|words?|text"
_ASKS_FOR_WORDS = re.compile(rf"\b(?:{_SPOKEN}|{_WRITTEN})\b", re.IGNORECASE)
_ASKS_FOR_WRITING = re.compile(
    rf"\b(?:{_WRITTEN}|signs?|screen|caption|label|board)\b", re.IGNORECASE
)
_ANYONE = re.compile(r"\b(?:some|any)(?:one|body|thing)\b", re.IGNORECASE)
_ASKS_FOR_A_STATE = re.compile(
    r"\b(?:where|when|who|what (?:time|day)|how (?:much|many))\b", re.IGNORECASE
)
# A question is less like its answer than a paraphrase is.
_SLACK, _SLACK_IF_ASKED, _MARGIN = 0.08, 0.25, 0.15
_SAME_TOPIC, _SAME_STATEMENT = 0.45, 0.7
_NEIGHBOUR_SECONDS = 2.5


def select_passages(
    view: View, inquiry: Inquiry, frames: Sequence[Moment], prefer: Prefer
) -> tuple[list[Moment], bool]:
    """Returns the passages, and whether the model reads them in place of the frames."""
    passages, most = passages_in_view(view), inquiry.settings.answer.passages
    if not (passages and most):
        return [], False
    text = inquiry.text
    wants_words = bool(_ASKS_FOR_WORDS.search(text)) or not view.inside.any()
    only_speech = wants_words and not _ASKS_FOR_WRITING.search(text)
    topic = _ANYONE.sub(" ", _ASKS_FOR_WORDS.sub(" ", text))
    if names_nothing(topic):
        way = route(topic).way
        if way != "whole" and not wants_words:
            return [], False
        spoken = [each for each in passages if each.origin != "screen"] if only_speech else []
        end = {"present": "last", "opening": "first"}.get(way, prefer)
        chosen = _sample(spoken or passages, end, most)
        return [view.passage_moment(each, 0) for each in chosen], bool(spoken)
    found = _matching(view, inquiry, " ".join(topic.split()), wants_words)
    if not found:
        has_speech = any(each.origin in ("speech", "subtitle") for each in passages)
        return [], only_speech and not inquiry.options and has_speech
    found = _without_outdated(view, found, prefer, text, wants_words)[:most]
    scores = {each.passage: each.score for each in found}
    scores = dict.fromkeys(_around(found[0].passage, passages), 0.0) | scores
    words = [view.passage_moment(each, score) for each, score in scores.items()]
    words.sort(key=lambda moment: -moment.score)
    beats_frames = found[0].score > max((frame.score for frame in frames), default=0)
    is_relevant = found[0].relevance >= inquiry.settings.recall.min_meaning
    if not (beats_frames or wants_words or is_relevant):
        return [], False
    return words, only_speech or (beats_frames and found[0].passage.origin != "screen")


def _matching(view: View, inquiry: Inquiry, topic: str, wants_words: bool) -> list[ScoredPassage]:
    settings, count = inquiry.settings.recall, 16 * inquiry.settings.answer.passages
    found = best_passages(view, topic, inquiry.models, settings, count)
    threshold = settings.min_meaning - (_SLACK_IF_ASKED if wants_words else _SLACK)
    if wants_words and inquiry.options:  # an option must be chosen in any case
        threshold = -1
    threshold = max(threshold, found[0].relevance - _MARGIN)
    return [each for each in found if each.relevance >= threshold or each.has_all_words]


def _without_outdated(
    view: View, found: list[ScoredPassage], prefer: Prefer, question: str, wants_words: bool
) -> list[ScoredPassage]:
    """Keeps the newest of the passages that state one thing differently, or the oldest if asked.

    A small model that reads both answers with either. "What was said about it?" gets them all.
    """
    if wants_words and not prefer:
        return found
    best, asks_for_a_state = found[0], prefer or _ASKS_FOR_A_STATE.search(question)

    def conflicts(other: ScoredPassage) -> bool:
        is_by_hand = other.passage.origin in BY_HAND or best.passage.origin in BY_HAND
        threshold = _SAME_TOPIC if asks_for_a_state or is_by_hand else _SAME_STATEMENT
        return (
            other is best
            or bool(other.embedding @ best.embedding >= threshold)
            or (bool(asks_for_a_state) and other.has_all_words and best.has_all_words)
        )

    def age(each: ScoredPassage) -> tuple[float, int]:
        passage = each.passage
        time = passage.end if passage.origin == "correction" else passage.start
        return view.order(view.stream_named(passage.source).id, time), passage.id or 0

    versions = sorted(filter(conflicts, found), key=age)
    kept = versions[0 if prefer == "first" else -1]
    return [kept, *(each for each in found if each not in versions)]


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


def _sample(passages: Sequence[Passage], end: str | None, most: int) -> Sequence[Passage]:
    """The two passages at one end, or else the longest in each of many equal parts."""
    if end:
        return passages[:2] if end == "first" else passages[-2:]
    parts = np.array_split(np.arange(len(passages)), min(len(passages), 3 * most))
    return [max((passages[n] for n in part), key=lambda each: len(each.text)) for part in parts]
