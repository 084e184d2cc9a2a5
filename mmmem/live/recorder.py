"""The thread that writes live frames, the queue that feeds it, and load shedding."""

import logging
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import Literal

from mmmem.api import Memory
from mmmem.errors import BusyError, InputError, MmmemError, first_line
from mmmem.io.threads import ThreadGroup
from mmmem.live.events import Events
from mmmem.sources.live import PendingFrame

log = logging.getLogger(__name__)

Shedding = Literal["nothing", "captions", "frames"]

LATE_SECONDS, CALM_SECONDS = 1.2, 15
_NOTICES = {
    "nothing": "Caught up; nothing is shed any more",
    "captions": "overloaded: captions are paused, so that frames keep up",
    "frames": "overloaded: frames are shed as well; watch fewer sources or lower sampling.fps",
}
MOST_WAITING, MOST_WAITING_PATIENTLY = 3, 16
SILENCE_SECONDS = 10
_TICK = 0.001


class Load:
    """Decides what to shed: captions while frames are late, and frames once a queue overflows."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._last_late = self._last_shed = -math.inf
        self._shed = 0
        self.shedding: Shedding = "nothing"

    def note(self, waited: float, shed: int) -> None:
        """Records the seconds that a frame took to be written, and the total of frames shed."""
        now = monotonic()
        if waited > LATE_SECONDS:
            self._last_late = now
        if shed > self._shed:
            self._last_shed, self._shed = now, shed
        shedding: Shedding = "captions" if now - self._last_late < CALM_SECONDS else "nothing"
        shedding = "frames" if now - self._last_shed < CALM_SECONDS else shedding
        if shedding != self.shedding:
            self.shedding = shedding
            log.log(logging.INFO if shedding == "nothing" else logging.WARNING, _NOTICES[shedding])
            self._events.publish("load", {"shedding": shedding})


class Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, list[PendingFrame]] = defaultdict(list)
        self._is_closed = False
        self.shed: Counter[str] = Counter()

    def put(self, source: str, pending: PendingFrame, is_patient: bool = False) -> None:
        """If its queue is full, a patient source blocks, and any other sheds its oldest frame."""
        with self._changed:
            if is_patient:
                self._changed.wait_for(
                    lambda: len(self._waiting.get(source, ())) < MOST_WAITING_PATIENTLY
                )
            if self._is_closed:
                pending.written.set_exception(BusyError("mmmem is stopping"))
                return
            (waiting := self._waiting[source]).append(pending)
            if not is_patient and len(waiting) > MOST_WAITING:
                oldest = waiting.pop(0)
                waiting[0].gap = waiting[0].gap or oldest.gap
                self.shed[source] += 1
                oldest.written.set_exception(BusyError("the frame was shed; send fewer"))
            self._changed.notify_all()

    def take(self, seconds: float) -> tuple[str, list[PendingFrame]] | None:
        """Returns the next source in turn with all its frames, or None after `seconds`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, seconds):
                return None
            source = next(iter(self._waiting))
            self._changed.notify_all()
            return source, self._waiting.pop(source)

    def close(self) -> list[tuple[str, list[PendingFrame]]]:
        """Refuses further frames, and returns those that still wait."""
        with self._changed:
            self._is_closed, rest = True, list(self._waiting.items())
            self._waiting.clear()
            self._changed.notify_all()
            return rest


@dataclass
class _StreamClock:
    origin: float
    """The Unix time at which the stream's own time is 0."""
    last_time: float | None
    is_resumed: bool


class Recorder:
    def __init__(
        self, memory: Memory, threads: ThreadGroup, events: Events, on_write: Callable[[str], None]
    ) -> None:
        self._memory, self._threads, self._events = memory, threads, events
        self._on_write = on_write
        self._clocks: dict[str, _StreamClock] = {}
        self.inbox, self.load = Inbox(), Load(events)
        self.patient: set[str] = set()
        """Sources that wait for the recorder, so that their delay is no sign of overload."""
        self.delays: dict[str, float] = {}
        self.problems: dict[str, str] = {}

    def run(self) -> None:
        try:
            while not self._threads.stopping.is_set():
                delay = self._write(*turn) if (turn := self.inbox.take(0.2)) else 0
                self.load.note(delay, self.inbox.shed.total())
        finally:
            for source, frames in self.inbox.close():
                self._write(source, frames)

    def origin(self, source: str) -> float | None:
        """The Unix time at which the stream's own time is 0, once a frame has been written."""
        return clock.origin if (clock := self._clocks.get(source)) else None

    def _write(self, source: str, frames: list[PendingFrame]) -> float:
        """Returns the seconds from the first frame's arrival until it was written."""
        try:
            times = {pending: self._observe(source, pending) for pending in frames}
            self._memory.flush()
        except Exception as failure:  # a full disk may be cleared, so recording goes on
            error = failure if isinstance(failure, MmmemError) else MmmemError(first_line(failure))
            self._clocks.pop(source, None)
            for pending in frames:
                if not pending.written.done():
                    pending.written.set_exception(error)
            if self.problems.get(source) != str(error):
                log.warning("frames of %s are not being written: %s", source, error)
            self.problems[source] = str(error)
            return 0
        self.problems.pop(source, None)
        self.delays[source] = monotonic() - frames[0].waiting_since
        written = {pending: time for pending, time in times.items() if time is not None}
        for pending, time in written.items():
            pending.written.set_result(time)
        if written:
            self._events.publish("written", {"source": source, "time": max(written.values())})
            self._on_write(source)
        return 0 if source in self.patient else self.delays[source]

    def _observe(self, source: str, pending: PendingFrame) -> float | None:
        clock = self._clocks.get(source) or self._stored_clock(source, pending)
        last, time, gap = clock.last_time, pending.stream_time, pending.gap
        if time is None:
            time = round(pending.clock - clock.origin, 3)
            if last is not None and time <= last:  # the clock was set back, or a file ran ahead
                time = last + _TICK
                clock.origin = pending.clock - time
            silence = max(SILENCE_SECONDS, 3 / self._memory.settings.sampling.fps)
            if clock.is_resumed:
                gap = "it was not being recorded"
            elif last is not None and time - last > silence:
                gap = gap or pending.gap_if_late
        try:
            self._memory.observe(
                pending.image,
                time,
                source,
                pose=pending.pose,
                depth=pending.depth,
                intrinsics=pending.intrinsics,
                start=datetime.fromtimestamp(clock.origin).astimezone(),
                gap=gap,
            )
        except InputError as refusal:  # one sender's mistake must not cost another's frame
            pending.written.set_exception(refusal)
            return None
        clock.last_time, clock.is_resumed = time, False
        self._clocks[source] = clock
        return time

    def _stored_clock(self, source: str, pending: PendingFrame) -> _StreamClock:
        stream = self._memory.store.streams.with_name(source)
        if stream is None:
            return _StreamClock(max(0, pending.clock - (pending.stream_time or 0)), None, False)
        origin = stream.started_at.timestamp() if stream.started_at else pending.clock
        return _StreamClock(origin, stream.last_time, True)
