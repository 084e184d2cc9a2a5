"""Eviction by usage, with prototypes, as in XMem.

Each slot attends to those before it, once for each of its seconds. A slot's usage is the attention
that it got, and its own seconds, divided by its age. The most used are the prototypes, and each of
the others merges into the nearest of them.
"""

from collections.abc import Sequence

import torch

from mmmem.memory.grouping import attention_logits, merged, nearest_of, points_of
from mmmem.memory.slots import Slot


def usage(slots: Sequence[Slot], size: int) -> list[Slot]:
    logits = attention_logits(points_of(slots))
    seconds = torch.tensor([slot.weight for slot in slots], dtype=torch.float32).clamp(min=1e-6)
    not_before = torch.ones_like(logits, dtype=torch.bool).triu()
    paid = logits.masked_fill(not_before, -torch.inf)[1:].softmax(dim=1)
    ages = seconds.flip(0).cumsum(0).flip(0)
    prototypes = ((seconds + seconds[1:] @ paid) / ages).topk(size).indices
    return merged(slots, nearest_of(prototypes.tolist(), -logits))
