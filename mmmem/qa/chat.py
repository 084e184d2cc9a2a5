"""A conversation with a memory, whose follow-ups build on the last plan. It is kept in RAM."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.io.times import format_seconds
from mmmem.qa.answer import answer_from, find_evidence
from mmmem.qa.choice import checked_question
from mmmem.qa.evidence import Evidence
from mmmem.qa.planning import make_plan
from mmmem.qa.time_filter import narrowed
from mmmem.qa.tools.planner import by_tools
from mmmem.retrieval.query import Filters, make_query
from mmmem.retrieval.view import view_of
from mmmem.store.store import Store
from mmmem.store.tiers.texts import content_words
from mmmem.types import Answer, Moment, PlacePlan, Query, QuestionPlan

_TURNS_READ, _TURNS_KEPT = 2, 100
_ON_THE_SAME_EVIDENCE = "detail", "check", "describe", "compare"


class Turn(NamedTuple):
    question: str
    """The question, with the subject that a follow-up such as "And the bus?" put in it."""
    answer: Answer


def asked_again(plan: QuestionPlan, last: QuestionPlan) -> QuestionPlan:
    """The last plan, with the parts that a follow-up such as "And the bus?" names."""
    text = last.text
    if plan.subjects and last.subjects:
        text = text.replace(last.subjects[0], plan.subjects[0])
    elif plan.subjects:
        text = f"{text} {plan.text}"
    named = ("subjects", "videos", "pick", "after", "before", "during", "since", "until")
    changes = {name: value for name in named if (value := getattr(plan, name)) not in (None, ())}
    if changes.keys() - {"subjects", "videos", "pick"}:  # a new time replaces all of the old one
        changes = dict.fromkeys(named[3:]) | changes
    if last.place and plan.subjects:
        part = "subjects" if last.place.subjects else "landmarks"
        changes["place"] = replace(last.place, **dict[str, Any]({part: plan.subjects[:1]}))
    return replace(last, **changes, text=text, found=())


def with_last_place(place: PlacePlan, last: Answer) -> PlacePlan:
    """ "How do I get there?" is about what the last answer showed."""
    earlier = last.plan.place if last.plan else None
    needs_a_landmark = place.relation in ("in", "on", "under", "beside", "between", "nearest")
    if place.relation == "rooms" or (place.landmarks if needs_a_landmark else place.subjects):
        return place
    if earlier is None:
        named = _subjects_of(last)[:1]
    elif earlier.subjects or earlier.relation == "in":
        named = earlier.subjects or earlier.landmarks
    else:
        named = tuple(each.text for each in last.evidence[:1]) or earlier.landmarks
    return replace(place, landmarks=named) if needs_a_landmark else replace(place, subjects=named)


def side_asked_for(plan: QuestionPlan) -> str | None:
    """Whether a follow-up asks for what is "after" or "before" the last evidence."""
    for relation in "after", "before":
        # An event such as "that" or "danach" is the last evidence, and a longer one is new.
        if (event := getattr(plan, relation)) and len(content_words(event)) <= (
            not plan.is_english
        ):
            return relation
    is_bare = plan.intent == "describe" and not (plan.after or plan.before)
    return {"first": "after", "last": "before"}.get(plan.pick or "") if is_bare else None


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
        *,
        on_evidence: Callable[[list[Moment]], None] | None = None,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Answers as `Memory.ask` does, but "it" and "after that" refer to the last answer.

        Args:
            question: A new question, or a follow-up such as "And the bus?".
            options: Up to 26 answers to choose from. Without them the answer is free text.
            on_text: Is called with each piece of the answer as it is generated.
            on_evidence: Is called with the cited moments, before `on_text`.
            filters: `after`, `before` and `source`, for this question in place of the chat's.
        """
        question, options = checked_question(question, options)
        self._flush()
        if self._revision.is_stale():
            self.turns, self._revision = [], self._store.revision()
        chosen: dict[str, Any] = {**self._filters, **filters}
        query = make_query(question, **chosen)
        earlier = [(q, a.answer) for q, a in self.turns[-_TURNS_READ:]]
        asked = question
        evidence = by_tools(self._store, query, options, self._models, self._settings, earlier)
        if evidence is None:
            question, asked, evidence = self._by_plan(question, options, query)
        self._store.budget.note_uses(evidence.moments)
        if on_evidence:
            on_evidence(evidence.moments)
        answer = answer_from(evidence, asked, options, self._models, self._settings.answer, on_text)
        self.turns = [*self.turns, Turn(question, answer)][-_TURNS_KEPT:]
        return answer

    def _by_plan(
        self, question: str, options: Sequence[str], query: Query
    ) -> tuple[str, str, Evidence]:
        """Returns the question as it is kept and as the model reads it, with its evidence."""
        plan = make_plan(self._store, query, options, self._models)
        last = self.turns[-1].answer if self.turns else None
        if last and last.evidence and query.sources:
            named = {each.name for each in self._store.streams.chosen(query.sources)}
            last = last if last.evidence[0].source in named else replace(last, evidence=[])
        asked, evidence = question, None
        if last and last.plan and plan.intent == "again":
            plan = asked_again(plan, last.plan)
            asked = question = plan.text
        elif plan.place:
            if last and (plan.is_follow_up or plan.place.relation in ("route", "distance")):
                plan = replace(plan, place=with_last_place(plan.place, last))
        elif last and last.evidence and _follows_up(plan):
            if side := side_asked_for(plan):
                plan, query = self._beside(last.evidence[0], side, plan, query)
            elif evidence := self._last_evidence(last, plan, query, options):
                turns = self.turns[-_TURNS_READ:]
                earlier = "".join(f"Question: {q}\nAnswer: {a.answer}\n" for q, a in turns)
                asked = f"{earlier}Question: {question}"
            else:
                plan = replace(plan, subjects=plan.subjects or _subjects_of(last))
                query = narrowed(query, sources=(last.evidence[0].source,))
        if evidence is None:
            query = replace(query, text=question)
            evidence = find_evidence(
                self._store, query, options, self._models, self._settings, plan
            )
        return question, asked, evidence

    def _last_evidence(
        self, last: Answer, plan: QuestionPlan, query: Query, options: Sequence[str]
    ) -> Evidence | None:
        first, subjects = last.evidence[0], plan.subjects or _subjects_of(last)
        if plan.intent in ("when", "video") and not (plan.subjects or plan.pick or options):
            date = f" ({first.at})" if first.at else ""
            told = f"At {format_seconds(first.time)} of {first.source}{date}."
            return Evidence(last.evidence, told=told, plan=replace(plan, subjects=subjects))
        has_channel = not plan.channel or any(each.tier == "text" for each in last.evidence)
        if plan.intent not in _ON_THE_SAME_EVIDENCE or not has_channel:
            return None
        if plan.subjects:  # "Where did he put the keys?" may be about another moment
            new = find_evidence(self._store, query, options, self._models, self._settings, plan)
            if new.moments:
                return new._replace(moments=list(dict.fromkeys([*new.moments, first])))
        return Evidence(last.evidence, plan=replace(plan, subjects=subjects))

    def _beside(
        self, moment: Moment, side: str, plan: QuestionPlan, query: Query
    ) -> tuple[QuestionPlan, Query]:
        """The event's own edge is excluded, or at the footage's end it would be found again."""
        event, sources = self._event_of(moment), (moment.source,)
        plan = replace(plan, after=None, before=None, pick="first" if side == "after" else "last")
        if side == "after":
            return plan, narrowed(query, math.nextafter(event.end, math.inf), None, sources)
        return plan, narrowed(query, None, math.nextafter(event.start, -math.inf), sources)

    def _event_of(self, moment: Moment) -> Moment:
        """Widens a cited frame to its event, since "after that" means after the event."""
        if moment.tier in ("text", "objects"):
            return moment
        with view_of(self._store, Query(sources=(moment.source,))) as view:
            row = view.row_at(view.stream_named(moment.source).id, moment.time)
            if row is None:
                return moment
            return view.moment(row, 0, view.table.event_rows(row).tolist())


def _follows_up(plan: QuestionPlan) -> bool:
    """A question with a video or a time of its own never does, and one that names nothing must."""
    if plan.videos or (plan.since, plan.until) != (None, None) or plan.pick in ("start", "end"):
        return False
    names = plan.subjects, plan.channel, plan.after, plan.before, plan.during
    return plan.is_follow_up or (plan.intent == "detail" and not any(names))


def _subjects_of(answer: Answer) -> tuple[str, ...]:
    return answer.plan.subjects if answer.plan else ()
