"""Weighted k-means, as in Flash-VStream. Slots far apart in time may merge.

The first centre is the heaviest slot, and each next the slot with the largest weight times squared
distance to those so far. Lloyd's steps follow. A centre keeps the weight of its members.
"""

from dataclasses import replace

import torch

from mmmem.memory.policies import (
    batched,
    farthest_first,
    in_order_of_appearance,
    nearest_of,
    squared_distances,
)
from mmmem.memory.slots import LEAST_WEIGHT, Slots, precise

_MOST_STEPS = 10


@batched
def kmeans(slots: Slots, size: int) -> Slots:
    apart = precise(squared_distances(slots.points))
    weights = slots.weight.to(apart.dtype).clamp(min=LEAST_WEIGHT)
    seeds = farthest_first(apart * weights[:, None], weights.argmax(dim=1), size)
    labels = torch.searchsorted(seeds.sort(dim=1).values, nearest_of(seeds, apart))
    for _ in range(_MOST_STEPS):
        shares = (labels[..., None] == slots.numbers[:, None, :size]) * weights[..., None]
        totals = shares.sum(dim=1, keepdim=True)
        shares = shares / totals.clamp(min=LEAST_WEIGHT)
        # The distance to a mean follows from those to its members, whatever the vectors' length.
        to_members = apart @ shares
        to_centres = to_members - (shares * to_members).sum(dim=1, keepdim=True) / 2
        before, labels = labels, to_centres.masked_fill(totals == 0, torch.inf).argmin(dim=2)
        if torch.equal(before, labels):
            break
    labels = in_order_of_appearance(labels)
    return replace(slots.merged(labels, size), count=labels.amax(dim=1).cpu().numpy() + 1)
