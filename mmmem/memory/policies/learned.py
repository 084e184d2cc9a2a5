"""The trained `MemoryWriter` as a policy. It writes the later slots into the first `size`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import torch

from mmmem.memory.grouping import points_of
from mmmem.memory.recogniser import TrainedPair
from mmmem.memory.slots import Slot, merge
from mmmem.memory.writer import Written

_shipped = cache(TrainedPair.load)


@torch.no_grad()
def learned(slots: Sequence[Slot], size: int) -> list[Slot]:
    writer, points = _shipped().writer, points_of(slots)[None]
    weights = torch.tensor([[slot.weight for slot in slots]], dtype=torch.float32)
    kept, memory = list(slots[:size]), Written(points[:, :size], weights[:, :size])
    for number in range(size, len(slots)):
        memory, _, given_up, heir = writer.step(memory, points[:, number], weights[:, number])
        kept.append(slots[number])
        kept[heir] = merge([kept[heir], kept[given_up]])
        kept[given_up] = kept[-1]
        kept.pop()
    means = zip(kept, memory.slots[0], strict=True)
    return [replace(slot, mean=mean.view(slot.mean.shape)) for slot, mean in means]
