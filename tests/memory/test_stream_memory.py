import copy
import pickle
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from hypothesis import given, strategies as st

import mmmem
from mmmem import Features, Frame, Hierarchy, MemoryReader, StreamMemory, StreamState, load_settings
from mmmem.config.plugins import built_in
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot, Span

POLICIES = built_in("abstract.policy")
AVERAGING = sorted(set(POLICIES) - {"coreset", "random"})


def streams(batch=3, frames=14, width=6, seed=0, **options):
    random = torch.Generator().manual_seed(seed)
    times = (torch.rand(batch, frames, generator=random) + 0.2).double().cumsum(1)
    return torch.randn(batch, frames, width, generator=random).to(**options), times


def written(tiers, *arguments, **options):
    return tiers.tokens(tiers(*arguments, **options))


def assert_same(tokens, others, row=slice(None), **tolerance):
    for name, values in vars(tokens).items():
        torch.testing.assert_close(values[row], vars(others)[name], **tolerance)


def obvious(policy, features, times, recent, size):
    """One stream in lists: the FIFO, and then the slots."""
    slots = []
    for feature, time in zip(features, times.tolist(), strict=True):
        if slots:
            slots[-1] = replace(slots[-1], weight=time - slots[-1].time)
        slots = [*NamedPolicy(policy)(slots, size - 1), Slot(feature, 0, (Span(0, 0, 1),), time)]
    means = [*features[-recent:], *(slot.mean for slot in slots)]
    return torch.stack(means), [*times[-recent:].tolist(), *(slot.time for slot in slots)]


@pytest.mark.parametrize("policy", POLICIES)
def test_each_row_of_a_batch_is_its_own_stream(policy):
    features, times = streams()
    tokens = written(StreamMemory(6, 3, 5, policy), features, times)
    assert tokens.features.shape == (3, 8, 6) and tokens.tier[0].tolist() == [0] * 3 + [1] * 5
    for row in range(3):
        means, its_times = obvious(policy, features[row], times[row], 3, 5)
        torch.testing.assert_close(tokens.features[row][tokens.mask[row]], means)
        assert tokens.time[row][tokens.mask[row]].tolist() == its_times


@given(st.integers(0, 999), st.sampled_from(["neighbour_merge", "kmeans", "random"]))
def test_masks_resets_and_segments_are_as_each_episode_alone(seed, policy):
    tiers, (features, times) = StreamMemory(6, 2, 4, policy), streams(seed=seed)
    lots = torch.rand(2, 3, 14, generator=torch.Generator().manual_seed(seed))
    mask, reset, state = lots[0] < 0.8, lots[1] < 0.08, None
    padded = features.masked_fill(~mask[..., None], torch.nan)
    for part in slice(0, 5), slice(5, 5), slice(5, 14):
        state = tiers(
            padded[:, part], times[:, part], state, mask=mask[:, part], reset=reset[:, part]
        )
    for row in range(3):
        kept = mask[row] & (torch.arange(14) >= max(reset[row].nonzero().flatten().tolist() or [0]))
        alone = written(tiers, features[row, kept][None], times[row, kept][None])
        assert_same(tiers.tokens(state), alone, slice(row, row + 1))


def test_a_reset_by_row_starts_the_count_of_frames_again():
    tiers, (features, _) = StreamMemory(6, 2, 4), streams(2)
    tokens = written(tiers, features[:, :2], state=tiers(features), reset=[False, True])
    assert tokens.time[:, :2].tolist() == [[14, 15], [0, 1]]
    assert tokens.mask.sum(dim=1).tolist() == [6, 4]
    emptied = written(tiers, features[:, :0], state=tiers(features), reset=[True, False])
    assert emptied.mask.sum(dim=1).tolist() == [0, 6]


