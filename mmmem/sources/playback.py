"""Plays a recording in a browser: as it is where that can work, and otherwise converted."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmmem.sources.clips import RATE, as_fragments, played_from
from mmmem.sources.container import moving_streams, open_media
from mmmem.sources.media_file import AudioFile
from mmmem.sources.sound import Samples, main_sound
from mmmem.sources.video_file import VideoFile
from mmmem.types import Frame, TimeRange

_FPS, _SIDE, _LOOK_BACK_SECONDS = 30, 1280, 1
_TYPES = {"mov": "mp4", "matroska": "webm", "mp3": "mpeg", "ogg": "ogg", "wav": "wav"}
# A browser is asked about a common profile. If it then fails on the file, the page converts it.
_CODECS = {
    "h264": "avc1.640028",
    "hevc": "hvc1.1.6.L93.B0",
    "av1": "av01.0.05M.08",
    "vp8": "vp8",
    "vp9": "vp09.00.10.08",
    "aac": "mp4a.40.2",
    "mp3": "mp3",
    "opus": "opus",
    "vorbis": "vorbis",
    "flac": "flac",
    "pcm_s16le": "1",
}
_SAME_CLOCK_SECONDS = 0.5


def media_type(file: VideoFile | AudioFile) -> str | None:
    """The MIME type with its codecs, or None if no browser would play it rightly."""
    with open_media(file.path) as container:
        kind = _TYPES.get(container.format.name.partition(",")[0])
        tracks = [*moving_streams(container)[:1], *filter(None, [main_sound(container)])]
        names = [t.codec_context.codec.canonical_name if t.codec_context else "" for t in tracks]
    if not (kind and set(names) <= _CODECS.keys()) or abs(file.origin() or 0) > _SAME_CLOCK_SECONDS:
        return None
    codecs = ", ".join(_CODECS[each] for each in names)
    return f'{"video" if isinstance(file, VideoFile) else "audio"}/{kind}; codecs="{codecs}"'


def converted(
    file: VideoFile | AudioFile, start: float, end: float, hidden: Sequence[TimeRange]
) -> Iterator[bytes]:
    """H.264 and AAC from `start` on. The `hidden` ranges are black and silent."""

    def muted(piece: tuple[int, Samples]) -> tuple[int, Samples]:
        first, last = piece[0] / RATE, (piece[0] + len(piece[1]) / 2) / RATE
        is_hidden = any(a < last and first <= b for a, b in hidden)
        return (piece[0], np.zeros_like(piece[1])) if is_hidden else piece

    frames, sound = played_from(file, start, _FPS, _SIDE, _LOOK_BACK_SECONDS)
    return as_fragments(_blanked(frames, hidden, start, end), map(muted, sound), start, end)


def _blanked(
    frames: Iterable[Frame], hidden: Sequence[TimeRange], start: float, end: float
) -> Iterator[Frame]:
    """A cut file has no frames in the hidden ranges, so each second of them gets a black one."""
    due = deque(sorted(t for a, b in hidden for t in np.arange(max(a, start), min(b, end))))
    frame = None
    for frame in frames:
        while due and due[0] < frame.time:
            yield _black(frame, due.popleft())
        is_hidden = any(a < frame.time + frame.duration and frame.time <= b for a, b in hidden)
        yield _black(frame, frame.time) if is_hidden else frame
    if frame:
        yield from (_black(frame, time) for time in due)


def _black(frame: Frame, time: float) -> Frame:
    return replace(frame, time=float(time), picture=np.zeros_like(frame.picture))
