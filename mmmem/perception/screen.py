"""Turns on-screen text into timed passages.

One new line on a slide is too slight for the change gate, so this has a finer one of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmmem.types import Frame, Passage, RGBImage

_THUMBNAIL = 320, 180
_MIN_CONTRAST, _MIN_PIXELS, _MAX_MOVING_SHARE = 32, 8, 0.02
_SAME_LINE_RATIO = 0.9
_MIN_BYTES = 3

Grey = NDArray[np.int16]
Shown = tuple[Passage, RGBImage]


def worth_reading(frames: Iterable[Frame], every_seconds: float) -> Iterator[tuple[Frame, bool]]:
    """Flags each frame with a lasting change for OCR. Moving footage is read `every_seconds`."""
    greys = ((frame, _grey(frame.picture)) for frame in frames)
    last_read, read_at = np.full(_THUMBNAIL[::-1], -255, np.int16), -np.inf
    for held, coming in pairwise(chain(greys, [None])):
        assert held is not None
        frame, grey = held
        moving = abs(grey - (coming[1] if coming else grey)) > _MIN_CONTRAST
        changed = abs(grey - last_read) > _MIN_CONTRAST
        next_time = coming[0].time if coming else np.inf
        is_still = next_time - frame.time > 1.5 or moving.mean() < _MAX_MOVING_SHARE
        is_due = frame.time - read_at >= every_seconds
        if wanted := (changed if is_due else changed & ~moving & is_still).sum() >= _MIN_PIXELS:
            last_read, read_at = grey, frame.time
        yield frame, bool(wanted)


def _grey(image: RGBImage) -> Grey:
    small = Image.fromarray(image).convert("L").resize(_THUMBNAIL, Image.Resampling.BOX)
    return np.asarray(small, np.int16)


class Screen:
    """Lines that appear together are one passage, which lasts while all of them stay."""

    def __init__(self) -> None:
        self._open: list[Shown] = []

    def settled_until(self, now: float) -> float:
        """The time before which every passage that began has been returned."""
        return min((passage.start for passage, _ in self._open), default=now)

    def look(self, frame: Frame, lines: list[str]) -> list[Shown]:
        """Takes the lines that OCR found in a frame, and returns the passages that have ended."""
        lines = [each for each in lines if _is_text(each)]
        staying, ended = [], []
        for passage, image in self._open:
            if all(_among(line, lines) for line in passage.text.splitlines()):
                staying.append((passage, image))
            else:
                ended.append((replace(passage, end=frame.time), image))
        known = [line for passage, _ in staying for line in passage.text.splitlines()]
        if new := [line for line in lines if not _among(line, known)]:
            passage = Passage(frame.time, frame.time, "\n".join(new), "screen")
            staying.append((passage, frame.picture))
        self._open = staying
        return ended

    def close(self, time: float) -> list[Shown]:
        ended, self._open = self._open, []
        return [(replace(passage, end=time), image) for passage, image in ended]


def _is_text(line: str) -> bool:
    """A stray letter or two is usually a texture. Counting bytes lets one Chinese word pass."""
    return len("".join(filter(str.isalnum, line)).encode()) >= _MIN_BYTES


def _among(line: str, lines: list[str]) -> bool:
    """Matches fuzzily, since OCR may misread a letter, but requires the same digits."""
    digits = list(filter(str.isdigit, line))
    candidates = [each for each in lines if list(filter(str.isdigit, each)) == digits]
    return bool(get_close_matches(line, candidates, 1, _SAME_LINE_RATIO))
