"""A conversation with a memory, whose follow-ups are rewritten as queries. It is kept in RAM."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.io.times import format_seconds
from mmmem.qa.answer import answer_from, find_evidence
from mmmem.qa.choice import checked_question
from mmmem.qa.evidence import Evidence
from mmmem.qa.premise import premise_of
from mmmem.qa.routing import names_nothing
from mmmem.qa.time_filter import narrowed
from mmmem.qa.time_phrases import names_a_time
from mmmem.retrieval.query import make_query
from mmmem.retrieval.view import view_of
from mmmem.store.store import Store
from mmmem.types import Answer, Moment, Query

_LEAD_IN = re.compile(r"^(?:(?:and|but|so|ok(?:ay)?)\b,? *)+", re.IGNORECASE)
_BESIDE = re.compile(
    r"\b(?:(?P<after>after (?:that|this|it)|afterwards?|then|next)|before (?:that|this|it))\W*$"
    r"|^(?P<then>then)\b",
    re.IGNORECASE,
)
_ANOTHER = re.compile(
    r"(?:(?:and )?(?:what|how) about|and) (?P<thing>(?:the|an?|my|our) .+?)\W*", re.IGNORECASE
)
_WHEN = re.compile(
    r"(?:when|(?:at )?what time)(?: (?:was|is|did) (?:that|this|it)(?: happen)?)?\W*", re.IGNORECASE
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|he|him|his|she|her|they|them|their|the same)\b"
    r"|\b(?:that|those|(?<!\bis )(?<!\bare )(?<!\bwere )there)\W*$|\bthat one\b",
    re.IGNORECASE,
)
_NAMES_ITS_OWN = re.compile(r"\b(?:the|an?|my|our) (?!same\b)|\babout \w", re.IGNORECASE)
_AUXILIARY = re.compile(r"\b(?:is|are|was|were|(?P<do>do|does|did|can|will))\b", re.IGNORECASE)
_NOUN_PHRASE = re.compile(
    r"\b(?:the|an?|my|our) .+?"
    r"(?:(?P<placed>(?= (?:in|on|at|to|by|with|near|from|of|under|behind)\b))"
    r"|(?= (?:the|an?|my|our)\b|\W*$))",
    re.IGNORECASE,
)
_ASKS_FOR_ANY = re.compile(r"\b(?:any|some)(?:one|body|thing)?\b(?! else)", re.IGNORECASE)
_EVEN_SO = re.compile(
    r"\b(?:video|clip|footage|recording|now|ever|summar\w+|start|end|beginning)\b", re.IGNORECASE
)

_TURNS_READ, _TURNS_KEPT = 2, 100


class Turn(NamedTuple):
    question: str
    """As it was understood."""
    answer: Answer


class FollowUp(NamedTuple):
    question: str
    filters: dict[str, Any]
    sought: str | None = None
    """What to look for, where that is not the question."""
    same_evidence: bool = False
    asks_when: bool = False


def understood(question: str, turns: Sequence[Turn]) -> FollowUp:
    if not turns:
        return FollowUp(question, {})
    last, bare = turns[-1], _LEAD_IN.sub("", question) or question
    if another := _ANOTHER.fullmatch(question):
        return FollowUp(_asked_of(another["thing"], last.question), {})
    if not (evidence := last.answer.evidence):
        return FollowUp(question, {})
    if beside := _BESIDE.search(bare):
        return _beside(
            bare, _BESIDE.sub("", bare), evidence[0], bool(beside["after"] or beside["then"])
        )
    if _WHEN.fullmatch(bare):
        return FollowUp(bare, {}, same_evidence=True, asks_when=True)
    return FollowUp(bare, {}, same_evidence=_stays_there(bare))


def _stays_there(question: str) -> bool:
    if _EVEN_SO.search(question) or names_a_time(question):
        return False
    back, own = _POINTS_BACK.search(question), _NAMES_ITS_OWN.search(question)
    if own:  # "Is it near the tree?" stays, but "Where did he put the keys?" does not
        is_yes_or_no = _AUXILIARY.match(question) and "about" not in own[0].lower()
        return bool(back and is_yes_or_no and back.start() < own.start())
    is_whole = _AUXILIARY.search(question) or _ASKS_FOR_ANY.search(question)
    return bool(back) or (len(question.split()) <= 3 and not is_whole)


def _asked_of(thing: str, question: str) -> str:
    verb, subject = _AUXILIARY.search(question), premise_of(question)
    if verb and (verb["do"] or not subject) and (named := _NOUN_PHRASE.search(question)):
        # In "Did the boat sink?" and "Is the boat red?", the last word is what is asked.
        words = named[0].lower().split()
        ends_in_predicate = verb["do"] or named["placed"] is None or words[-1].endswith("ing")
        if words[2:] and ends_in_predicate and not question[verb.end() :].startswith(" there"):
            words.pop()
        subject = " ".join(words)
    if not subject or (at := question.lower().find(subject)) < 0:
        return f"Describe {thing}."
    return question[:at] + thing + question[at + len(subject) :]


def _beside(question: str, asked: str, anchor: Moment, is_after: bool) -> FollowUp:
    """Words that name nothing ask for the edge of what lies on that side."""
    # The edge is left out, or at the end of what may be asked about it would be found again.
    filters = (
        {"after": math.nextafter(anchor.end, math.inf)}
        if is_after
        else {"before": math.nextafter(anchor.start, -math.inf)}
    )
    edge = "at the start" if is_after else "at the end"
    sought = (
        f"{asked.rstrip('?. ')} {edge}?"
        if names_nothing(asked)
        else f"{asked} {'first' if is_after else 'last'}"
    )
    return FollowUp(
        question if asked.strip("?. ") else "What happens?",
        filters | {"sources": (anchor.source,)},
        sought,
    )


class Chat:
    def __init__(
        self,
        store: Store,
        models: Models,
        settings: Settings,
        flush: Callable[[], None],
        **filters: Any,
    ) -> None:
        self._store, self._models, self._settings = store, models, settings
        self._flush, self._filters = flush, filters
        self._read = store.revision()
        self.turns: list[Turn] = []

    def ask(
        self,
        question: str,
        options: Sequence[str] | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """As `Memory.ask`, but "it", "and the bus?" and "after that" refer to the last answer."""
        question, options = checked_question(question, options)
        self._flush()
        if self._read.is_stale():
            self.turns, self._read = [], self._store.revision()
        meant = understood(question, [self._widened(turn) for turn in self.turns[-1:]])
        asked = meant.question
        if meant.same_evidence:
            evidence = self._last_evidence(meant, options)
            earlier = (f"Question: {q}\nAnswer: {a.answer}\n" for q, a in self.turns[-_TURNS_READ:])
            asked = f"{''.join(earlier)}Question: {asked}"
        else:
            query = narrowed(make_query(meant.sought or asked, **self._filters), **meant.filters)
            evidence = find_evidence(self._store, query, options, self._models, self._settings)
        self._store.budget.note_uses(evidence.moments)
        answer = answer_from(evidence, asked, options, self._models, self._settings.answer, on_text)
        self.turns = [*self.turns, Turn(meant.question, answer)][-_TURNS_KEPT:]
        return answer

    def _last_evidence(self, meant: FollowUp, options: Sequence[str]) -> Evidence:
        moments = self.turns[-1].answer.evidence
        first = moments[0]
        date = f" ({first.at})" if first.at else ""
        told = f"At {format_seconds(first.time)} of {first.source}{date}."
        return Evidence(moments, told=told if meant.asks_when and not options else None)

    def _widened(self, turn: Turn) -> Turn:
        """What comes after a frame is what comes after its whole event."""
        moments = [self._event_of(each) for each in turn.answer.evidence[:1]]
        return turn._replace(answer=replace(turn.answer, evidence=moments))

    def _event_of(self, moment: Moment) -> Moment:
        if moment.tier in ("text", "objects"):
            return moment
        with view_of(self._store, Query(sources=(moment.source,))) as view:
            row = view.row_at(view.stream_named(moment.source).id, moment.time)
            return (
                moment if row is None else view.moment(row, 0, view.table.event_rows(row).tolist())
            )
