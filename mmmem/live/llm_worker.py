"""The thread that runs the video-LLM: confirmations first, then questions, then the rest.

When it is idle, it writes captions and the summaries of the videos.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from queue import Empty, PriorityQueue
from time import monotonic
from typing import Any, Literal, TypeVar

from mmmem.api import Memory
from mmmem.errors import BusyError, InputError, first_line
from mmmem.ingest.captions import caption_batch
from mmmem.io.threads import ThreadGroup
from mmmem.live.events import Events
from mmmem.live.recorder import Load
from mmmem.qa.summaries import summarize
from mmmem.types import Query

log = logging.getLogger(__name__)

Result = TypeVar("Result")
JobKind = Literal["confirmation", "question"]

MOST_WAITING: dict[JobKind, int] = {"confirmation": 8, "question": 4}
"""The most unfinished jobs of each kind, in order of priority."""
_CAPTION_DELAY_SECONDS = 3
_RETRY_SECONDS, _NICENESS = 60, 15
_REST_SECONDS = 10
"""A caption cannot be broken off, so none is begun while a follow-up is likely."""


class LLMWorker:
    def __init__(
        self, memory: Memory, threads: ThreadGroup, events: Events, load: Load, captions: bool
    ) -> None:
        self._memory, self._threads, self._events, self._load = memory, threads, events, load
        self._captions, self._retry_at = captions, 0.0
        self.problem: str | None = None
        self._jobs = PriorityQueue[tuple[int, int, Callable[[Memory], Any], Future[Any]]]()
        self._numbers, self._lock = count(), threading.RLock()
        self._unfinished: dict[Future[Any], JobKind] = {}
        self._idle_version: tuple[int, int] | None = None
        self._resting_until = 0.0
        self._summarised: dict[int, str] = {}

    def waiting(self, kind: JobKind) -> int:
        return list(self._unfinished.values()).count(kind)

    def submit(self, kind: JobKind, work: Callable[[Memory], Result]) -> Future[Result]:
        """Queues a job. Cancelling the future before the job starts frees its place."""
        with self._lock:
            if self._threads.stopping.is_set():
                raise BusyError("mmmem is stopping")
            if self.waiting(kind) >= MOST_WAITING[kind]:
                raise BusyError(f"{MOST_WAITING[kind]} {kind}s are waiting; try again shortly")
            future: Future[Result] = Future()
            self._unfinished[future] = kind
            future.add_done_callback(self._unfinished.pop)
            self._jobs.put((list(MOST_WAITING).index(kind), next(self._numbers), work, future))
            return future

    def run(self) -> None:
        if sys.platform == "linux":  # elsewhere it would apply to the whole process
            os.nice(_NICENESS)
        try:
            while not self._threads.stopping.is_set():
                try:
                    *_, work, future = self._jobs.get(timeout=0.2)
                except Empty:
                    if monotonic() > self._resting_until and self._load.shedding == "nothing":
                        self._work_when_idle()
                    continue
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(self._memory))
                    except Exception as error:
                        future.set_exception(error)
                self._resting_until = monotonic() + _REST_SECONDS
        finally:
            with self._lock:
                for future in list(self._unfinished):
                    if future.set_running_or_notify_cancel():
                        future.set_exception(BusyError("mmmem is stopping"))

    def _work_when_idle(self) -> None:
        try:
            if (version := self._memory.store.database.version()) == self._idle_version:
                return
            if monotonic() < self._retry_at:
                return
            if not (self._summarise_one() or self._caption_one()):
                self._idle_version = version
        except Exception as error:  # frames and search need no video-LLM
            problem = f"captions are not being written: {first_line(error)}"
            if problem != self.problem:
                log.warning("%s", problem)
            self.problem, self._retry_at = problem, monotonic() + _RETRY_SECONDS
        else:
            self.problem = None

    def _caption_one(self) -> bool:
        """Captions the newest event without a caption, so a backlog is worked off when idle."""
        memory, store = self._memory, self._memory.store
        event = self._captions and store.texts.newest_without_caption(_CAPTION_DELAY_SECONDS)
        if not event:
            return False
        caption_batch(store, memory.models, memory.settings.captions, [event])
        stream, text = store.streams.with_id(event[0]), store.texts.caption(event)
        if stream and text:  # else it was forgotten meanwhile
            caption = {"source": stream.name, "event": event[1], "text": text}
            self._events.publish("caption", caption)
        return True

    def _summarise_one(self) -> bool:
        """A video is summarised at once, and again when all its events have captions.

        A summary that the budget has evicted is not made again.
        """
        store = self._memory.store
        for stream_id, has_one in store.summaries.due():
            if has_one and self._captions and store.texts.lacks_captions(stream_id):
                continue
            if (stream := store.streams.with_id(stream_id)) is None:
                continue
            if self._summarised.get(stream.id) != (basis := store.summaries.basis(stream)):
                self._summarised[stream.id] = basis
                with suppress(InputError):  # it was forgotten meanwhile
                    summarize(store, Query(sources=(stream.name,)), self._memory.models, None)
                self._events.publish("library", {})
                return True
        return False
