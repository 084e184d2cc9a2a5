"""Which keyframe to give up next.

A keyframe is worth its distance to the more alike of its two neighbours, times the root of the
seconds between their instants. Earlier losses widen that gap, so no period is wiped out. The
redundant keyframes, within `REDUNDANT` of a neighbour, all go first. Among the others, age takes up
to half of the worth and each use adds to it.
"""

import heapq
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

REDUNDANT = 0.05


@dataclass(eq=False)
class Kept:
    id: int
    event: Hashable
    time: float
    start: float
    end: float
    uses: int
    key: NDArray[np.float32]
    is_pinned: bool = False


def thinning_order(keyframes: list[Kept], protected: int) -> Iterator[tuple[Kept, Kept | None]]:
    """Each keyframe to drop, with the neighbour in its event that has taken over its time.

    `keyframes` are one stream's, in order. The first stays, as do the last `protected` (1 or more).
    """
    droppable = range(1, len(keyframes) - protected)
    if not droppable:
        return
    before = {index: index - 1 for index in range(len(keyframes))}
    after = {index: index + 1 for index in droppable}
    first, last = keyframes[0].start, keyframes[-1]
    length = max(last.time - first, last.end - first, 1e-6)

    def neighbours(index: int) -> list[tuple[float, int]]:
        key, sides = keyframes[index].key, (before[index], after[index])
        return sorted((1 - float(key @ keyframes[side].key), side) for side in sides)

    def worth(index: int) -> tuple[bool, float]:
        kept, distance = keyframes[index], neighbours(index)[0][0]
        seconds = keyframes[after[index]].time - keyframes[before[index]].time
        value = distance * math.sqrt(seconds) * (1 + math.log1p(kept.uses))
        if distance < REDUNDANT:
            return False, value
        return True, value * (1 + (kept.time - first) / length) / 2

    worths = {index: worth(index) for index in droppable if not keyframes[index].is_pinned}
    queue = sorted((value, index) for index, value in worths.items())
    while queue:
        value, index = heapq.heappop(queue)
        if worths.get(index) != value:
            continue
        dropped = keyframes[index]
        alike = (keyframes[side] for _, side in neighbours(index))
        heir = next((each for each in alike if each.event == dropped.event), None)
        if heir:
            heir.start, heir.end = min(heir.start, dropped.start), max(heir.end, dropped.end)
            heir.uses += dropped.uses
        del worths[index]
        left, right = before[index], after[index]
        after[left], before[right] = right, left
        for side in left, right:
            if side in worths:
                worths[side] = worth(side)
                heapq.heappush(queue, (worths[side], side))
        yield dropped, heir
