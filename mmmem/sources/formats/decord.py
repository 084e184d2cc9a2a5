"""A `decord.VideoReader` that the user already holds, as a source."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmmem.io.images import as_image, shrink
from mmmem.sources.decoding import sample
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.source import SourceInfo
from mmmem.types import Frame

_FINGERPRINT_FRAMES = 16


def recognises(named: Any) -> bool:
    return hasattr(named, "get_frame_timestamp")


def as_source(named: Any, options: LogOptions) -> "DecordReader":
    return DecordReader(named)


class DecordReader:
    def __init__(self, reader: Any) -> None:
        self._reader = reader
        stamps = np.asarray(reader.get_frame_timestamp(range(len(reader))), np.float64)
        self._spans = (stamps - stamps[0, 0]).round(4)

    def describe(self, fps: float) -> SourceInfo:
        # A reader does not tell which file it reads.
        return SourceInfo("video", seconds=float(self._spans[-1, 1]))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self._spans.tobytes())
        for index in np.linspace(0, len(self._spans) - 1, _FINGERPRINT_FRAMES):
            digest.update(as_image(self._reader[int(index)]).tobytes())
        return digest.hexdigest()

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        timed = ((float(start), index) for index, start in enumerate(self._spans[:, 0]))
        for time, index in sample(timed, fps):
            if after is None or time > after:
                image = shrink(as_image(self._reader[index]), longest_side)
                yield Frame(time, image, float(self._spans[index, 1]) - time)
