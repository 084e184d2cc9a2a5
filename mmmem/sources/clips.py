"""Encodes a time range of a recording, as a file of its own or as a stream for a browser.

It is re-encoded, because a stream copy can only begin at a key frame, before the range starts.
"""

import io
import math
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from heapq import merge
from itertools import chain, takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from mmmem.errors import InputError, first_line
from mmmem.io.times import MAX_TIME
from mmmem.sources.media_file import AudioFile
from mmmem.sources.sound import Samples, sound_of
from mmmem.sources.video_file import VideoFile
from mmmem.types import Frame

RATE = 48_000
_CODECS = {
    ".mp4": ("libx264", "aac"),
    ".mov": ("libx264", "aac"),
    ".mkv": ("libx264", "aac"),
    ".webm": ("libvpx", "libopus"),
    ".m4a": (None, "aac"),
    ".mp3": (None, "libmp3lame"),
    ".wav": (None, "pcm_s16le"),
}
_FINE, _SMALL = {"crf": "20", "b": "4M"}, {"crf": "30", "preset": "veryfast"}
_QUICK = {"crf": "23", "preset": "ultrafast", "tune": "zerolatency"}
_FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "250000"}
_TICK = Fraction(1, 90_000)
# PyAV converts by this colour matrix. Without the tag, players assume another for large frames.
_BT601 = 6


Sound = Iterable[tuple[int, Samples]]
"""Stereo at `RATE`, as `sound_of` yields it."""


def played_from(
    file: VideoFile | AudioFile, start: float, fps: float, side: int, look_back: float
) -> tuple[Iterator[Frame], Sound]:
    """`look_back` is how many seconds before the start the frame then on screen may begin."""
    frames = file.frames(fps, side, start - look_back if start > look_back else None)
    return frames, sound_of(file.path, file.origin(), RATE, "stereo", since=start)


def write_clip(path: Path, frames: Iterable[Frame], sound: Sound, start: float, end: float) -> None:
    """Writes the file atomically."""
    if (suffix := path.suffix.lower()) not in _CODECS:
        raise InputError(f"cannot write {path.name}; end its name in {', '.join(_CODECS)}")
    unfinished = path.with_name(f".{path.stem}.part{suffix}")
    try:
        with av.open(f"file:{unfinished}", "w") as container:
            deque(_encode(container, suffix, _FINE, frames, sound, start, end), 0)
        unfinished.replace(path)
    except (av.FFmpegError, OSError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cannot write {path} ({cause}); name another file") from None
    finally:
        unfinished.unlink(missing_ok=True)


def as_mp4(frames: Iterable[Frame], sound: Sound, start: float, end: float) -> bytes:
    """A small file in RAM."""
    with av.open(content := io.BytesIO(), "w", "mp4") as container:
        deque(_encode(container, ".mp4", _SMALL, frames, sound, start, end), 0)
    return content.getvalue()


def as_fragments(
    frames: Iterable[Frame], sound: Sound, start: float, end: float
) -> Iterator[bytes]:
    """Yields a fragmented MP4 as it is encoded, which a browser plays from its first bytes."""
    written: list[bytes] = []

    def write(piece: bytes) -> int:
        written.append(bytes(piece))
        return len(piece)

    output: Any = SimpleNamespace(write=write)
    with av.open(output, "w", "mp4", container_options=_FRAGMENTED) as container:
        for _ in _encode(container, ".mp4", _QUICK, frames, sound, start, end):
            while written:
                yield written.pop(0)
    yield from written


def _encode(
    container: OutputContainer,
    suffix: str,
    options: dict[str, str],
    frames: Iterable[Frame],
    sound: Sound,
    start: float,
    end: float,
) -> Iterator[None]:
    """Yields after each frame."""
    video_codec, audio_codec = _CODECS[suffix]
    first, images = _peeked(_images(frames, start, end) if video_codec else ())
    first_samples, samples = _peeked(_samples(sound, start, end))
    if not (first or first_samples):
        raise InputError(f"that time has nothing that a {suffix} file can hold")
    tracks: dict[type, Any] = {}
    if first:
        video: Any = container.add_stream(video_codec or "", 30, options)
        video.width, video.height = (max(2, n - n % 2) for n in (first.width, first.height))
        video.codec_context.time_base = _TICK
        video.codec_context.colorspace = _BT601
        tracks[av.VideoFrame] = video
    if first_samples:
        tracks[av.AudioFrame] = container.add_stream(audio_codec, RATE)
    for frame in merge(images, samples, key=lambda each: each.time):
        container.mux(tracks[type(frame)].encode(frame))
        yield
    for track in tracks.values():
        container.mux(track.encode(None))


def _peeked(items: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Returns the first item or None, and an iterator that still yields every item."""
    items = iter(items)
    first = next(items, None)
    return first, chain([] if first is None else [first], items)


def _images(frames: Iterable[Frame], start: float, end: float) -> Iterator[av.VideoFrame]:
    """The frame on screen at the start comes first, and the last is held to the end."""
    held, time = None, start
    for frame in takewhile(lambda each: each.time < end, frames):
        if held is not None and frame.time > time + 0.002:
            yield _stamped(held, time - start)
            time = frame.time
        held = frame
    if held is not None:
        yield _stamped(held, time - start)
        if 0.1 < end - time < math.inf:
            yield _stamped(held, end - start - 1 / 30)


def _stamped(frame: Frame, time: float) -> av.VideoFrame:
    made = av.VideoFrame.from_ndarray(frame.picture, "rgb24")
    made.pts, made.time_base = round(time / _TICK), _TICK
    return made


def _samples(sound: Sound, start: float, end: float) -> Iterator[av.AudioFrame]:
    """Yields the audio from `start` to `end`, with silence in its gaps."""
    first = written = round(start * RATE)
    last = round(min(end, MAX_TIME) * RATE)
    for position, samples in takewhile(lambda piece: piece[0] < last, sound):
        pairs = samples.reshape(-1, 2)[max(0, written - position) : last - position]
        if len(pairs):
            pairs = np.pad(pairs, [(max(0, position - written), 0), (0, 0)])
            made = av.AudioFrame.from_ndarray(pairs.reshape(1, -1), "flt", "stereo")
            made.sample_rate, made.pts, made.time_base = RATE, written - first, Fraction(1, RATE)
            written += len(pairs)
            yield made
