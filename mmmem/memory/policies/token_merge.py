"""MA-LMM's merging: at each token position on its own, the two neighbours in time with the highest
cosine become their weighted mean.

So the tokens of one slot stand for different stretches, and `per_token` has the seconds of each.
The slot's own weight and spans follow the average of its tokens.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mmmem.memory.slots import Slot, merge


def token_merge(slots: Sequence[Slot], size: int) -> list[Slot]:
    slots, shape = list(slots), slots[0].mean.shape
    tokens = torch.stack([slot.mean.reshape(-1, shape[-1]) for slot in slots])
    seconds = torch.stack([_seconds(slot, tokens.shape[1]) for slot in slots])
    while len(slots) > size:
        pairs = torch.cosine_similarity(tokens[:-1], tokens[1:], dim=2).argmax(dim=0)
        numbers = torch.arange(len(slots))[:, None]
        target = numbers - (numbers > pairs).long()
        sums = _summed(tokens * seconds[..., None], target[..., None].expand_as(tokens))
        seconds = _summed(seconds, target)
        tokens = sums / seconds[..., None]
        index = _best_pair(slots, seconds.mean(dim=1))
        slots[index : index + 2] = [merge(slots[index : index + 2])]
    return [
        replace(slot, mean=mean.reshape(shape), per_token=its_seconds)
        for slot, mean, its_seconds in zip(slots, tokens, seconds, strict=True)
    ]


def _seconds(slot: Slot, count: int) -> Tensor:
    if slot.per_token is not None:
        return slot.per_token
    return torch.full([count], slot.weight + 1e-6, dtype=torch.float32)


def _summed(rows: Tensor, target: Tensor) -> Tensor:
    return torch.zeros_like(rows[1:]).scatter_add(0, target, rows)


def _best_pair(slots: Sequence[Slot], weights: Tensor) -> int:
    """The one whose merging leaves the slots' borders nearest to those of `weights`."""
    borders = torch.tensor([slot.weight for slot in slots], dtype=torch.float32).cumsum(0)
    wanted = weights.cumsum(0)
    gain_of_moving_on = (borders[:-1] - wanted).abs() - (borders[1:] - wanted).abs()
    return int(gain_of_moving_on.flip(0).cumsum(0).flip(0).argmax())
