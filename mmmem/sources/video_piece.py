"""A stretch of a video file as a source, with the times that it has in the whole."""

import math
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from pathlib import Path

from mmmem.sources.sound import Samples
from mmmem.sources.subtitles import Subtitles
from mmmem.sources.video_file import VideoFile
from mmmem.values import SAMPLE_RATE, Frame


class VideoPiece(VideoFile):
    """The piece without an end has the subtitles of all."""

    def __init__(self, path: Path, fingerprint: str, start: float, end: float) -> None:
        super().__init__(path)
        self._fingerprint, self.start, self.end = fingerprint, start, end

    def fingerprint(self) -> str:
        return self._fingerprint

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        if self.start:
            after = max(after or 0, math.nextafter(self.start, 0))
        return super().frames(fps, longest_side, after)

    def sound(self, track: int | None = None) -> Iterator[tuple[int, Samples]]:
        rest = dropwhile(lambda part: part[0] < self.start * SAMPLE_RATE, super().sound(track))
        return takewhile(lambda part: part[0] < self.end * SAMPLE_RATE, rest)

    def subtitles_inside(self) -> Subtitles:
        return self._if_last(super().subtitles_inside())

    def subtitles_beside(self) -> Subtitles:
        return self._if_last(super().subtitles_beside())

    def _if_last(self, whole: Subtitles) -> Subtitles:
        return whole if self.end == math.inf else Subtitles([], whole.are_whole)
