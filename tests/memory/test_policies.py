import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmmem.memory.policies import POLICIES
from mmmem.memory.policies.neighbour_merge import neighbour_merge
from mmmem.memory.slots import MAX_SPANS, Slot, Span, merge

WEIGHTS = st.lists(st.integers(1, 50), min_size=1, max_size=30)


def slots_of(weights, gap=0):
    means = torch.randn(len(weights), 6, generator=torch.Generator().manual_seed(len(weights)))
    starts = np.cumsum([0, *(weight + gap for weight in weights)]).tolist()
    return [
        Slot(mean, weight, (Span(1, start, start + weight),), start)
        for mean, weight, start in zip(means, weights, starts, strict=False)
    ]


@pytest.mark.parametrize("name", POLICIES)
@given(WEIGHTS, st.integers(1, 12), st.sampled_from([0, 3]))
def test_invariants(name, weights, size, gap):
    slots = slots_of(weights, gap)
    before = list(slots)
    result = POLICIES[name](slots, size)
    assert slots == before
    assert len(result) == min(size, len(slots))
    assert sum(slot.weight for slot in result) == sum(weights)
    assert all(len(slot.spans) <= MAX_SPANS for slot in result)
    spans = [span for slot in result for span in slot.spans]
    for (given_span,) in (slot.spans for slot in slots):
        assert any(span.start <= given_span.start and given_span.end <= span.end for span in spans)


@given(WEIGHTS, st.integers(1, 12))
def test_neighbour_merge_equals_the_obvious_version(weights, size):
    slots = slots_of(weights)
    # One copy of a key for each of its seconds, so that a plain mean is the weighted one.
    groups = [slot.mean.expand(slot.weight, -1).double() for slot in slots]
    while len(groups) > size:
        costs = [
            (len(a) + len(b)) * (a.mean(0) - b.mean(0)).norm()
            for a, b in zip(groups, groups[1:], strict=False)  # noqa: RUF007
        ]
        index = costs.index(min(costs))
        groups[index : index + 2] = [torch.cat(groups[index : index + 2])]
    for slot, group in zip(neighbour_merge(slots, size), groups, strict=True):
        assert slot.weight == len(group)
        assert torch.allclose(slot.mean.double(), group.mean(0), atol=1e-5)


def test_a_slot_of_many_streams_keeps_its_longest_spans():
    parts = [Slot(torch.ones(2), n, (Span(n, 0, n),), 0) for n in range(1, 8)]
    assert [span.stream for span in merge(parts).spans] == [4, 5, 6, 7]
