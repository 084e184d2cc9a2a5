import torch

from mmmem import MemoryReader, MemoryWriter, Written
from mmmem.memory.writer import TrainedPair


def frames_of(batch, count, width=16):
    features = torch.randn(batch, count, width, generator=torch.Generator().manual_seed(0))
    return Written(features, torch.ones(batch, count))


def part(frames, *index):
    return Written(*(each[index] for each in frames))


def test_batches_and_segments_change_nothing():
    writer, frames, everything = TrainedPair.load().writer, frames_of(3, 30), slice(None)
    whole, memory = writer(None, frames, 8), None
    for start in range(0, 30, 5):
        memory = writer(memory, part(frames, everything, slice(start, start + 5)), 8)
    assert torch.equal(memory.slots, whole.slots)
    assert torch.allclose(
        writer(None, part(frames, slice(1, 2)), 8).slots, whole.slots[1:2], atol=1e-5
    )
    assert whole.weights.sum(dim=1).tolist() == [30] * 3


def test_gradients_reach_the_weights_and_the_first_frame():
    writer, frames = MemoryWriter(), frames_of(2, 12)
    frames.slots.requires_grad_()
    writer(None, frames, 4).slots.square().sum().backward()
    assert frames.slots.grad[:, 0].abs().sum() > 0
    assert all(each.grad.isfinite().all() and each.grad.any() for each in writer.parameters())


def test_the_trained_pair_recalls_a_brief_scene_among_long_ones():
    pair, (scenes,) = TrainedPair.load(), frames_of(1, 12, 64).slots
    shown = torch.tensor([0] * 30 + [1] + [2] * 30 + [3] * 5 + [4] + [5] * 20)
    stream = scenes[shown] + 0.2 * frames_of(1, len(shown), 64).slots.flip(2)
    memory = pair.writer(None, Written(stream, torch.ones(1, len(shown))), 10)
    held, others = pair.reader(memory, scenes[None])[0].chunk(2)
    assert held.min() > others.max()


def test_each_slot_has_the_time_of_one_of_its_frames_and_the_reader_takes_them():
    (scenes,) = frames_of(1, 3).slots
    stream, writer = scenes.repeat_interleave(10, dim=0)[None], TrainedPair.load().writer
    first = writer(None, Written(stream[:, :15], torch.ones(1, 15)), 4)
    slots, _ = memory = writer(first, Written(stream[:, 15:], torch.ones(1, 15)), 4)
    assert (memory.time // 10).tolist() == torch.cdist(slots, scenes).argmin(dim=2).tolist()
    late = Written(stream, torch.ones(1, 30), time=100 + torch.arange(30.0)[None])
    assert writer(None, late, 4).time.min() >= 100
    assert MemoryReader(16, 8)(torch.ones(1, 2, 8), memory).shape == (1, 2, 8)


def test_seconds_add_up_in_half_precision():
    frames = Written(*(each.bfloat16() for each in frames_of(1, 600, 4)))
    assert MemoryWriter()(None, frames, 2).weights.sum() == 600
