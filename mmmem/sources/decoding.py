"""Decodes a video into timed frames, and samples the frame on screen at each tick of a clock.

Taking the first frame after each tick instead would miss a slide that a screen recorder wrote once,
between two ticks, and then held for a minute.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import av
from av.container import InputContainer
from av.format import Flags
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from mmmem.sources.container import CUT_ORIGIN, CUT_TAG, check_is_still_there, open_video

Item = TypeVar("Item")

_GAP_SECONDS, _UNREAD_BYTES, _CONTAINER_OVERHEAD = 1, 2048, 1.2
# Containers round times, Matroska to a millisecond.
SLACK_SECONDS = 1e-3
# No codec stores a frame further than this from those shown beside it.
_REORDERING = 16
# AVI stores no presentation times, and FFmpeg's guesses at them are in the wrong order.
_GUESSED_TIMES = {"avi"}
# These decoders read `skip_frame` only before their first packet.
_FIXED_SKIPPING = {"libdav1d"}
# A larger step of a file's own clock is a restart, not a pause or reordered frames.
_BACKWARD_SECONDS, _FORWARD_SECONDS = 0.5, 3600


@dataclass
class Damage:
    """The first and last time at which data was damaged, and the decoder's current time."""

    now: float = 0.0
    first_seconds: float | None = None
    last_seconds: float = 0.0

    def note(self) -> None:
        self.first_seconds = self.now if self.first_seconds is None else self.first_seconds
        self.last_seconds = self.now


def _demuxed(container: InputContainer, stream: VideoStream, damage: Damage) -> Iterator[Any]:
    """Yields the stream's packets, except empty ones, which the decoder would take for the end.

    Most demuxers skip damage in silence. A pause leaves a gap in time too, but no unread bytes.
    """
    # MP4 is read by its index and not in the order of the file, so its damage reaches the decoder.
    in_file_order = "mp4" not in container.format.name
    last, read = None, 0
    for packet in container.demux() if in_file_order else container.demux(stream):
        if packet.stream.index == stream.index and packet.size:
            stamp = packet.dts if packet.pts is None else packet.pts
            if in_file_order and stamp is not None and packet.pos is not None:
                gap = (stamp - last[0]) * packet.time_base if last else 0
                unread = packet.pos - last[1] - read * _CONTAINER_OVERHEAD if last else 0
                if gap > _GAP_SECONDS and unread > _UNREAD_BYTES:
                    damage.note()
                last, read = (stamp, packet.pos), 0
            yield packet
        read += packet.size


def spans_a_tick(start: float, end: float, fps: float) -> bool:
    return math.ceil((start - SLACK_SECONDS) * fps) < math.ceil((end - SLACK_SECONDS) * fps)


def sample(timed: Iterable[tuple[float, Item]], fps: float) -> Iterator[tuple[float, Item]]:
    shown: tuple[float, Item] | None = None
    for time, item in timed:
        if shown and time <= shown[0]:
            continue
        if shown and spans_a_tick(shown[0], time, fps):
            yield shown
        shown = time, item
    if shown:
        yield shown


def _skipping_unsampled(
    packets: Iterator[Any], stream: VideoStream, origin: float, fps: float
) -> Iterator[Any]:
    """Yields the packets, and lets the decoder skip non-reference frames that are not sampled."""
    is_fixed = stream.codec_context.name in _FIXED_SKIPPING
    if is_fixed or stream.container.format.name in _GUESSED_TIMES:
        yield from packets
        return
    unit = float(stream.time_base or 1)
    ahead = deque(islice(packets, _REORDERING))
    nearby = deque((packet.pts for packet in ahead), maxlen=2 * _REORDERING + 1)
    while ahead:
        for packet in islice(packets, 1):
            ahead.append(packet)
            nearby.append(packet.pts)
        packet = ahead.popleft()
        later = [] if None in nearby else [pts for pts in nearby if pts > packet.pts]
        wanted = not later or spans_a_tick(
            packet.pts * unit - origin, min(later) * unit - origin, fps
        )
        stream.codec_context.skip_frame = "DEFAULT" if wanted else "NONREF"
        yield packet


