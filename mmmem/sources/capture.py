"""Captures frames from a camera or a network stream through FFmpeg."""

import errno
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import av
from av.container import InputContainer
from av.video.frame import VideoFrame

from mmmem.io.threads import ThreadGroup
from mmmem.sources.container import LENIENT
from mmmem.sources.display import Display
from mmmem.sources.live import FeedContext, Interruption, Pace, PendingFrame, RawFrame
from mmmem.sources.sound import main_sound
from mmmem.types import SAMPLE_RATE

WATCHDOG_SECONDS = 10
# Cameras lock an account after a few wrong logins.
_SECONDS_AFTER_A_REFUSAL = 60
_SILENT = f"no picture came for {WATCHDOG_SECONDS} seconds"
_UNREACHABLE, _UNTRUSTED = "it cannot be reached", ", or its certificate is not trusted"
_CAUSES: dict[type[Exception], str] = {
    ConnectionRefusedError: "nothing answers at that address",
    ConnectionError: "the connection was lost",
    TimeoutError: "it does not answer",
    av.HTTPNotFoundError: "it has no stream at that path",
    av.HTTPServerError: "it reports a fault of its own",
    av.InvalidDataError: "what it sends is no video",
    av.EOFError: "the stream stopped",
    PermissionError: "this program may not use it",
}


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
        plain = (words for kind, words in _CAUSES.items() if isinstance(error, kind))
        cause = next(plain, (error.strerror or "it failed").lower())  # the rest names the address
        if error.errno == errno.EIO:
            cause = _UNREACHABLE + _UNTRUSTED * (options.get("tls_verify") == "1")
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
    sound = main_sound(container) if context.hear else None
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    if context.hear and sound is None:
        context.say("it sends no sound")
    for packet in _packets(container, threads):
        if time.monotonic() - last_frame > WATCHDOG_SECONDS:  # sound alone keeps a read alive
            raise Interruption(_SILENT)
        if (
            packet is not None
            and context.hear
            and sound is not None
            and packet.stream.index == sound.index
        ):
            with suppress(av.InvalidDataError):
                for piece in (p for each in packet.decode() for p in resampler.resample(each)):
                    context.hear(time.time() - piece.samples / SAMPLE_RATE, piece.to_ndarray()[0])
        if packet is None or packet.stream.index != stream.index:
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


def _packets(container: InputContainer, threads: ThreadGroup) -> Iterator[Any]:
    """Yields None when there is no packet yet, which a webcam on macOS reports as an error."""
    while True:
        try:
            for packet in container.demux():
                threads.pause()
                yield packet
            return
        except BlockingIOError:
            threads.pause(0.005)
            yield None


def _pending(display: Display, frame: VideoFrame, clock: float) -> PendingFrame:
    return PendingFrame(display.image(frame), clock, gap_if_late="the computer was busy or asleep")
