"""Slots updated by attention, as Flash-VStream's abstract memory is.

The first `size` slots stay. Each later one, x, pulls every slot m by its attention a:

    m += 0.2 a (x - m)

The softmax runs over the slots. Over the new frames, as in the paper, it gives every slot the same
update when they come one at a time. Weight and spans go to the slot with the most attention.
"""

from dataclasses import replace

import torch

from mmmem.memory.policies import attention_logits, batched
from mmmem.memory.slots import Slots, precise

RATE = 0.2


@batched
def attention(slots: Slots, size: int) -> Slots:
    means = precise(slots.mean).flatten(2)
    kept, points = slots.take(slots.numbers[:, :size]), means[:, :size]
    for number in range(size, len(slots)):
        new = means[:, number, None]
        shares = attention_logits(torch.cat([points, new], dim=1))[:, -1, :-1].softmax(dim=1)
        points = points.lerp(new, RATE * shares[..., None].to(new.dtype))
        best = shares.argmax(dim=1)
        both = slots.put(slots.numbers[:, :size], kept).pair(best, slots.numbers[:, number])
        kept = kept.put(best[:, None], both)
    return replace(kept, mean=points.view_as(kept.mean).to(kept.mean.dtype))
