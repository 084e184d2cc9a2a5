"""Samples a large video by its groups of pictures (GOPs), which decode apart and on every core.

A key frame stands for the ticks within half a period of it, and a GOP is decoded only up to its
last sampled frame. Of a phone's video, with a key frame each second, that is one frame in 30 or 60.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, pairwise
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.video.stream import VideoStream

from mmmem.errors import SourceError
from mmmem.io.threads import in_parallel, usable_cores
from mmmem.sources.container import open_video
from mmmem.sources.decoding import SLACK_SECONDS, Damage, frame_seconds, steady_packets
from mmmem.sources.display import Display
from mmmem.types import Frame

MIN_PIXELS = 1280 * 720
"""Below this, decoding every frame costs little beside the encoder."""
_CODECS = {"h264", "hevc"}
# These keep a codec's parameters in their header, so that any GOP can be decoded first.
_CONTAINERS = {"mp4", "matroska"}
# Frames just before a key frame may need two GOPs. With so many in a period, none is sampled.
_MIN_FRAMES_PER_PERIOD = 14
_MAX_GOP_BYTES, _MAX_GOP_SAMPLES, _MAX_DECODERS = 200_000_000, 64, 16


class IrregularError(Exception):
    """The video is damaged or unusual from here on, so it must be decoded frame by frame."""


class Gop(NamedTuple):
    packets: list[Any]
    sampled: dict[int, float]
    """The time of each sampled frame, by its timestamp."""


def suits(stream: VideoStream, fps: float) -> bool:
    return (
        stream.width * stream.height >= MIN_PIXELS
        and stream.codec_context.name in _CODECS
        and not _CONTAINERS.isdisjoint(stream.container.format.name.split(","))
        and fps * frame_seconds(stream) * _MIN_FRAMES_PER_PERIOD <= 1
    )


def sampled_in(times: list[float], start: float, end: float, fps: float) -> set[int]:
    """Which of a GOP's frames, at rising `times`, stand for the ticks from `start` to `end`."""
    first, last = (math.ceil((each - SLACK_SECONDS) * fps) for each in (start, end))
    ticks = (number / fps + SLACK_SECONDS for number in range(max(0, first), last))
    return {0 if tick < times[0] + 0.5 / fps else bisect_right(times, tick) - 1 for tick in ticks}


def _grouped(packets: Iterable[Any]) -> Iterator[list[Any]]:
    """Yields each key frame's packet with those that follow it and are shown after it."""
    group, size = list[Any](), 0
    for packet in packets:
        if packet.pts is None or packet.is_corrupt or size > _MAX_GOP_BYTES:
            raise IrregularError
        if packet.is_keyframe:
            yield from [group] if group else []
            group, size = [packet], 0
        elif group and packet.pts > group[0].pts:
            group.append(packet)
            size += packet.size
    yield from [group] if group else []


def _planned(packets: Iterable[Any], origin: float, fps: float) -> Iterator[Gop]:
    def time_of(packet: Any) -> float:
        return round(float(packet.pts * packet.time_base) - origin, 6)

    start = 0.0
    for group, following in pairwise(chain(_grouped(packets), [None])):
        assert group is not None
        # A cut that is made without encoding hides the frames from a key frame up to the cut.
        if not (shown := sorted((p for p in group if not p.is_discard), key=time_of)):
            continue
        times = list(map(time_of, shown))
        if following:
            next_key = time_of(following[0])
            end = max(next_key - 0.5 / fps, (times[0] + next_key) / 2)
            numbers, start = sampled_in(times, start, end, fps), end
        else:
            numbers = sampled_in(times, start, times[-1], fps) | {len(times) - 1}
        if len(numbers) > _MAX_GOP_SAMPLES or (following and next_key <= times[-1]):
            raise IrregularError
        yield Gop(group, {shown[number].pts: times[number] for number in numbers})


class _GopDecoder:
    def __init__(self, stream: VideoStream, longest_side: int) -> None:
        self._codec, self._step = stream.codec_context, frame_seconds(stream)
        self._unit = float(stream.time_base or 0)
        self._display = Display(stream, longest_side)
        self._codec.thread_count = 1

    def frames(self, gop: Gop) -> list[Frame]:
        last = max(n for n, packet in enumerate(gop.packets) if packet.pts in gop.sampled)
        frames = []
        for packet in *gop.packets[: last + 1], None:  # None drains the decoder
            self._codec.skip_frame = (
                "NONREF" if packet and packet.pts not in gop.sampled else "DEFAULT"
            )
            for frame in self._codec.decode(packet):
                if frame.is_corrupt:
                    raise IrregularError
                if frame.pts in gop.sampled:
                    duration = frame.duration * self._unit or self._step
                    frames.append(
                        Frame(gop.sampled[frame.pts], self._display.image(frame), duration)
                    )
        self._codec.flush_buffers()
        if len(frames) != len(gop.sampled):
            raise IrregularError
        return frames


def _in_hardware(path: Path, opened: ExitStack) -> VideoStream | None:
    """The stream with a hardware decoder, if this machine has one for its codec."""
    for device in hwdevices_available():
        with suppress(SourceError, RuntimeError):
            return opened.enter_context(open_video(path, hardware=HWAccel(device)))[1]
    return None


def sampled_frames(
    path: Path, origin: float, fps: float, longest_side: int, after: float, damage: Damage
) -> Iterator[Frame]:
    """Yields the sampled frames that are later than `after`, or raises `IrregularError`."""
    cores = min(usable_cores(), _MAX_DECODERS)
    idle: SimpleQueue[_GopDecoder] = SimpleQueue()
    with ExitStack() as opened:
        container, stream = opened.enter_context(open_video(path))
        if accelerated := _in_hardware(path, opened):
            idle.put(_GopDecoder(accelerated, longest_side))

        def decode(gop: Gop) -> list[Frame]:
            try:
                decoder = idle.get_nowait()
            except Empty:
                decoder = _GopDecoder(opened.enter_context(open_video(path))[1], longest_side)
            try:
                frames = decoder.frames(gop)
            except av.FFmpegError:
                raise IrregularError from None
            idle.put(decoder)
            return frames

        packets = steady_packets(container, stream, frame_seconds(stream), damage)
        gops = (
            g for g in _planned(packets, origin, fps) if any(t > after for t in g.sampled.values())
        )
        threads = cores + bool(accelerated)
        with closing(in_parallel(decode, gops, threads, threads)) as decoded:
            yield from (frame for frames in decoded for frame in frames if frame.time > after)
