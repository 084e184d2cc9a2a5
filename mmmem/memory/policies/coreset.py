"""A coreset by farthest-point sampling, as in MC-ViT and the Scene Memory Transformer.

From the newest slot on, it keeps the slot that is farthest from all kept so far. Each of the others
gives its weight and spans to the nearest kept one, whose mean and pose stay those of a real frame.
A metre counts as much as a tenth of an embedding's length.
"""

from dataclasses import replace

import torch

from mmmem.memory.policies import batched, farthest_first, nearest_of, squared_distances
from mmmem.memory.slots import Slots

_PER_METRE = 0.1


@batched
def coreset(slots: Slots, size: int) -> Slots:
    apart = squared_distances(torch.cat([slots.pose[..., :3] * _PER_METRE, slots.points], dim=2))
    chosen = farthest_first(apart, slots.numbers[:, -1], size)
    in_order = chosen.sort(dim=1).values
    groups = slots.merged(torch.searchsorted(in_order, nearest_of(chosen, apart)), size)
    kept = slots.take(in_order)
    facts = torch.cat([groups.facts[..., :1], kept.facts[..., 1:]], dim=2)
    return replace(kept, facts=facts, spans=groups.spans)
