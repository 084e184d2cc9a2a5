"""MovieChat's merging: the two neighbours with the highest cosine become their plain mean.

The mean ignores their weights, so a slot drifts towards the last frame that was merged into it.
"""

import torch

from mmmem.memory.policies import batched
from mmmem.memory.slots import Slots


@batched
def alike_merge(slots: Slots, size: int) -> Slots:
    while len(slots) > size:
        points = slots.points
        index = torch.cosine_similarity(points[:, :-1], points[:, 1:], dim=2).argmax(dim=1)
        pair = slots.take(torch.stack([index, index + 1], dim=1))
        slots = slots.merged_with_next(index, pair.mean.mean(dim=1))
    return slots
