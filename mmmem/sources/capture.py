"""Reads a camera or a stream through FFmpeg, and says why it stopped."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import av
from av.container import InputContainer
from av.video.frame import VideoFrame

from mmmem.io.threads import ThreadGroup
from mmmem.sources.container import LENIENT
from mmmem.sources.display import Display
from mmmem.sources.live import FeedContext, Interruption, Pace, PendingFrame, RawFrame

WATCHDOG_SECONDS = 10
# Cameras lock an account after a few wrong logins.
_SECONDS_AFTER_A_REFUSAL = 60
_SILENT = f"no picture came for {WATCHDOG_SECONDS} seconds"


def film(
    target: str, demuxer: str | None, options: dict[str, str], context: FeedContext
) -> Iterator[RawFrame]:
    timeout = WATCHDOG_SECONDS, WATCHDOG_SECONDS
    last_sign, cause = time.monotonic(), "the stream stopped"
    try:
        with av.open(
            target, "r", demuxer, container_options=options, timeout=timeout, **LENIENT
        ) as container:
            for raw in _raw_frames(
                container, context.settings.pictures.longest_side, context.threads
            ):
                last_sign = time.monotonic()
                yield raw
            if container.duration and not context.loop:
                return
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        raise Interruption("the login was refused", _SECONDS_AFTER_A_REFUSAL) from None
    except (av.FFmpegError, OSError) as error:
        cause = (error.strerror or "it failed").lower()  # the whole message names the address
    # FFmpeg reports a timeout as whatever its demuxer was doing.
    raise Interruption(_SILENT if time.monotonic() - last_sign >= WATCHDOG_SECONDS else cause)


def _raw_frames(
    container: InputContainer, longest_side: int, threads: ThreadGroup
) -> Iterator[RawFrame]:
    if not container.streams.video:
        raise Interruption("the stream has no picture")
    if (stream := container.streams.video[0]).codec_context is None:
        raise Interruption("FFmpeg cannot decode its codec")
    display = Display(float(stream.sample_aspect_ratio or 1), longest_side)
    # Files and playlists arrive faster than they play. A camera's stamps may drift, or be false.
    comes_in_bursts = container.duration or container.format.name in ("hls", "dash")
    pace, last_frame, last_stamp = Pace(threads, 1), time.monotonic(), 0.0
    for packet in container.demux():
        threads.pause()
        if time.monotonic() - last_frame > WATCHDOG_SECONDS:  # sound alone keeps a read alive
            raise Interruption(_SILENT)
        if packet.stream.index != stream.index:
            continue
        frames: list[VideoFrame] = []
        with suppress(av.InvalidDataError):  # as after joining between two key frames
            frames = stream.codec_context.decode(packet)
        for frame in frames:
            if comes_in_bursts and frame.time is not None:
                pace = pace if abs(frame.time - last_stamp) < WATCHDOG_SECONDS else Pace(threads, 1)
                pace.wait_for(last_stamp := frame.time)
            last_frame, clock = time.monotonic(), time.time()
            yield RawFrame(clock, partial(_pending, display, frame, clock))


def _pending(display: Display, frame: VideoFrame, clock: float) -> PendingFrame:
    return PendingFrame(
        display.picture(frame), clock, gap_if_late="the computer was busy or asleep"
    )
