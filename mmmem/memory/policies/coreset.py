"""A coreset by farthest-point sampling, as in MC-ViT and the Scene Memory Transformer.

From the newest slot on, it keeps the slot that is farthest from all kept so far. Each of the others
gives its weight and spans to the nearest kept one, whose key and pose stay those of a real frame.
A metre counts as much as a tenth of a key's length.
"""

from collections.abc import Sequence

import torch

from mmmem.memory.grouping import (
    farthest_first,
    inherited,
    nearest_of,
    points_of,
    squared_distances,
)
from mmmem.memory.slots import Slot

_PER_METRE = 0.1


def coreset(slots: Sequence[Slot], size: int) -> list[Slot]:
    positions = torch.tensor([slot.pose[:3] for slot in slots], dtype=torch.float64)
    apart = squared_distances(torch.cat([positions * _PER_METRE, points_of(slots)], dim=1))
    return inherited(slots, nearest_of(farthest_first(apart, len(slots) - 1, size), apart))
