"""On-screen text becomes timed passages.

One new line on a slide is too slight for the change gate, so this has a finer one of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmmem.types import Frame, Passage, RGBImage

_THUMBNAIL = 320, 180
_CHANGED, _LEAST_PIXELS, _AT_REST = 32, 8, 0.02
_SAME_LINE = 0.9
_LEAST_CHARACTERS = 3

Grey = NDArray[np.int16]
Shown = tuple[Passage, RGBImage]


def worth_reading(frames: Iterable[Frame], every_seconds: float) -> Iterator[tuple[Frame, bool]]:
    """Each frame, and whether it has news that stays. Moving footage is read only now and then."""
    greys = ((frame, _grey(frame.picture)) for frame in frames)
    last_read, read_at = np.full(_THUMBNAIL[::-1], -255, np.int16), -np.inf
    for held, coming in pairwise(chain(greys, [None])):
        assert held is not None
        frame, grey = held
        moving = abs(grey - (coming[1] if coming else grey)) > _CHANGED
        news = abs(grey - last_read) > _CHANGED
        is_held = (
            coming[0].time if coming else np.inf
        ) - frame.time > 1.5 or moving.mean() < _AT_REST
        is_due = frame.time - read_at >= every_seconds
        if wanted := (news if is_due else news & ~moving & is_held).sum() >= _LEAST_PIXELS:
            last_read, read_at = grey, frame.time
        yield frame, bool(wanted)


def _grey(image: RGBImage) -> Grey:
    small = Image.fromarray(image).convert("L").resize(_THUMBNAIL, Image.Resampling.BOX)
    return np.asarray(small, np.int16)


class Screen:
    """Lines that appear together are one passage, which lasts while all of them stay."""

    def __init__(self, read: Callable[[RGBImage], list[str]]) -> None:
        self._read = read
        self._open: list[Shown] = []

    def settled_until(self, now: float) -> float:
        """All that began before this has been given out."""
        return min((passage.start for passage, _ in self._open), default=now)

    def look(self, frame: Frame) -> list[Shown]:
        """Returns the passages that this frame has ended."""
        lines = [each for each in self._read(frame.picture) if _is_text(each)]
        staying = [
            (passage, image)
            for passage, image in self._open
            if all(_among(line, lines) for line in passage.text.splitlines())
        ]
        known = [line for passage, _ in staying for line in passage.text.splitlines()]
        self._open = [each for each in self._open if all(each[0] is not p for p, _ in staying)]
        ended, self._open = self.close(frame.time), staying
        if news := [line for line in lines if not _among(line, known)]:
            passage = Passage(frame.time, frame.time, "\n".join(news), "screen")
            self._open.append((passage, frame.picture))
        return ended

    def close(self, time: float) -> list[Shown]:
        ended, self._open = self._open, []
        return [(replace(passage, end=time), image) for passage, image in ended]


def _is_text(line: str) -> bool:
    """A stray letter or two is usually a pattern in the picture. Chinese needs fewer."""
    return len("".join(filter(str.isalnum, line)).encode()) >= _LEAST_CHARACTERS


def _among(line: str, lines: list[str]) -> bool:
    """The reader may misread a letter, but another figure is another fact."""
    figures = list(filter(str.isdigit, line))
    rivals = [each for each in lines if list(filter(str.isdigit, each)) == figures]
    return bool(get_close_matches(line, rivals, 1, _SAME_LINE))
