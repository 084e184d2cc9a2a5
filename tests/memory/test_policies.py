import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from mmmem.config.plugins import built_in
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import MAX_SPANS, Slot, Span, merge
from mmmem.memory.tokens import Written
from mmmem.memory.writer import TrainedPair
from tests.memory import obvious_policies

POLICIES = built_in("abstract.policy")
WEIGHTS = st.lists(st.integers(1, 50), min_size=1, max_size=24)
SIZES, SHAPES = st.integers(1, 10), st.sampled_from([(6,), (2, 3, 5)])


def slots_of(weights, shape=(6,), gap=0, seed=0):
    random = torch.Generator().manual_seed(len(weights) + seed)
    means = torch.randn(len(weights), *shape, generator=random)
    starts = np.cumsum([0, *(weight + gap for weight in weights)]).tolist()
    return [
        Slot(mean, weight, (Span(1, start, start + weight),), start, key=torch.ones(3))
        for mean, weight, start in zip(means, weights, starts, strict=False)
    ]


def points_of(slots):
    return torch.stack([slot.mean.flatten() for slot in slots])


def streamed(name, slots, size):
    kept = []
    for slot in slots:
        kept = NamedPolicy(name)([*kept, slot], size)
    return kept


@pytest.mark.parametrize("name", POLICIES)
@given(WEIGHTS, SIZES, SHAPES, st.sampled_from([0, 3]), st.booleans())
def test_invariants(name, weights, size, shape, gap, one_by_one):
    slots = slots_of(weights, shape, gap)
    before = list(slots), points_of(slots)
    result = streamed(name, slots, size) if one_by_one else NamedPolicy(name)(slots, size)
    assert slots == before[0]
    assert torch.equal(points_of(slots), before[1])
    assert len(result) == min(size, len(slots))
    assert sum(slot.weight for slot in result) == sum(weights)
    for slot in result:
        assert slot.mean.shape == shape
        assert torch.allclose(slot.key, torch.ones(3))
        assert len(slot.spans) <= MAX_SPANS
    spans = [span for slot in result for span in slot.spans]
    for (given_span,) in (slot.spans for slot in slots):
        assert any(span.start <= given_span.start and given_span.end <= span.end for span in spans)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_equal_frames_stay_as_they_are(name, weight):
    slots = [Slot(torch.ones(4), weight, (Span(1, n, n + weight),), n) for n in range(9)]
    result = streamed(name, slots, 3)
    assert 1 <= len(result) <= 3
    assert torch.allclose(points_of(result), torch.tensor(1.0))


@pytest.mark.parametrize("name", sorted(set(POLICIES) - {"learned", "random"}))
@given(WEIGHTS, SIZES, SHAPES)
def test_each_equals_its_obvious_version(name, weights, size, shape):
    slots, size = slots_of(weights, shape), min(size, len(weights))
    means = [slot.mean.double().numpy() for slot in slots]
    expected = getattr(obvious_policies, name)(means, weights, size) if means[size:] else means
    result = [slot.mean.numpy() for slot in NamedPolicy(name)(slots, size)]
    assert np.allclose(result, expected, atol=1e-4)


@given(WEIGHTS, SIZES)
def test_token_merge_remembers_the_weight_of_each_token(weights, size):
    slots = slots_of(weights, (2, 2, 5))
    if len(slots) > size:
        result = streamed("token_merge", slots, size)
        total = sum(slot.mean * slot.per_token.view(2, 2, 1) for slot in result)
        assert torch.allclose(total, sum(slot.mean * slot.weight for slot in slots), atol=1e-2)


def test_random_gives_early_and_late_frames_the_same_chance():
    kept = []
    for seed in range(100):
        slots = slots_of([1] * 20, seed=seed)
        times = [slot.time for slot in streamed("random", slots, 5)]
        assert times == [slot.time for slot in NamedPolicy("random")(slots, 5)]
        kept += times
    assert 0.43 < np.mean(np.array(kept) < 10) < 0.57


@given(WEIGHTS, SIZES)
def test_learned_is_the_trained_writer(weights, size):
    slots = slots_of(weights)
    frames = Written(points_of(slots)[None], torch.tensor([weights]).float())
    written, result = (
        TrainedPair.load().writer(None, frames, size),
        streamed("learned", slots, size),
    )
    assert torch.allclose(points_of(result), written.slots[0], atol=1e-4)
    assert [slot.weight for slot in result] == written.weights[0].tolist()


def test_a_slot_of_many_streams_keeps_its_longest_spans():
    parts = [Slot(torch.ones(2), n, (Span(n, 0, n),), 0) for n in range(1, 8)]
    assert [span.stream for span in merge(parts).spans] == [4, 5, 6, 7]
