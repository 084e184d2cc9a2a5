"""A video file, played as if it were live."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from mmmem.sources.live import DISPLAY_FPS, Address, FeedContext, Kind, Pace, PendingFrame, RawFrame
from mmmem.sources.video_file import VideoFile
from mmmem.types import SAMPLE_RATE


def _parse(text: str, folder: Path) -> Address | None:
    if not os.path.isfile(path := folder / os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return None
    return Address("file", str(path), path.name, path.name)


def _play(path: str, context: FeedContext) -> Iterator[RawFrame]:
    file, pace, offset = VideoFile(Path(path)), Pace(context.threads, context.speed), 0.0
    fps = max(context.settings.sampling.fps, DISPLAY_FPS / context.speed)
    for _ in count() if context.loop else range(1):
        sound = file.sound() if context.hear else iter(())
        piece = next(sound, None)
        for frame in file.frames(fps, context.settings.pictures.longest_side):
            clock = pace.wait_for(offset + frame.time)
            while context.hear and piece and (early := frame.time - piece[0] / SAMPLE_RATE) >= 0:
                context.hear(clock - early, piece[1])
                piece = next(sound, None)
            yield RawFrame(clock, partial(PendingFrame, frame.picture, clock))
        offset += frame.time + frame.duration
    yield RawFrame(clock, partial(PendingFrame, frame.picture, clock), is_needed=True)


KIND = Kind(
    _parse,
    _play,
    check=lambda path: VideoFile(Path(path)).describe(1),
    is_patient=lambda speed: speed != 1,
)
