"""The one thread that writes frames, the queue that feeds it, and what it sheds under load."""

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
    def __init__(self, events: Events) -> None:
        self._events = events
        self._last_late = self._last_shed = -math.inf
        self._shed = 0
        self.shedding: Shedding = "nothing"

    def note(self, waited: float, shed: int) -> None:
        """Takes how long a frame took to be written, and how many were shed so far in all."""
        now = monotonic()
        self._last_late = now if waited > LATE_SECONDS else self._last_late
        self._last_shed, self._shed = now if shed > self._shed else self._last_shed, shed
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
        """Without room, a patient source waits, and any other loses its oldest frame."""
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
        """All frames of the source whose turn it is, or None after waiting that long."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, seconds):
                return None
            source = next(iter(self._waiting))
            self._changed.notify_all()
            return source, self._waiting.pop(source)

    def close(self) -> list[tuple[str, list[PendingFrame]]]:
        """Takes no more, and gives up what waits."""
        with self._changed:
            self._is_closed, rest = True, list(self._waiting.items())
            self._waiting.clear()
            self._changed.notify_all()
            return rest


@dataclass
class _Position:
    zero: float
    """The clock at the stream's time 0."""
    last_time: float | None
    is_resumed: bool


class Recorder:
    def __init__(
        self,
        memory: Memory,
        threads: ThreadGroup,
        events: Events,
        on_written: Callable[[str], None],
    ) -> None:
        self._memory, self._group, self._events, self._on_written = (
            memory,
            threads,
            events,
            on_written,
        )
        self._positions: dict[str, _Position] = {}
        self.inbox, self.load = Inbox(), Load(events)
        self.patient: set[str] = set()
        """Sources that run as fast as they are written, so that their waiting is no overload."""
        self.delays: dict[str, float] = {}
        self.problems: dict[str, str] = {}

    def run(self) -> None:
        try:
            while not self._group.stopping.is_set():
                delay = self._write(*turn) if (turn := self.inbox.take(0.2)) else 0
                self.load.note(delay, self.inbox.shed.total())
        finally:
            for source, frames in self.inbox.close():
                self._write(source, frames)

    def _write(self, source: str, frames: list[PendingFrame]) -> float:
        """Returns how long the first of them took from its arrival."""
        try:
            times = {pending: self._observe(source, pending) for pending in frames}
            self._memory.flush()
        except Exception as failure:  # a full disk may be cleared, so it goes on trying
            error = failure if isinstance(failure, MmmemError) else MmmemError(first_line(failure))
            self._positions.pop(source, None)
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
            self._on_written(source)
        return 0 if source in self.patient else self.delays[source]

    def _observe(self, source: str, pending: PendingFrame) -> float | None:
        position = self._positions.get(source) or self._position_in_store(source, pending)
        last, time, gap = position.last_time, pending.stream_time, pending.gap
        if time is None:
            time = round(pending.clock - position.zero, 3)
            if last is not None and time <= last:  # the clock was set back, or a file ran ahead
                time = last + _TICK
                position.zero = pending.clock - time
            silence = max(SILENCE_SECONDS, 3 / self._memory.settings.sampling.fps)
            if position.is_resumed:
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
                start=datetime.fromtimestamp(position.zero).astimezone(),
                gap=gap,
            )
        except InputError as refusal:  # one sender's mistake must not cost another's frame
            pending.written.set_exception(refusal)
            return None
        position.last_time, position.is_resumed = time, False
        self._positions[source] = position
        return time

    def _position_in_store(self, source: str, pending: PendingFrame) -> _Position:
        stream = self._memory.store.streams.with_name(source)
        if stream is None:
            return _Position(max(0, pending.clock - (pending.stream_time or 0)), None, False)
        zero = stream.started_at.timestamp() if stream.started_at else pending.clock
        return _Position(zero, stream.last_time, True)
