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
_NAMES_THE_FOOTAGE = re.compile(
    r"\b(?:video|clip|footage|recording|now|ever|summar\w+|start|end|beginning)\b", re.IGNORECASE
)

_TURNS_READ, _TURNS_KEPT = 2, 100


class Turn(NamedTuple):
    question: str
    """The question after query rewriting."""
    answer: Answer


class FollowUp(NamedTuple):
    question: str
    filters: dict[str, Any]
    search_text: str | None = None
    """What to search for, if that is not the question itself."""
    same_evidence: bool = False
    asks_when: bool = False


def understood(question: str, turns: Sequence[Turn]) -> FollowUp:
    """Rewrites a follow-up so that it stands alone, or marks it as about the last evidence."""
    if not turns:
        return FollowUp(question, {})
    last, bare = turns[-1], _LEAD_IN.sub("", question) or question
    if another := _ANOTHER.fullmatch(question):
        return FollowUp(_with_subject(another["thing"], last.question), {})
    if not (evidence := last.answer.evidence):
        return FollowUp(question, {})
    if beside := _BESIDE.search(bare):
        is_after = bool(beside["after"] or beside["then"])
        return _beside(bare, _BESIDE.sub("", bare), evidence[0], is_after)
    if _WHEN.fullmatch(bare):
        return FollowUp(bare, {}, same_evidence=True, asks_when=True)
    return FollowUp(bare, {}, same_evidence=_keeps_evidence(bare))


def _keeps_evidence(question: str) -> bool:
    if _NAMES_THE_FOOTAGE.search(question) or names_a_time(question):
        return False
    back, own = _POINTS_BACK.search(question), _NAMES_ITS_OWN.search(question)
    if own:  # "Is it near the tree?" keeps it, but "Where did he put the keys?" does not
        is_yes_or_no = _AUXILIARY.match(question) and "about" not in own[0].lower()
        return bool(back and is_yes_or_no and back.start() < own.start())
    is_whole = _AUXILIARY.search(question) or _ASKS_FOR_ANY.search(question)
    return bool(back) or (len(question.split()) <= 3 and not is_whole)


def _with_subject(thing: str, question: str) -> str:
    """Asks the previous question about another thing, for "And the bus?"."""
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
    """Asks about one side of the anchor, or about that side's edge if no subject is named."""
    # The anchor's own edge is excluded, or it would be found again at the end of the footage.
    filters: dict[str, Any] = {"sources": (anchor.source,)}
    if is_after:
        filters["after"] = math.nextafter(anchor.end, math.inf)
    else:
        filters["before"] = math.nextafter(anchor.start, -math.inf)
    if names_nothing(asked):
        search_text = f"{asked.rstrip('?. ')} at the {'start' if is_after else 'end'}?"
    else:
        search_text = f"{asked} {'first' if is_after else 'last'}"
    return FollowUp(question if asked.strip("?. ") else "What happens?", filters, search_text)


class Chat:
    """A conversation that `Memory.chat` starts. `turns` has its last 100 questions and answers."""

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
        self._revision = store.revision()
        self.turns: list[Turn] = []

    def ask(
        self,
        question: str,
        options: Sequence[str] | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Answers as `Memory.ask` does, but "it" and "after that" refer to the last answer.

        Args:
            question: A new question, or a follow-up such as "And the bus?".
            options: Up to 26 answers to choose from. Without them the answer is free text.
            on_text: Is called with each piece of the answer as it is generated.
        """
        question, options = checked_question(question, options)
        self._flush()
        if self._revision.is_stale():
            self.turns, self._revision = [], self._store.revision()
        follow_up = understood(question, [self._widened(turn) for turn in self.turns[-1:]])
        asked = follow_up.question
        if follow_up.same_evidence:
            evidence = self._last_evidence(follow_up, options)
            earlier = (f"Question: {q}\nAnswer: {a.answer}\n" for q, a in self.turns[-_TURNS_READ:])
            asked = f"{''.join(earlier)}Question: {asked}"
        else:
            query = make_query(follow_up.search_text or asked, **self._filters)
            query = narrowed(query, **follow_up.filters)
            evidence = find_evidence(self._store, query, options, self._models, self._settings)
        self._store.budget.note_uses(evidence.moments)
        answer = answer_from(evidence, asked, options, self._models, self._settings.answer, on_text)
        self.turns = [*self.turns, Turn(follow_up.question, answer)][-_TURNS_KEPT:]
        return answer

    def _last_evidence(self, follow_up: FollowUp, options: Sequence[str]) -> Evidence:
        moments = self.turns[-1].answer.evidence
        first = moments[0]
        date = f" ({first.at})" if first.at else ""
        told = f"At {format_seconds(first.time)} of {first.source}{date}."
        return Evidence(moments, told=told if follow_up.asks_when and not options else None)

    def _widened(self, turn: Turn) -> Turn:
        """Widens the first cited frame to its event, since "after that" means after the event."""
        moments = [self._event_of(each) for each in turn.answer.evidence[:1]]
        return turn._replace(answer=replace(turn.answer, evidence=moments))

    def _event_of(self, moment: Moment) -> Moment:
        if moment.tier in ("text", "objects"):
            return moment
        with view_of(self._store, Query(sources=(moment.source,))) as view:
            row = view.row_at(view.stream_named(moment.source).id, moment.time)
            if row is None:
                return moment
            return view.moment(row, 0, view.table.event_rows(row).tolist())
