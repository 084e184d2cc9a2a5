"""Count-weighted neighbour merging.

While there are too many slots, the two neighbours in time that are cheapest to merge become their
weighted mean. For weights a, b and means x, y the cost is

    (a + b) |x - y|

With the distance alone, a slot that has averaged many scenes resembles everything and goes on to
swallow most of the stream.
"""

import torch

from mmmem.memory.policies import batched
from mmmem.memory.slots import LEAST_WEIGHT, Slots


@batched
def neighbour_merge(slots: Slots, size: int) -> Slots:
    while len(slots) > size:
        weights, steps = slots.weight.clamp(min=LEAST_WEIGHT), slots.points.diff(dim=1)
        costs = (weights[:, :-1] + weights[:, 1:]) * torch.linalg.vector_norm(steps, dim=2)
        slots = slots.merged_with_next(costs.argmin(dim=1))
    return slots
