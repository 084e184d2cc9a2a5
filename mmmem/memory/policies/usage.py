"""Eviction by usage, with prototypes, as in XMem.

Each slot attends to those before it, once for each of its seconds. A slot's usage is the attention
that it got, and its own seconds, divided by its age. The most used are the prototypes, and each of
the others merges into the nearest of them.
"""

import torch

from mmmem.memory.policies import attention_logits, batched, in_order_of_appearance, nearest_of
from mmmem.memory.slots import LEAST_WEIGHT, Slots


@batched
def usage(slots: Slots, size: int) -> Slots:
    logits = attention_logits(slots.points)
    seconds = slots.weight.to(logits.dtype).clamp(min=LEAST_WEIGHT)
    not_before = torch.ones_like(logits, dtype=torch.bool).triu()
    paid = logits.masked_fill(not_before, -torch.inf)[:, 1:].softmax(dim=2)
    ages = seconds.flip(1).cumsum(1).flip(1)
    prototypes = ((seconds + (seconds[:, None, 1:] @ paid)[:, 0]) / ages).topk(size).indices
    return slots.merged(in_order_of_appearance(nearest_of(prototypes, -logits)), size)
