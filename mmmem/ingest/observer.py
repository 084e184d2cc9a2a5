"""The live streams, whose frames the user passes in one at a time."""

import math
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from time import monotonic

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError
from mmmem.ingest.committer import Committer, warn_of_kept_settings
from mmmem.ingest.writer import ends_chunk, fitted
from mmmem.io.times import MAX_TIME, parse_date
from mmmem.memory.hierarchy import Hierarchy
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Frame


def check_observable(stream: Stream | None) -> None:
    if stream and (stream.complete or stream.fingerprint):
        raise InputError(f"the stream {stream.name!r} has ended or is a file; use another name")


class Observer:
    """One open stream. It holds that stream's lock until it is closed."""

    def __init__(
        self, store: Store, name: str, models: Models, settings: Settings, start: datetime | None
    ) -> None:
        models.check(with_video_llm=False)
        with ExitStack() as held:
            held.enter_context(store.locks.for_stream(name))
            stream = store.streams.with_name(name) or Stream(
                store.streams.reserve_id(), name, settings.for_stream(), started_at=start
            )
            check_observable(stream)
            warn_of_kept_settings(stream.settings.differences(settings))
            self.committer = Committer(store, stream, models, settings)
            self._held = held.pop_all()
        self._models, self._waiting = models, list[Frame]()
        self.world = stream.world
        self._last_time = stream.last_time if stream.frames_seen else None
        now = datetime.now().astimezone()
        elapsed = (now - stream.started_at).total_seconds() if stream.started_at else 0
        self._clock_zero = monotonic() - max(elapsed, stream.last_time)
        self.failed = False

    def observe(self, frame: Frame, time: float | None) -> None:
        """Replaces the frame's own time by `time`, or by the clock's if that is None."""
        time, pose, stream = self._checked_time(time), frame.pose, self.committer.stream
        if pose and self.world not in (None, pose.world):
            raise InputError(
                f"this stream's poses are in {self.world!r}, not {pose.world!r}; "
                "convert the pose, or use another source"
            )
        gap = None if self._last_time is None else frame.gap or None
        frame = fitted(replace(frame, time=time, gap=gap), stream.settings, self._models)
        if ends_chunk(self._waiting, frame, stream.settings.sampling.chunk_seconds):
            self.flush()
        self._waiting.append(frame)
        self._last_time, self.world = time, pose.world if pose else self.world
        if not stream.frames_seen:  # a model that cannot be loaded should fail now, not later
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            chunk, self._waiting = self._waiting, []
            try:
                self.committer.write(chunk)
            except BaseException:
                self.failed = True  # its tiers are ahead of the store
                self._held.close()
                raise

    def close(self) -> None:
        with self._held:
            self.flush()

    def _checked_time(self, time: float | None) -> float:
        if time is None:
            earliest = 0 if self._last_time is None else math.nextafter(self._last_time, math.inf)
            return max(earliest, monotonic() - self._clock_zero)
        if not 0 <= time <= MAX_TIME:
            raise InputError(
                f"a frame's time cannot be {time}; give seconds from the stream's start"
            )
        if self._last_time is not None and time <= self._last_time:
            raise InputError(
                f"time {time:g} is not after this stream's last, {self._last_time:g}; "
                "give rising times, or use another source"
            )
        return float(time)


class Observers:
    def __init__(self, store: Store, models: Models, settings: Settings) -> None:
        self._store, self._models, self._settings = store, models, settings
        self._open: dict[str, Observer] = {}

    def hierarchy(self, name: str) -> Hierarchy | None:
        """Returns the tiers in RAM of an open stream, or None."""
        if (observer := self._open.get(name)) is None or observer.failed:
            return None
        observer.committer.refresh()
        return observer.committer.writer.hierarchy

    def begin(self, name: str, start: str | datetime | None) -> None:
        started_at = parse_date(start) if start else None
        self._open[name] = Observer(self._store, name, self._models, self._settings, started_at)

    def observe(self, name: str, frame: Frame, time: float | None) -> None:
        for other_name, other in self._open.items():
            if frame.pose and other_name != name and other.world == frame.pose.world:
                other.flush()  # the map keeps whichever observation is written last
        try:
            self._open[name].observe(frame, time)
        finally:
            if not self._open[name].committer.stream.frames_seen:
                self.close(name)

    def flush(self) -> None:
        for observer in self._open.values():
            observer.flush()

    def close(self, name: str) -> None:
        if observer := self._open.pop(name, None):
            observer.close()

    def close_all(self) -> None:
        with ExitStack() as closing:
            for name in self._open:
                closing.callback(self.close, name)
