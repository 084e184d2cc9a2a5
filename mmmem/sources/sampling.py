"""The sampling rule: take the frame that is on screen at each tick of the clock, and the last.

Taking the first frame after each tick would miss a slide that a screen recorder wrote once,
between two ticks, and then held for a minute.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Containers round times, Matroska to a millisecond.
_SLACK_SECONDS = 1e-3


def spans_a_tick(start: float, end: float, fps: float) -> bool:
    return math.ceil((start - _SLACK_SECONDS) * fps) < math.ceil((end - _SLACK_SECONDS) * fps)


def sample(timed: Iterable[tuple[float, Item]], fps: float) -> Iterator[tuple[float, Item]]:
    shown: tuple[float, Item] | None = None
    for time, item in timed:
        if shown and time <= shown[0]:
            continue
        if shown and spans_a_tick(shown[0], time, fps):
            yield shown
        shown = time, item
    if shown:
        yield shown
