"""Holds a live source's last seconds in RAM, and cuts the clip of each alert from them."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from mmmem.errors import first_line
from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.io.threads import ThreadGroup
from mmmem.live.events import Events
from mmmem.sources.clips import RATE, as_mp4
from mmmem.sources.live import PendingFrame
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.types import SAMPLE_RATE, Floats, Frame

log = logging.getLogger(__name__)

CLIP_FPS, AROUND_SECONDS = 5, 4
# An alert may wait long for its confirmation.
_HELD_SECONDS, _SIDE, _QUALITY = 40, 640, 75
_PATIENCE_SECONDS = AROUND_SECONDS + 2


class _Held(NamedTuple):
    clock: float
    stream_time: float | None
    jpeg: bytes

    def time(self, origin: float) -> float:
        return self.clock - origin if self.stream_time is None else self.stream_time


class Replay:
    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        """It holds nothing unless a standing question `is_wanted` to have clips."""
        self._is_wanted = is_wanted
        self._frames: deque[_Held] = deque(maxlen=_HELD_SECONDS * CLIP_FPS)
        self._sound: deque[tuple[float, Floats]] = deque()

    def wants(self, clock: float, stream_time: float | None = None) -> bool:
        """A frame goes by its stream's own time if it has one, and else by the clock."""
        now, last = clock if stream_time is None else stream_time, None
        if self._frames:
            last = self._frames[-1].clock if stream_time is None else self._frames[-1].stream_time
        is_due = last is None or abs(now - last) > 0.9 / CLIP_FPS
        return is_due and self._is_wanted()

    def add(self, pending: PendingFrame) -> None:
        if self.wants(pending.clock, pending.stream_time):
            jpeg = to_jpeg(shrink(pending.image, _SIDE), _QUALITY)
            self._frames.append(_Held(pending.clock, pending.stream_time, jpeg))

    def add_sound(self, clock: float, samples: Floats) -> None:
        self._sound.append((clock, samples))
        while self._sound[0][0] < clock - _HELD_SECONDS:
            self._sound.popleft()

    def has_reached(self, end: float, origin: float) -> bool:
        return bool(self._frames) and self._frames[-1].time(origin) >= end

    def frames(self, start: float, end: float, origin: float) -> list[Frame]:
        timed = ((each.time(origin), each.jpeg) for each in self._frames.copy())
        return [Frame(at, from_jpeg(jpeg)) for at, jpeg in timed if max(start, 0) <= at <= end]

    def sound(self, origin: float) -> Iterator[tuple[int, Floats]]:
        """In stereo at the clips' rate. Pieces are joined, since their clocks jitter."""
        position = None
        for clock, samples in self._sound.copy():
            due, count = round((clock - origin) * RATE), len(samples) * RATE // SAMPLE_RATE
            position = due if position is None or due > position + RATE else position
            places = np.arange(count) * SAMPLE_RATE / RATE
            finer = np.interp(places, np.arange(len(samples)), samples).astype(np.float32)
            yield position, finer.repeat(2)
            position += count


class Clipper:
    def __init__(self, store: Store, threads: ThreadGroup, events: Events) -> None:
        self._store, self._threads, self._events = store, threads, events
        self._waiting: SimpleQueue[tuple[str, float, Replay, float, float]] = SimpleQueue()

    def request(self, source: str, at: float, replay: Replay, origin: float) -> None:
        self._waiting.put((source, at, replay, origin, time.monotonic() + _PATIENCE_SECONDS))

    def run(self) -> None:
        """At a stop, the clips that wait are cut from what there is."""
        stopping = self._threads.stopping
        while not (stopping.is_set() and self._waiting.empty()):
            with suppress(Empty):
                source, at, replay, origin, deadline = self._waiting.get(timeout=0.2)
                while not replay.has_reached(at + AROUND_SECONDS, origin):
                    if stopping.wait(0.05) or time.monotonic() > deadline:
                        break
                try:
                    self._cut(source, at, replay, origin)
                except Exception as error:  # the alert itself has gone out
                    log.warning("an alert has no clip: %s", first_line(error))

    def _cut(self, source: str, at: float, replay: Replay, origin: float) -> None:
        store = self._store
        frames = replay.frames(at - AROUND_SECONDS, at + AROUND_SECONDS, origin)
        if not frames or (source, at) in store.alert_clips.alerted():
            return
        start, end = frames[0].time, frames[-1].time + 1 / CLIP_FPS
        mp4 = as_mp4(frames, replay.sound(origin), start, end)
        with store.write():
            if stream := store.streams.with_name(source):
                store.alert_clips.add(Stretch(stream, start, end), at, mp4)
        self._events.publish("clip", {"source": source, "time": at})
