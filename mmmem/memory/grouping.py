"""What policies share: distances between slots, and two ways to make one slot of a group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mmmem.memory.slots import Slot, merge

_TEMPERATURE = 0.1


def points_of(slots: Sequence[Slot]) -> Tensor:
    """[slots, numbers]. A token grid is one long vector."""
    return torch.stack([slot.mean.flatten() for slot in slots])


def squared_distances(points: Tensor) -> Tensor:
    """Between all pairs of [..., count, numbers]."""
    points = points - points.mean(dim=-2, keepdim=True)  # or what they share drowns the rest
    products = points @ points.mT
    lengths = products.diagonal(dim1=-2, dim2=-1)
    return (lengths[..., None] + lengths[..., None, :] - 2 * products).clamp(min=0)


def attention_logits(points: Tensor) -> Tensor:
    """Of each to each, by distance relative to the mean one, so that no scale needs tuning."""
    apart = squared_distances(points)
    return -apart / (_TEMPERATURE * apart.mean() + 1e-12)


def merged(slots: Sequence[Slot], labels: Iterable[int]) -> list[Slot]:
    """The weighted mean of the slots with each label, in the order of their first members."""
    groups = defaultdict(list)
    for slot, label in zip(slots, labels, strict=True):
        groups[label].append(slot)
    return [merge(group) for group in groups.values()]


def inherited(slots: Sequence[Slot], heirs: Sequence[int]) -> list[Slot]:
    """The slots numbered in `heirs` stay as they are, with the others' weight and spans."""
    kept = {heir: slots[heir] for heir in sorted(set(heirs))}
    for number, heir in enumerate(heirs):
        if number != heir:
            both = merge([kept[heir], slots[number]])
            kept[heir] = replace(kept[heir], weight=both.weight, spans=both.spans)
    return list(kept.values())


def farthest_first(distances: Tensor, first: int, count: int) -> list[int]:
    """From `first` on, each time the slot that is farthest from all that were chosen."""
    rows = distances.clone().fill_diagonal_(-torch.inf).numpy()
    chosen, nearest = [first], rows[first]
    while len(chosen) < count:
        chosen.append(int(nearest.argmax()))
        nearest = nearest.clip(max=rows[chosen[-1]])
    return chosen


def nearest_of(kept: Sequence[int], apart: Tensor) -> list[int]:
    """For each slot, the number of the nearest kept one, which for a kept one is itself."""
    nearest = torch.tensor(kept)[apart[:, kept].argmin(dim=1)]
    nearest[kept] = torch.tensor(kept)
    return nearest.tolist()
