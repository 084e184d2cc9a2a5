import math
from copy import deepcopy
from itertools import islice

import numpy as np
from hypothesis import given, strategies as st

from mmmem.memory.eviction import REDUNDANT, Candidate, eviction_order
from mmmem.types import unit_length


def obvious_order(keyframes, protected):
    length = keyframes[-1].end

    def sides(index):
        near = [keyframes[side] for side in (index - 1, index + 1)]
        return sorted(near, key=lambda other: -other.embedding @ keyframes[index].embedding)

    def score(index):
        kept = keyframes[index]
        distance = 1 - float(kept.embedding @ sides(index)[0].embedding)
        value = (
            distance
            * (keyframes[index + 1].time - keyframes[index - 1].time) ** 0.5
            * (1 + math.log1p(kept.uses))
        )
        return (0, value) if distance < REDUNDANT else (1, value * (1 + kept.time / length))

    while len(keyframes) > protected + 1:
        index = min(range(1, len(keyframes) - protected), key=score)
        dropped = keyframes[index]
        for target in [side for side in sides(index) if side.event == dropped.event][:1]:
            target.start, target.end = (
                min(target.start, dropped.start),
                max(target.end, dropped.end),
            )
            target.uses += dropped.uses
        yield keyframes.pop(index).id


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 3))
def test_it_equals_the_obvious_version(seed, count, protected):
    random = np.random.default_rng(seed)
    keys = unit_length(random.normal(size=(count, 8)).cumsum(axis=0))
    keyframes = [
        Candidate(n, n // 4, n, n, n + 1, random.integers(3), key) for n, key in enumerate(keys)
    ]
    expected = list(obvious_order(deepcopy(keyframes), protected))
    assert [dropped.id for dropped, _ in eviction_order(keyframes, protected)] == expected


def test_no_period_is_wiped_out():
    keyframes = [Candidate(n, n, n, n, n + 1, 0, key) for n, key in enumerate(np.eye(200))]
    dropped = {kept.id for kept, _ in islice(eviction_order(keyframes, 1), 180)}
    assert np.diff(sorted(set(range(200)) - dropped)).max() < 40