@pytest.mark.parametrize("policy", AVERAGING)
def test_gradients_are_exact_and_reach_the_first_frames(policy):
    tiers, (features, times) = (
        StreamMemory(3, 1, 3, policy).double(),
        streams(2, 6, 3, dtype=torch.float64),
    )
    features.requires_grad_()
    written(tiers, features, times).features.sum().backward()
    assert (features.grad.abs().sum(dim=2) > 0).all()
    if policy != "learned":  # whose rate depends on distances that are taken without gradients
        assert torch.autograd.gradcheck(
            lambda x: written(tiers, x, times).features, features, fast_mode=True
        )


def test_the_learned_writer_is_a_trainable_part_of_its_own():
    tiers, features = StreamMemory(6, 1, 3, "learned"), streams()[0]
    twin = copy.deepcopy(tiers)
    written(twin, features).features.square().sum().backward()
    assert all(each.grad.any() for each in twin.parameters()) and twin.state_dict()
    assert all(each.grad is None for each in tiers.parameters())


def test_no_gradient_crosses_a_reset_a_mask_or_a_detach():
    tiers, features = StreamMemory(6, 2, 4), streams(3, 8)[0].requires_grad_()
    first = tiers(features[:, :4], mask=torch.tensor([[1] * 4, [1] * 4, [0] * 4]))
    for state, reached in (first, [True, False, False]), (first.detach(), [False] * 3):
        tokens = written(tiers, features[:, 4:], state=state, reset=[False, True, False])
        (gradient,) = torch.autograd.grad(tokens.features.sum(), features, retain_graph=True)
        assert gradient[:, :4].flatten(1).any(dim=1).tolist() == reached


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_any_dtype_is_written_read_and_trained(policy, dtype):
    tiers, reader = StreamMemory(6, 2, 4, policy).to(dtype), MemoryReader(6, 8).to(dtype)
    features = streams(dtype=dtype)[0].requires_grad_()
    tokens = written(tiers, features)
    read = reader(torch.ones(3, 1, 8, dtype=dtype), tokens)
    read.square().sum().backward()
    assert tokens.features.dtype == read.dtype == dtype
    assert features.grad.isfinite().all() and features.grad.any()


@pytest.mark.parametrize("policy", POLICIES)
def test_autocast_leaves_the_state_in_the_features_dtype(policy):
    tiers, features = StreamMemory(6, 2, 4, policy), streams()[0]
    with torch.autocast("cpu"):
        tokens = written(tiers, features)
    assert tokens.features.dtype == torch.float32 and tokens.features.isfinite().all()


@pytest.mark.parametrize("policy", POLICIES)
def test_every_tensor_is_made_on_the_device_of_the_features(policy):
    tiers, (features, times) = StreamMemory(6, 2, 4, policy), streams()
    options = {"mask": times > 1, "reset": torch.tensor([True, False, False])}
    usual = written(tiers, features, times, **options)
    with torch.device("meta"):
        elsewhere = written(tiers, features, times, **options)
    assert_same(elsewhere, usual)


@pytest.mark.parametrize("policy", sorted(set(POLICIES) - {"kmeans", "random"}))
def test_a_policy_never_waits_for_its_device(policy):
    """A tensor on `meta` has no values, so any that was read would raise."""
    tiers, (features, times) = StreamMemory(6, 2, 4, policy).to("meta"), streams(1, 6)
    assert written(tiers, features.to("meta"), times, mask=times > 1).features.is_meta


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("policy", POLICIES)
def test_a_gpu_writes_what_the_cpu_does(policy):
    tiers, (features, times) = StreamMemory(6, 2, 4, policy), streams()
    usual = written(tiers, features, times)
    assert_same(written(tiers.cuda(), features.cuda(), times.cuda()).to("cpu"), usual)


@pytest.mark.parametrize("policy", ["neighbour_merge", "random"])
def test_a_saved_module_and_state_go_on_as_if_unbroken(policy):
    tiers, (features, times) = StreamMemory(6, 2, 4, policy), streams()
    saved = safetensors.torch.save(tiers(features[:, :9], times[:, :9]).state_dict())
    state = StreamState.from_state_dict(safetensors.torch.load(saved))
    resumed = written(pickle.loads(pickle.dumps(tiers)), features[:, 9:], times[:, 9:], state)
    assert_same(resumed, written(tiers, features, times), rtol=0, atol=0)


