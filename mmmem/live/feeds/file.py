"""A video file, played as if it were happening."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from mmmem.live.addresses import Address
from mmmem.live.feed import SHOWN_FPS, Glimpse, Kind, Pace, Rig
from mmmem.live.inbox import Shot
from mmmem.sources.video_file import VideoFile


def _parse(text: str, folder: Path) -> Address | None:
    if not os.path.isfile(path := folder / os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return None
    return Address("file", str(path), path.name, path.name)


def _play(path: str, rig: Rig) -> Iterator[Glimpse]:
    file, pace, offset = VideoFile(Path(path)), Pace(rig.crew, rig.speed), 0.0
    fps = max(rig.settings.sampling.fps, SHOWN_FPS / rig.speed)
    for _ in count() if rig.loop else range(1):
        for frame in file.frames(fps, rig.settings.pictures.longest_side):
            clock = pace.wait_for(offset + frame.time)
            yield Glimpse(clock, partial(Shot, frame.picture, clock))
        offset += frame.time + frame.duration
    yield Glimpse(clock, partial(Shot, frame.picture, clock), is_needed=True)


KIND = Kind(
    _parse,
    _play,
    check=lambda path: VideoFile(Path(path)).describe(1),
    is_patient=lambda speed: speed != 1,
)
