"""Weighted k-means, as in Flash-VStream. Slots far apart in time may merge.

The first centre is the heaviest slot, and each next the slot with the largest weight times squared
distance to those so far. Lloyd's steps follow. A centre keeps the weight of its members.
"""

from collections.abc import Sequence

import torch

from mmmem.memory.grouping import farthest_first, merged, nearest_of, points_of, squared_distances
from mmmem.memory.slots import Slot

_MOST_STEPS = 10


def kmeans(slots: Sequence[Slot], size: int) -> list[Slot]:
    apart = squared_distances(points_of(slots))
    weights = torch.tensor([slot.weight for slot in slots], dtype=torch.float32).clamp(min=1e-6)
    seeds = farthest_first(apart * weights, int(weights.argmax()), size)
    labels = torch.tensor(nearest_of(seeds, apart))
    for _ in range(_MOST_STEPS):
        shares = (labels[:, None] == labels.unique()) * weights[:, None]
        shares /= shares.sum(dim=0)
        # The distance to a mean follows from those to its members, whatever the vectors' length.
        to_members = apart @ shares
        to_centres = to_members - (shares * to_members).sum(dim=0) / 2
        before, labels = labels, labels.unique()[to_centres.argmin(dim=1)]
        if torch.equal(before, labels):
            break
    return merged(slots, labels.tolist())
