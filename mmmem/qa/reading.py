"""Answers from English words by extraction: a reranker picks passages, and a reader marks the span.

A small video-LLM invents what it did not read, and never says that the answer is not there.
"""

import re
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mmmem.qa.evidence import Evidence
from mmmem.qa.replies import asks_for_an_amount, has_an_amount
from mmmem.qa.scope import Scope
from mmmem.qa.statements import timeline
from mmmem.qa.transcript import SPOKEN, as_moment, versions_of
from mmmem.retrieval.text import ScoredPassage, best_passages, passages_in_view
from mmmem.store.tiers.texts import BY_HAND, content_words
from mmmem.types import Moment, Passage

_CANDIDATES, _READ, _NEIGHBOURS, _NEAR_SECONDS = 16, 4, 2, 30
# These are logits: of the reranker, of both models together, and on the next line of the reader.
_RELEVANT, _ANSWERED = -4.5, -3.6
_SURE, _MARKED, _UNLIKELY, _NOT_THERE = 3.0, -3.0, -9.0, -13.5
_QUOTED, _SHARE_OF_A_SPAN = 2, 0.5
_INTENTS = "detail", "check", "count", "compare", "duration", "list"


class Reading(NamedTuple):
    span: str
    cited: list[Moment]
    """The passage that has the span, and then the others, the most relevant first."""
    relevance: float
    margin: float
    """The reader's log-odds for the span against there being no answer."""

    @property
    def is_relevant(self) -> bool:
        return self.relevance >= _RELEVANT

    @property
    def is_marked(self) -> bool:
        return self.margin >= _MARKED

    @property
    def is_answer(self) -> bool:
        return self.relevance + self.margin >= _ANSWERED

    @property
    def is_likely(self) -> bool:
        """Whether one of the two models is fairly sure."""
        return self.margin > 0 or (self.is_relevant and self.margin >= _UNLIKELY)

    def settles(self, scope: Scope) -> bool:
        """Whether the frames can add nothing. The reader also marks what is only on the topic."""
        plan = scope.plan
        if not scope.has_frames or plan.channel == "said":
            return True
        if plan.channel:
            return self.is_marked
        is_shown = bool(plan.subjects) and scope.is_seen(scope.subject)
        if not is_shown or asks_for_an_amount(scope.inquiry.text):
            return self.is_answer or self.is_likely or (self.is_marked and not is_shown)
        return self.margin >= _SURE or (self.is_likely and not self.is_answer)

    def as_evidence(self, scope: Scope) -> Evidence:
        """The span with its quotation, or else the nearest quotations as no more than that."""
        if self.is_answer and scope.plan.intent in ("detail", "count", "duration"):
            span, text = self.span[:1].upper() + self.span[1:], self.cited[0].text
            is_denied = re.search(rf"(?:not|n't|never) (?:\w+ )?{re.escape(self.span)}", text)
            is_sure = self.margin >= _SURE or asks_for_an_amount(scope.inquiry.text)
            is_brief = is_sure and 0 < len(span) < _SHARE_OF_A_SPAN * len(text) and not is_denied
            told = f"{span}.\n" * is_brief + timeline(scope.view, self.cited[:1])
            return Evidence(self.cited, told=told)
        lines = timeline(scope.view, self.cited[: _QUOTED + (scope.plan.intent == "compare")])
        if self.is_answer:
            return Evidence(self.cited, told=lines)
        is_absent = self.margin < _NOT_THERE or not (self.is_relevant or self.is_marked)
        lead = "I did not find that. " * is_absent
        return Evidence(
            self.cited, told=f"{lead}The nearest words are:\n{lines}", abstains=is_absent
        )


def read(scope: Scope) -> Reading | None:
    """None unless an open question and its best passage are both in English."""
    plan, models, view, question = scope.plan, scope.models, scope.view, scope.inquiry.text
    is_about_a_time = plan.pick in ("start", "end") and not (plan.subjects or plan.channel)
    if scope.options or is_about_a_time or not (plan.is_english and scope.has_words):
        return None
    if not (models.is_small and plan.intent in _INTENTS and (found := _candidates(scope))):
        return None
    if not (_is_english(scope, found[0].passage) and models.readers):
        return None
    reranker, reader = models.readers
    logits = reranker.logits(question, [_as_text(each.passage) for each in found])
    found = [found[n] for n in np.argsort(-logits, kind="stable")]
    own = [each for each in found if each.passage.source == found[0].passage.source][:_READ]
    passages = {each.passage for each in own} | set(_around(scope, own[0].passage))
    in_order = sorted(passages, key=lambda each: (each.origin, each.start))
    texts = [f"{_as_text(each)} " for each in in_order]
    first, last, margin = reader.span(question, "".join(texts))
    ends = list(accumulate(map(len, texts)))
    source = in_order[place := min(int(np.searchsorted(ends, first, "right")), len(ends) - 1)]
    span = "".join(texts)[first : min(last, ends[place])]
    if asks_for_an_amount(question) and not has_an_amount(span):
        # The reader marks the thing if it misses its amount, so it gets each passage alone.
        margin = min(margin, _UNLIKELY)
        for each in own:
            first, last, own_margin = reader.span(question, text := _as_text(each.passage))
            if has_an_amount(text[first:last]) and own_margin > margin:
                source, span, margin = each.passage, text[first:last], own_margin
    if margin >= _MARKED and (scored := [each for each in found if each.passage == source]):
        # A later statement replaces it, but a later sentence on the same topic does not.
        for other in versions_of(view, scored[0], found, plan.pick):
            if other is scored[0]:
                break
            first, last, own_margin = reader.span(question, text := _as_text(other.passage))
            if own_margin > 0 or other.passage.origin == "correction":
                source, span, margin = other.passage, text[first:last], max(margin, own_margin)
                break
    cited = {each.passage: as_moment(view, each) for each in own}
    if margin >= _MARKED:
        cited = {source: view.passage_moment(source, cited[own[0].passage].score)} | cited
    scope.notes.append(f"the words fit by {logits.max():.1f}, and have {span!r} by {margin:.1f}")
    return Reading(span.strip(" .,;:?!"), list(cited.values()), float(logits.max()), margin)


def _candidates(scope: Scope) -> list[ScoredPassage]:
    """Those of the channel that the plan names, if it has any. Scraps of a word say nothing."""
    view, channel = scope.view, scope.plan.channel
    found = best_passages(view, scope.inquiry.text, scope.models, scope.settings.recall, 64)
    found = [each for each in found if content_words(each.passage.text)]
    asked_for = [e for e in found if (channel == "said") == (e.passage.origin in SPOKEN)]
    return (asked_for if channel == "written" and asked_for else found)[:_CANDIDATES]


def _is_english(scope: Scope, passage: Passage) -> bool:
    if passage.language:
        return passage.language.startswith("en")
    return scope.models.planner.plan(passage.text[:200]).is_english


def _around(scope: Scope, passage: Passage) -> list[Passage]:
    """The sentences on either side, since an answer often follows the sentence that names it."""
    if passage.origin in (*BY_HAND, "screen"):
        return []
    stream = scope.view.stream_named(passage.source).id
    alike = [each for each in passages_in_view(scope.view, stream) if each.origin == passage.origin]
    place = alike.index(passage)
    near = alike[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1]
    return [each for each in near if abs(each.start - passage.start) <= _NEAR_SECONDS]


def _as_text(passage: Passage) -> str:
    return passage.text.replace("\n", ", ")
