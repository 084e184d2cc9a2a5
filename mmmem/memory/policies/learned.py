"""The trained `MemoryWriter` as a policy. It writes the later slots into the first `size`."""

from functools import cache

import torch

from mmmem.memory.policies import batched
from mmmem.memory.slots import Slots
from mmmem.memory.writer import MemoryWriter, TrainedPair


@batched
def learned(slots: Slots, size: int) -> Slots:
    return _shipped(slots.mean.device).consolidate(slots, size)


@cache
@torch.inference_mode(False)  # or no later call could pass gradients through its weights
def _shipped(device: torch.device) -> MemoryWriter:
    return TrainedPair.load().writer.requires_grad_(False).to(device)
