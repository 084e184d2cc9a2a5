"""A learned writer of slots, as a part of any torch model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmmem.memory.grouping import squared_distances


class Written(NamedTuple):
    slots: Tensor
    """[batch, slots, width]"""
    weights: Tensor
    """[batch, slots]: the seconds that each stands for."""


class Step(NamedTuple):
    memory: Written
    logits: Tensor
    """[batch, slots + 1]: of the attention over the slots and, last, the frame."""
    given_up: Tensor
    heir: Tensor


class MemoryWriter(nn.Module):
    """For each new frame, attention over the slots and the frame picks one to give up. That one is
    blended into its nearest, at a learned rate, and the frame takes its place.

    The network sees only relative distances and weights, so one checkpoint serves any features and
    any number of slots. Gradients reach the features and the rate. The choice is hard, since a soft
    one blurs every slot over a long stream; `step` lets a training loop try each.
    """

    def __init__(self, hidden: int = 32) -> None:
        super().__init__()
        self.judge = nn.Sequential(
            nn.Linear(5, hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
            nn.Linear(hidden, 2),
        )

    def forward(self, memory: Written | None, segment: Written, size: int) -> Written:
        """The memory after the frames of `segment`, in at most `size` slots."""
        features, weights = (
            segment
            if memory is None
            else (torch.cat(both, 1) for both in zip(memory, segment, strict=True))
        )
        memory = Written(features[:, :size], weights[:, :size])
        for feature, weight in zip(
            features[:, size:].unbind(1), weights[:, size:].unbind(1), strict=True
        ):
            memory = self.step(memory, feature, weight).memory
        return memory

    def step(
        self, memory: Written, feature: Tensor, weight: Tensor, given_up: Tensor | None = None
    ) -> Step:
        """Writes one frame. With `given_up`, that choice is made in place of the writer's own."""
        points = torch.cat([memory.slots, feature[:, None]], dim=1)
        weights = torch.cat([memory.weights, weight[:, None]], dim=1)
        cues, nearest = _cues(points.detach(), weights.detach())
        logits, rates = (self.judge(cues) + _least_squares(cues)).unbind(dim=2)
        batch = torch.arange(len(points), device=points.device)
        given_up = logits.argmax(dim=1) if given_up is None else given_up
        gone, heir = (batch, given_up), (batch, nearest[batch, given_up])
        blend = points[heir].lerp(points[gone], rates[gone].sigmoid()[:, None])
        points = points.index_put(heir, blend)
        weights = weights.index_put(heir, weights[gone], accumulate=True)
        left = (each.index_put(gone, each[:, -1])[:, :-1] for each in (points, weights))
        return Step(Written(*left), logits, given_up, heir[1])


def _least_squares(cues: Tensor) -> Tensor:
    """The choice and rate that add the least squared error, which the network corrects."""
    distance, _, own, heir, _ = cues.unbind(dim=2)
    cost = distance + own + heir - torch.logaddexp(own, heir)
    return torch.stack([-cost / 2, own - heir], dim=2)


def _cues(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    apart = squared_distances(points)
    itself = torch.eye(points.shape[1], dtype=points.dtype, device=points.device)
    apart = apart / (apart.mean(dim=[1, 2], keepdim=True) + 1e-12)
    least, nearest = apart.masked_fill(itself.bool(), torch.inf).min(dim=2)
    share = weights / (weights.mean(dim=1, keepdim=True) + 1e-12)
    sizes = torch.stack([least, apart.mean(dim=2), share, share.gather(1, nearest)], dim=2)
    return torch.cat(
        [(sizes + 0.001).log(), itself[-1].expand_as(least)[..., None]], dim=2
    ), nearest
