"""The order in which a budget evicts keyframes.

A keyframe's score is its distance to the more alike of its two neighbours, times the root of the
seconds between their instants. Earlier losses widen that gap, so no period is wiped out. The
redundant keyframes, within `REDUNDANT` of a neighbour, all go first. Among the others, age takes up
to half of the score and each use adds to it.
"""

import heapq
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

REDUNDANT = 0.05


@dataclass(eq=False)
class Candidate:
    id: int
    event: Hashable
    time: float
    start: float
    end: float
    uses: int
    embedding: NDArray[np.float32]
    is_pinned: bool = False


def eviction_order(
    keyframes: list[Candidate], protected: int
) -> Iterator[tuple[Candidate, Candidate | None]]:
    """Each keyframe to evict, with its merge target: the neighbour that takes over its time.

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
        embedding, sides = keyframes[index].embedding, (before[index], after[index])
        return sorted((1 - float(embedding @ keyframes[side].embedding), side) for side in sides)

    def score(index: int) -> tuple[bool, float]:
        kept, distance = keyframes[index], neighbours(index)[0][0]
        seconds = keyframes[after[index]].time - keyframes[before[index]].time
        value = distance * math.sqrt(seconds) * (1 + math.log1p(kept.uses))
        if distance < REDUNDANT:
            return False, value
        return True, value * (1 + (kept.time - first) / length) / 2

    scores = {index: score(index) for index in droppable if not keyframes[index].is_pinned}
    queue = sorted((value, index) for index, value in scores.items())
    while queue:
        value, index = heapq.heappop(queue)
        if scores.get(index) != value:
            continue
        dropped = keyframes[index]
        alike = (keyframes[side] for _, side in neighbours(index))
        target = next((each for each in alike if each.event == dropped.event), None)
        if target:
            target.start = min(target.start, dropped.start)
            target.end = max(target.end, dropped.end)
            target.uses += dropped.uses
        del scores[index]
        left, right = before[index], after[index]
        after[left], before[right] = right, left
        for side in left, right:
            if side in scores:
                scores[side] = score(side)
                heapq.heappush(queue, (scores[side], side))
        yield dropped, target
