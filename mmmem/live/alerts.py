"""Standing questions, and the monitor that fires an alert once for each occurrence."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mmmem.api import Memory
from mmmem.errors import BusyError, InputError, StoreError
from mmmem.io.images import crop, from_jpeg, is_small
from mmmem.io.journal import digest
from mmmem.live.llm_worker import LLMWorker
from mmmem.live.plan import StandingQuestion
from mmmem.live.taught_alerts import NameMonitor
from mmmem.qa.wording import asks_for_absence, listened_for, sought_by, watched_for
from mmmem.retrieval.names import taught_in
from mmmem.retrieval.presence import Look, Presence, Sought
from mmmem.retrieval.query import checked_text
from mmmem.retrieval.view import View
from mmmem.store.meta import Listing
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.alert_clips import KEPT_ALERTS
from mmmem.types import Moment, Query

log = logging.getLogger(__name__)

MAX_QUESTIONS, MAX_QUESTION_CHARACTERS = 32, 200

MOST_CONFIRMATIONS = 3
"""The tries for one occurrence, whose first frame often shows only an arm or a bumper."""

Fire = Callable[[StandingQuestion, Moment, bool | None], None]


class StandingQuestions:
    """The questions and the alerts that they fired. Thread-safe, if `store` is not shared."""

    def __init__(self, store: Store, planned: Sequence[StandingQuestion]) -> None:
        """`planned` questions are not stored, so removing one from the plan ends it."""
        self._store, self._lock = store, threading.RLock()
        self._planned = [_checked(store, question) for question in planned]
        self._added = [StandingQuestion(**each) for each in store.meta.listed("standing_questions")]
        self._alerts, self._revision = store.meta.listed("alerts"), store.revision()
        _check_count(len(self._planned))

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """The newest alerts, without those whose moments another process has forgotten."""
        with self._lock:
            if self._revision.is_stale():
                self._revision = self._store.revision()
                self._alerts = self._store.remembered_alerts(self._alerts)
            return self._alerts

    def all(self) -> list[StandingQuestion]:
        """Of those that differ only in case, the first."""
        firsts = {_meaning(each): each for each in reversed([*self._planned, *self._added])}
        return list(firsts.values())[::-1]

    def is_planned(self, question: StandingQuestion) -> bool:
        return question in self._planned

    def add(self, question: StandingQuestion) -> StandingQuestion:
        with self._lock:
            question = _checked(self._store, question)
            if alike := [each for each in self.all() if _meaning(each) == _meaning(question)]:
                return alike[0]
            _check_count(len(self.all()) + 1)
            self._set_added([*self._added, question])
        return question

    def remove(self, name: str) -> bool:
        with self._lock:
            gone = {_meaning(each) for each in self.all() if name_of(each) == name}
            self._set_added([each for each in self._added if _meaning(each) not in gone])
            self._planned = [each for each in self._planned if _meaning(each) not in gone]
            return bool(gone)

    def is_remembered(self, alert: dict[str, Any]) -> bool:
        with self._lock:
            return bool(self._store.remembered_alerts([alert]))

    def has_fired(self, question: StandingQuestion, source: str) -> bool:
        fired = ((each["question"], each["moment"]["source"]) for each in self.alerts)
        return (question.question, source) in fired

    def record(self, alert: dict[str, Any]) -> dict[str, Any]:
        """Stores the alert, and returns it with an `id`."""
        with self._lock:
            alert = {"id": self.alerts[-1]["id"] + 1 if self.alerts else 1} | alert
            self._alerts = [*self.alerts, alert][-KEPT_ALERTS:]
            try:
                self._store.keyframes.note_use(alert["moment"]["source"], alert["moment"]["time"])
                self._save("alerts", self.alerts)
            except StoreError as error:
                log.warning("an alert is not stored: %s", error)
        return alert

    def _set_added(self, added: list[StandingQuestion]) -> None:
        self._save("standing_questions", [asdict(each) for each in added])
        self._added = added

    def _save(self, listing: Listing, entries: list[dict[str, Any]]) -> None:
        with self._store.write():
            self._store.meta.set_listed(listing, entries)


def _meaning(question: StandingQuestion) -> StandingQuestion:
    return replace(question, question=" ".join(question.question.casefold().split()))


def name_of(question: StandingQuestion) -> str:
    return digest(*astuple(question))


def as_json(question: StandingQuestion) -> dict[str, Any]:
    return {"id": name_of(question)} | asdict(question)


def _checked(store: Store, question: StandingQuestion) -> StandingQuestion:
    text = checked_text(question.question, "standing question")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"a standing question has at most {MAX_QUESTION_CHARACTERS} characters")
    if asks_for_absence(text) and not taught_in(store, text):
        raise InputError(
            f"{text!r} would alert while the thing is in view; name what is to be seen, "
            "such as 'an open door' or 'an empty desk'"
        )
    return replace(question, question=text)


def _check_count(count: int) -> None:
    if count > MAX_QUESTIONS:
        raise InputError(f"there can be {MAX_QUESTIONS} standing questions; remove some")


@dataclass
class _Monitored:
    """The state of one standing question on one stream."""

    sought: Sought
    presence: Presence
    last_keyframe: int
    occurrence: int = 0
    tries_left: int = 0
    confirming: Future[bool] | None = None
    untried: Moment | None = None
    """The newest moment that matched while another was being confirmed."""


class AlertMonitor:
    """Scores new keyframes against the standing questions, on the recorder's thread."""

    def __init__(
        self, memory: Memory, questions: StandingQuestions, llm_worker: LLMWorker, fire: Fire
    ) -> None:
        self._memory, self._questions = memory, questions
        self._llm_worker, self._fire = llm_worker, fire
        self._monitored: dict[tuple[StandingQuestion, str], _Monitored] = {}
        self._names = NameMonitor(fire)
        streams = memory.store.streams.all()
        self._newest = {stream.name: self._newest_keyframe(stream) for stream in streams}
        self._newest_at_start = dict(self._newest)

    def look(self, source: str) -> None:
        standing = self._questions.all()
        self._monitored = {key: each for key, each in self._monitored.items() if key[0] in standing}
        self._names.keep_to(standing)
        with self._memory.store.snapshot():
            stream = self._memory.store.streams.named(source)
            before = self._newest.get(source, 0)
            self._newest[source] = self._newest_keyframe(stream)
            for question in standing:
                if question.source not in (None, source):
                    continue
                old = self._newest_at_start.get(source, 0)
                if self._names.look(self._memory, question, stream, before, old):
                    self._monitored.pop((question, source), None)
                elif not listened_for(question.question):
                    self._look_for(question, stream, before)

    def _look_for(self, question: StandingQuestion, stream: Stream, before: int) -> None:
        store = self._memory.store
        if (monitored := self._monitored.get((question, stream.name))) is None:
            sought = sought_by(question.question, self._memory.models, self._memory.settings)
            # Starts at the current keyframe, which a still camera may keep for hours.
            monitored = _Monitored(sought, Presence(sought), before - 1)
            self._monitored[question, stream.name] = monitored
        self._try_next(question, monitored)
        if monitored.last_keyframe >= self._newest[stream.name]:
            return
        table = store.keyframes.added_after(stream, monitored.last_keyframe)
        monitored.last_keyframe = self._newest[stream.name]
        background = store.states.hierarchy(stream).event.background.settled()
        view = View.of(store, Query(sources=(stream.name,)), table)
        gaps = store.keyframes.gaps(stream.id)
        for row, score in enumerate(monitored.sought.significance(table).tolist()):
            is_old = table.id[row] <= self._newest_at_start.get(stream.name, 0)
            if is_old and not self._questions.has_fired(question, stream.name):
                continue
            presence = monitored.presence
            if not presence.sees(Look.at(view, row, score, gaps, True), background):
                continue
            if presence.arrivals > monitored.occurrence:
                # What was in view before a restart has already fired.
                monitored.tries_left = 0 if is_old else MOST_CONFIRMATIONS
                monitored.occurrence, monitored.confirming = presence.arrivals, None
            if monitored.tries_left:
                monitored.untried = monitored.sought.moment(view, row)
                self._try_next(question, monitored)

    def _try_next(self, question: StandingQuestion, monitored: _Monitored) -> None:
        job = monitored.confirming
        was_denied = job is not None and job.done() and _verdict(job) is False
        if monitored.untried and monitored.tries_left and (job is None or was_denied):
            moment, monitored.untried = monitored.untried, None
            self._alert(question, monitored, moment)

    def _alert(self, question: StandingQuestion, monitored: _Monitored, moment: Moment) -> None:
        def on_verdict(job: Future[bool]) -> None:
            if (verdict := _verdict(job)) is not False:
                self._fire(question, moment, verdict)

        if question.confirm:
            try:
                job = self._llm_worker.submit("confirmation", partial(_shows, question, moment))
            except BusyError:
                pass  # better unconfirmed than lost
            else:
                monitored.tries_left, monitored.confirming = monitored.tries_left - 1, job
                job.add_done_callback(on_verdict)
                return
        monitored.tries_left = 0
        self._fire(question, moment, None)

    def _newest_keyframe(self, stream: Stream) -> int:
        return next((each.id for each in self._memory.store.keyframes.before(stream.id)), 0)


def _verdict(job: Future[bool]) -> bool | None:
    """Returns the video-LLM's answer, or None if it could not be asked."""
    return None if job.exception() else job.result()


def _shows(question: StandingQuestion, moment: Moment, memory: Memory) -> bool:
    image = from_jpeg(moment.jpeg)
    image = crop(image, moment.box) if is_small(moment.box) else image
    asked = f"Does this picture show {watched_for(question.question)}? Answer yes or no."
    return bool(np.argmax(memory.models.video_llm.label_scores([image], [asked], ["No", "Yes"])))
