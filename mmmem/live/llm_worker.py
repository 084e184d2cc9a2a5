"""The thread that runs the video-LLM: confirmations first, then questions, then captions."""

import logging
import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from queue import Empty, PriorityQueue
from time import monotonic
from typing import Any, Literal, TypeVar

from mmmem.api import Memory
from mmmem.errors import BusyError, first_line
from mmmem.ingest.captions import caption_batch
from mmmem.io.threads import ThreadGroup
from mmmem.live.events import Events
from mmmem.live.recorder import Load

log = logging.getLogger(__name__)

Result = TypeVar("Result")
JobKind = Literal["confirmation", "question"]

MOST_WAITING: dict[JobKind, int] = {"confirmation": 8, "question": 4}
"""The most unfinished jobs of each kind, in order of priority."""
_CAPTION_DELAY_SECONDS = 3
_RETRY_SECONDS, _NICENESS = 60, 15


class LLMWorker:
    def __init__(
        self, memory: Memory, threads: ThreadGroup, events: Events, load: Load, captions: bool
    ) -> None:
        self._memory, self._threads, self._events, self._load = memory, threads, events, load
        self._captions_from = 0 if captions else math.inf
        self.problem: str | None = None
        self._jobs = PriorityQueue[tuple[int, int, Callable[[Memory], Any], Future[Any]]]()
        self._numbers, self._lock = count(), threading.RLock()
        self._unfinished: dict[Future[Any], JobKind] = {}
        self._captioned_version: tuple[int, int] | None = None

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
                    self._caption_one()
                    continue
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(self._memory))
                    except Exception as error:
                        future.set_exception(error)
        finally:
            with self._lock:
                for future in list(self._unfinished):
                    if future.set_running_or_notify_cancel():
                        future.set_exception(BusyError("mmmem is stopping"))

    def _caption_one(self) -> None:
        """Captions the newest event without a caption, so a backlog is worked off when idle."""
        memory, store = self._memory, self._memory.store
        if monotonic() < self._captions_from or self._load.shedding != "nothing":
            return
        try:
            if (version := store.database.version()) == self._captioned_version:
                return
            if (event := store.texts.newest_without_caption(_CAPTION_DELAY_SECONDS)) is None:
                self._captioned_version = version
                return
            caption_batch(store, memory.models, memory.settings.captions, [event])
            stream, text = store.streams.with_id(event[0]), store.texts.caption(event)
        except Exception as error:  # frames and search need no video-LLM
            problem = f"captions are not being written: {first_line(error)}"
            if problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
            self._captions_from = monotonic() + _RETRY_SECONDS
            return
        self.problem = None
        if stream and text:  # else it was forgotten meanwhile
            caption = {"source": stream.name, "event": event[1], "text": text}
            self._events.publish("caption", caption)
