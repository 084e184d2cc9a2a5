"""MA-LMM's merging: at each token position on its own, the two neighbours in time with the highest
cosine become their weighted mean.

So the tokens of one slot stand for different time ranges, and `per_token` has the seconds of each.
The slot's own weight and spans follow the average of its tokens.
"""

from dataclasses import replace

import torch
from torch import Tensor

from mmmem.memory.policies import batched
from mmmem.memory.slots import LEAST_WEIGHT, Slots, precise


@batched
def token_merge(slots: Slots, size: int) -> Slots:
    tokens = precise(slots.mean).reshape(*slots.weight.shape, -1, slots.mean.shape[-1])
    seconds = (slots.weight + LEAST_WEIGHT).to(tokens.dtype)[..., None].expand(tokens.shape[:3])
    if slots.per_token is not None:
        seconds = seconds.where(slots.per_token.isnan(), slots.per_token)
    while len(slots) > size:
        pairs = torch.cosine_similarity(tokens[:, :-1], tokens[:, 1:], dim=3).argmax(1, True)
        numbers = slots.numbers[..., None]
        target = numbers - (numbers > pairs).long()
        sums = _summed(tokens * seconds[..., None], target[..., None].expand_as(tokens))
        seconds = _summed(seconds, target)
        tokens = sums / seconds[..., None]
        slots = slots.merged_with_next(_best_pair(slots, seconds.mean(dim=2)))
    return replace(slots, mean=tokens.view_as(slots.mean).to(slots.mean.dtype), per_token=seconds)


def _summed(rows: Tensor, target: Tensor) -> Tensor:
    return torch.zeros_like(rows[:, 1:]).scatter_add(1, target, rows)


def _best_pair(slots: Slots, weights: Tensor) -> Tensor:
    """The one whose merging leaves the slots' borders nearest to those of `weights`."""
    borders, wanted = slots.weight.to(weights.dtype).cumsum(1), weights.cumsum(1)
    gain_of_moving_on = (borders[:, :-1] - wanted).abs() - (borders[:, 1:] - wanted).abs()
    return gain_of_moving_on.flip(1).cumsum(1).flip(1).argmax(dim=1)