class Decoder:
    """One pass over a file. Whatever decodes is kept, and `damage` records the rest."""

    def __init__(self, path: Path, fps: float, track: int | None = None) -> None:
        self._path, self._fps, self._track = path, fps, track
        self.damage = Damage()

    def frames(self, after: float | None = None) -> Iterator[tuple[float, VideoFrame]]:
        """Yields timed frames, which include every frame that is sampled later than `after`."""
        origin = self.first_stamp()
        skipped = self._packets_before(after, origin) if after and origin is not None else 0
        self.damage = Damage()  # the passes above keep no time
        with open_video(self._path, self._track) as (container, stream):
            stream.thread_type = "AUTO"
            seconds, step = 0.0, frame_seconds(stream)
            packets: Iterator[Any] = islice(self._packets(container, stream), skipped, None)
            if origin is not None:
                packets = _skipping_unsampled(packets, stream, origin, self._fps)
            for number, frame in enumerate(self._decoded(stream, packets)):
                stamp = _stamp(frame, stream)
                if stamp is None:
                    seconds += step if number else 0
                else:
                    origin = stamp if origin is None else origin
                    seconds = round(stamp - origin, 6)
                self.damage.now = seconds
                if frame.is_corrupt:
                    self.damage.note()
                yield seconds, frame

    def key_frames(self, seconds: float) -> Iterator[tuple[float, VideoFrame]]:
        """Yields key frames at least `seconds` apart, or none if the file has no timestamps."""
        if (origin := self.first_stamp()) is None:
            return
        due = 0.0
        with open_video(self._path, self._track) as (container, stream):
            for packet in self._packets(container, stream):
                stamp = packet.dts if packet.pts is None else packet.pts
                if not packet.is_keyframe or stamp is None:
                    continue
                if (time := round(float(stamp * packet.time_base) - origin, 6)) >= due:
                    for frame in islice(self._decoded(stream, [packet]), 1):
                        due = time + seconds
                        yield time, frame
                    stream.codec_context.flush_buffers()

    def first_stamp(self) -> float | None:
        with open_video(self._path, self._track) as (container, stream):
            if CUT_TAG in container.metadata:
                return CUT_ORIGIN
            first = next(self._decoded(stream, self._packets(container, stream)), None)
            return None if first is None else _stamp(first, stream)

    def _packets_before(self, seconds: float, origin: float) -> int:
        """Returns how many packets need not be decoded on the way to `seconds`.

        Counting packets is nearly as quick as seeking, and it is exact where the clock restarts.
        """
        # Frames that follow a key frame may refer to the group before it.
        earlier = latest = 0
        with open_video(self._path, self._track) as (container, stream):
            for number, packet in enumerate(self._packets(container, stream)):
                if packet.is_keyframe and packet.pts is not None:
                    if packet.pts * packet.time_base - origin > seconds:
                        break
                    earlier, latest = latest, number
        return earlier

    def _decoded(self, stream: VideoStream, packets: Iterable[Any]) -> Iterator[VideoFrame]:
        for packet in chain(packets, [None]):  # None flushes the decoder
            try:
                yield from stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.damage.note()

    def _packets(self, container: InputContainer, stream: VideoStream) -> Iterator[Any]:
        return steady_packets(container, stream, frame_seconds(stream), self.damage)


def steady_packets(
    container: InputContainer, stream: Any, packet_seconds: float, damage: Damage
) -> Iterator[Any]:
    """Yields the stream's packets, with restarts of the clock removed from their timestamps."""
    unit = float(stream.time_base or 1)
    may_jump = has_flag(container, Flags.ts_discont)
    step = round(packet_seconds / unit)
    offset = 0
    last: int | None = None
    try:
        for packet in _demuxed(container, stream, damage):
            if packet.dts is not None:
                last = packet.dts if last is None else last
                jump = (packet.dts + offset - last) * unit
                if jump < -_BACKWARD_SECONDS or (may_jump and jump > _FORWARD_SECONDS):
                    offset = last + step - packet.dts
                last = packet.dts = packet.dts + offset
            if packet.pts is not None:
                packet.pts += offset
            yield packet
    except av.FFmpegError:
        damage.note()
    if damage.first_seconds is not None and container.name.startswith("file:"):
        check_is_still_there(container.name)


def frame_seconds(stream: VideoStream) -> float:
    """The usual length of a frame. A raw stream's own header knows better than its demuxer."""
    raw = has_flag(stream.container, Flags.no_timestamps)
    rate = (raw and stream.codec_context.framerate) or stream.guessed_rate or stream.average_rate
    return 1 / float(rate or 25)


def has_flag(container: Any, flag: Flags) -> bool:
    return bool(container.format.flags & flag.value)


def _stamp(frame: VideoFrame, stream: VideoStream) -> float | None:
    stamp = frame.best_effort_timestamp
    return None if stamp is None else float(stamp * (stream.time_base or 1))
