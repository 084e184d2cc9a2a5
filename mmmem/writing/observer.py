"""The user's own frames, gathered into chunks."""

import math
from contextlib import ExitStack
from datetime import datetime
from time import monotonic

from mmmem.backends.models import Models
from mmmem.clock import MAX_TIME
from mmmem.encoders.chunks import ends_chunk
from mmmem.errors import InputError
from mmmem.pictures import Picture, shrink
from mmmem.settings import Settings
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Depth, Frame, Pose
from mmmem.writing.stream_writer import StreamWriter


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
            self.writer = StreamWriter(store, stream, models, settings)
            self._held = held.pop_all()
        self._waiting: list[Frame] = []
        self.world = stream.world
        self._last_time = stream.last_time if stream.frames_seen else None
        now = datetime.now().astimezone()
        elapsed = (now - stream.started_at).total_seconds() if stream.started_at else 0
        self._clock_zero = monotonic() - max(elapsed, stream.last_time)
        self.failed = False

    def observe(
        self,
        picture: Picture,
        time: float | None,
        pose: Pose | None,
        depth: Depth | None,
        gap: str | None,
    ) -> None:
        time = self._checked_time(time)
        if pose and self.world not in (None, pose.world):
            raise InputError(
                f"this stream's poses are in {self.world!r}, not {pose.world!r}; "
                "convert the pose, or use another source"
            )
        stream = self.writer.stream
        picture = shrink(picture, stream.settings.pictures.longest_side)
        frame = Frame(
            time, picture, 0, pose, depth, None if self._last_time is None else gap or None
        )
        if ends_chunk(self._waiting, frame, stream.settings.sampling.chunk_seconds):
            self.flush()
        self._waiting.append(frame)
        self._last_time, self.world = time, pose.world if pose else self.world
        if not stream.frames_seen:  # a model that cannot be had should fail now, not later
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            chunk, self._waiting = self._waiting, []
            try:
                self.writer.write(chunk)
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
