"""Captures frames from a camera or a network stream through FFmpeg."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import av
from av.container import InputContainer
from av.video.frame import VideoFrame

from mmmem.sources.container import LENIENT
from mmmem.sources.display import Display
from mmmem.sources.live import FeedContext, Interruption, Pace, PendingFrame, RawFrame

WATCHDOG_SECONDS = 10
# Cameras lock an account after a few wrong logins.
_SECONDS_AFTER_A_REFUSAL = 60
_SILENT = f"no picture came for {WATCHDOG_SECONDS} seconds"


def capture(
    target: str, demuxer: str | None, options: dict[str, str], context: FeedContext
) -> Iterator[RawFrame]:
    """Yields frames until the connection ends, and then raises `Interruption` with the cause."""
    timeout = WATCHDOG_SECONDS, WATCHDOG_SECONDS
    last_frame, cause = time.monotonic(), "the stream stopped"
    try:
        with av.open(
            target, "r", demuxer, container_options=options, timeout=timeout, **LENIENT
        ) as container:
            for raw in _raw_frames(container, context):
                last_frame = time.monotonic()
                yield raw
            if container.duration and not context.loop:
                return
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        raise Interruption("the login was refused", _SECONDS_AFTER_A_REFUSAL) from None
    except (av.FFmpegError, OSError) as error:
        cause = (error.strerror or "it failed").lower()  # the whole message names the address
    # FFmpeg reports a timeout as whatever its demuxer was doing.
    raise Interruption(_SILENT if time.monotonic() - last_frame >= WATCHDOG_SECONDS else cause)


def _raw_frames(container: InputContainer, context: FeedContext) -> Iterator[RawFrame]:
    if not container.streams.video:
        raise Interruption("the stream has no picture")
    if (stream := container.streams.video[0]).codec_context is None:
        raise Interruption("FFmpeg cannot decode its codec")
    display, threads = Display(stream, context.settings.pictures.longest_side), context.threads
    # Files and playlists arrive faster than they play. A camera's timestamps may be wrong.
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
    return PendingFrame(display.image(frame), clock, gap_if_late="the computer was busy or asleep")
