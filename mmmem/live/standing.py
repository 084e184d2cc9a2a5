"""The standing questions and their newest alerts. Both outlast a restart."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from typing import Any

from mmmem.editing.forgetting import remembered_alerts
from mmmem.errors import InputError, StoreError
from mmmem.journal import digest
from mmmem.live.plan import StandingQuestion
from mmmem.recall.query import checked_text
from mmmem.store.budget import enforce
from mmmem.store.meta import Listing
from mmmem.store.store import Store

log = logging.getLogger(__name__)

MAX_QUESTIONS, MAX_QUESTION_CHARACTERS, KEPT_ALERTS = 32, 200, 100


class StandingQuestions:
    """For any thread; `store` must be a handle of its own."""

    def __init__(self, store: Store, planned: Sequence[StandingQuestion]) -> None:
        """The planned ones are not stored, so that taking one out of the plan ends it."""
        self._store, self._lock = store, threading.RLock()
        self._planned = [_checked(question) for question in planned]
        self._added = [StandingQuestion(**each) for each in store.meta.listed("standing_questions")]
        self._alerts, self._erasures = store.meta.listed("alerts"), store.meta.erasures()
        _check_count(len(self._planned))

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """Another program may have had some forgotten."""
        with self._lock:
            if self._erasures != (erasures := self._store.meta.erasures()):
                self._alerts, self._erasures = (
                    remembered_alerts(self._store, self._alerts),
                    erasures,
                )
            return self._alerts

    def all(self) -> list[StandingQuestion]:
        return list(dict.fromkeys([*self._planned, *self._added]))

    def add(self, question: StandingQuestion) -> StandingQuestion:
        with self._lock:
            if (question := _checked(question)) not in self.all():
                _check_count(len(self.all()) + 1)
                self._keep([*self._added, question])
        return question

    def remove(self, name: str) -> bool:
        with self._lock:
            count = len(self.all())
            self._keep([each for each in self._added if name_of(each) != name])
            self._planned = [each for each in self._planned if name_of(each) != name]
            return len(self.all()) < count

    def is_remembered(self, alert: dict[str, Any]) -> bool:
        with self._lock:
            return bool(remembered_alerts(self._store, [alert]))

    def has_fired(self, question: StandingQuestion, source: str) -> bool:
        told = ((each["question"], each["moment"]["source"]) for each in self.alerts)
        return (question.question, source) in told

    def record(self, alert: dict[str, Any]) -> dict[str, Any]:
        """Returns it with its `id`."""
        with self._lock:
            alert = {"id": self.alerts[-1]["id"] + 1 if self.alerts else 1} | alert
            self._alerts = [*self.alerts, alert][-KEPT_ALERTS:]
            try:
                self._store.keyframes.note_use(alert["moment"]["source"], alert["moment"]["time"])
                self._save("alerts", self.alerts)
            except StoreError as error:
                log.warning("an alert is not stored: %s", error)
        return alert

    def _keep(self, added: list[StandingQuestion]) -> None:
        self._save("standing_questions", [asdict(each) for each in added])
        self._added = added

    def _save(self, listing: Listing, entries: list[dict[str, Any]]) -> None:
        with self._store.database.transaction():
            self._store.meta.set_listed(listing, entries)
            enforce(self._store)


def name_of(question: StandingQuestion) -> str:
    return digest(*astuple(question))


def as_json(question: StandingQuestion) -> dict[str, Any]:
    return {"id": name_of(question)} | asdict(question)


def _checked(question: StandingQuestion) -> StandingQuestion:
    text = checked_text(question.question, "standing question")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"a standing question has at most {MAX_QUESTION_CHARACTERS} characters")
    return replace(question, question=text)


def _check_count(count: int) -> None:
    if count > MAX_QUESTIONS:
        raise InputError(f"there can be {MAX_QUESTIONS} standing questions; remove some")
