"""A conversation with a memory. It is kept in RAM only."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mmmem.backends.models import Models
from mmmem.clock import format_seconds
from mmmem.qa.answering import answer_from, find_evidence
from mmmem.qa.evidence import Evidence
from mmmem.qa.following import FollowUp, Turn, understood
from mmmem.qa.question import checked_question
from mmmem.recall.query import make_query
from mmmem.recall.scope import scope_of
from mmmem.recall.steering import narrowed
from mmmem.settings import Settings
from mmmem.store.store import Store
from mmmem.values import Answer, Moment, Query

_TURNS_READ, _TURNS_KEPT = 2, 100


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
        self._erasures = store.meta.erasures()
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
        if self._erasures != (erasures := self._store.meta.erasures()):
            self.turns, self._erasures = [], erasures
        meant = understood(question, [self._widened(turn) for turn in self.turns[-1:]])
        asked = meant.question
        if meant.same_evidence:
            evidence = self._last_evidence(meant, options)
            earlier = (f"Question: {q}\nAnswer: {a.answer}\n" for q, a in self.turns[-_TURNS_READ:])
            asked = f"{''.join(earlier)}Question: {asked}"
        else:
            query = narrowed(make_query(meant.sought or asked, **self._filters), **meant.filters)
            evidence = find_evidence(self._store, query, options, self._models, self._settings)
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
        with scope_of(self._store, Query(sources=(moment.source,))) as scope:
            row = scope.row_at(scope.stream_named(moment.source).id, moment.time)
            return (
                moment
                if row is None
                else scope.moment(row, 0, scope.table.event_rows(row).tolist())
            )