def test_policies_of_the_users_own():
    @mmmem.batched
    def oldest_pair(slots, size):
        return slots.merged_with_next(slots.numbers[:, 0])

    def newest(slots, size):
        assert all(slot.spans for slot in slots)
        return slots[-size:]

    features = streams()[0]
    merged, dropped = (written(StreamMemory(6, 0, 3, p), features) for p in (oldest_pair, newest))
    torch.testing.assert_close(merged.features[:, 0], features[:, :12].mean(dim=1))
    assert torch.equal(dropped.features, features[:, -3:])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tiers, x: tiers(x[0]), r"\[batch, frames, 6\]"),
        (lambda tiers, x: tiers(x.long()), "floats"),
        (lambda tiers, x: tiers(x, x[:, :2, 0]), "time has the shape"),
        (lambda tiers, x: tiers(x, mask=x[:1, :, 0]), "mask has the shape"),
        (lambda tiers, x: tiers(x[:1], state=tiers(x)), "3 rows"),
        (lambda tiers, x: tiers(x, state=StreamMemory(6)(x)), "another size"),
        (lambda *_: StreamMemory(policy="kmean"), "choose from"),
        (lambda tiers, x: tiers(x, range(14), tiers(x)), "must rise"),
        (lambda tiers, x: tiers(x, [torch.nan] * 14), "must rise"),
        (lambda tiers, x: tiers(x, tiers(x)), "state="),
        (lambda tiers, x: MemoryReader(6)(x, tiers(x)), "tokens"),
        (lambda *_: StreamMemory(slots=1), "2 or more slots"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(mmmem.MmmemError, match=cause):
        call(StreamMemory(6, 2, 4), streams()[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_hierarchy_is_one_row_of_it_with_gradients(dtype):
    hierarchy = Hierarchy(load_settings(overrides={"spatial.frames": 2, "abstract.slots": 4}))
    features, times = streams(1, dtype=dtype)
    for key, time in zip(features.requires_grad_()[0], times[0].tolist(), strict=True):
        hierarchy.write(Features(Frame(time, None), key))
    tokens = hierarchy.tokens(6)
    assert_same(written(StreamMemory(6, 2, 4), features, times), tokens, 0)
    tokens.features.sum().backward()
    assert features.grad[0, 0].any()
    assert not any(each.requires_grad for each in hierarchy.state_dict().values())
    with pytest.raises(mmmem.MmmemError, match="StreamMemory"):
        hierarchy.write(Features(Frame(99, None), features[0]))


def test_a_hierarchy_copies_a_buffer_that_is_used_again():
    hierarchy, buffer = Hierarchy(load_settings()), torch.zeros(8)
    events = [
        hierarchy.write(Features(Frame(n, None), buffer.copy_(torch.eye(8)[n]))) for n in range(8)
    ]
    assert events == list(range(8))


@mmmem.batched
def newest(slots, size):
    return slots.take(slots.numbers[:, -size:])


def test_a_batched_policy_takes_a_batch_and_is_saved_with_its_model():
    memory = pickle.loads(pickle.dumps(StreamMemory(4, 0, 3, newest)))
    state = memory(features := torch.randn(2, 5, 4))
    assert torch.equal(newest(state.slots, 2).mean, features[:, -2:])


def test_mistakes_in_a_model_get_one_line():
    features, reader = torch.randn(2, 5, 4), MemoryReader(4, 8)
    tokens = (memory := StreamMemory(4, 2, 3)).tokens(memory(features))
    for mistake in (
        lambda: StreamMemory(4, 0, 3, mmmem.batched(lambda slots, _: slots))(features),
        lambda: memory.tokens(None),
        lambda: reader(torch.randn(5, 1, 8), tokens),
        lambda: MemoryReader(6, 8)(torch.randn(2, 1, 8), tokens),
    ):
        with pytest.raises(mmmem.MmmemError):
            mistake()
