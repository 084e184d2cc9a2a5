"""The learned writer of slots, and the reader that it is trained with."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from mmmem.io.paths import bundled
from mmmem.memory.policies import squared_distances
from mmmem.memory.reader import MemoryReader
from mmmem.memory.slots import Slots, precise
from mmmem.memory.tokens import ABSTRACT, Tokens, Written

_WIDTH = 16


class Step(NamedTuple):
    memory: Written
    logits: Tensor
    """[batch, slots + 1]: of the attention over the slots and, last, the frame."""
    given_up: Tensor
    target: Tensor
    """The merge target: the slot that the evicted one was blended into."""


class MemoryWriter(nn.Module):
    """For each new frame, attention over the slots and the frame picks one to evict. That one is
    blended into its nearest, at a learned rate, and the frame takes its place.

    The network sees only relative distances and weights, so one checkpoint serves any features and
    any number of slots. Gradients reach the features and the rate. The choice is hard, since a soft
    one blurs every slot over a long stream; `step` lets a training loop try each.

    Args:
        hidden: The width of the network's two hidden layers.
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
        """Returns the memory after the frames of a segment, with the time of each slot.

        Args:
            memory: The result of the last call, or None.
            segment: The features of the next frames, and the seconds that each lasts.
            size: The most slots that the result has.
        """
        start = 0 if memory is None else memory.weights.sum(dim=1, keepdim=True)
        parts = [(segment.slots, precise(segment.weights), segment.times(start))]
        parts[:0] = [] if memory is None else [(*memory, memory.times())]
        features, weights, times = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
        memory = Written(features[:, :size], weights[:, :size], times[:, :size])
        later = (each[:, size:].unbind(1) for each in (features, weights, times))
        for feature, weight, time in zip(*later, strict=True):
            memory = self.step(memory, feature, weight, time=time).memory
        return memory

    def consolidate(self, slots: Slots, size: int) -> Slots:
        """Serves as a batched policy: writes the later of the `slots` into the first `size`."""
        features, first = slots.mean.flatten(2), slots.numbers[:, :size]
        memory, kept = Written(features[:, :size], slots.weight[:, :size]), slots.take(first)
        for number in range(size, len(slots)):
            memory, _, evicted, target = self.step(
                memory, features[:, number], slots.weight[:, number]
            )
            both = slots.take(torch.cat([first, slots.numbers[:, number, None]], dim=1))
            both = both.put(first, kept)
            both = both.put(target[:, None], both.pair(target, evicted))
            kept = both.take(first.where(first != evicted[:, None], size))
        return replace(kept, mean=memory.slots.reshape(kept.mean.shape))

    def step(
        self,
        memory: Written,
        feature: Tensor,
        weight: Tensor,
        given_up: Tensor | None = None,
        time: Tensor | None = None,
    ) -> Step:
        """Writes one frame into a full memory.

        Args:
            memory: The slots so far.
            feature: [batch, width].
            weight: [batch]: the seconds that the frame lasts.
            given_up: [batch]: the slot to evict, in place of the writer's own choice.
            time: [batch]: the frame's. By default it is the sum of the memory's weights.
        """
        time = memory.weights.sum(dim=1) if time is None else time
        pairs = (memory.slots, feature), (memory.weights, weight), (memory.times(), time)
        points, weights, times = (torch.cat([old, new[:, None]], dim=1) for old, new in pairs)
        cues, nearest = _cues(precise(points.detach()), weights.detach())
        judged = self.judge(cues.to(next(self.parameters()).dtype))
        logits, rates = (judged + _least_squares(cues)).unbind(dim=2)
        batch = torch.arange(len(points), device=points.device)
        given_up = logits.argmax(dim=1) if given_up is None else given_up
        gone, target = (batch, given_up), (batch, nearest[batch, given_up])
        blend = points[target].lerp(points[gone], rates[gone].sigmoid()[:, None].to(points.dtype))
        points = points.index_put(target, blend)
        heavier = times[gone].where(weights[gone] > weights[target], times[target])
        times = times.index_put(target, heavier)
        weights = weights.index_put(target, weights[gone], accumulate=True)
        left = (each.index_put(gone, each[:, -1])[:, :-1] for each in (points, weights, times))
        return Step(Written(*left), logits, given_up, target[1])


def _least_squares(cues: Tensor) -> Tensor:
    """The choice and rate that add the least squared error, which the network corrects."""
    distance, _, own, target, _ = cues.unbind(dim=2)
    cost = distance + own + target - torch.logaddexp(own, target)
    return torch.stack([-cost / 2, own - target], dim=2)


def _cues(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    apart, weights = precise(squared_distances(points)), weights.to(points.dtype)
    itself = torch.eye(points.shape[1], dtype=points.dtype, device=points.device)
    apart = apart / (apart.mean(dim=[1, 2], keepdim=True) + 1e-12)
    least, nearest = apart.masked_fill(itself.bool(), torch.inf).min(dim=2)
    share = weights / (weights.mean(dim=1, keepdim=True) + 1e-12)
    sizes = torch.stack([least, apart.mean(dim=2), share, share.gather(1, nearest)], dim=2)
    return torch.cat(
        [(sizes + 0.001).log(), itself[-1].expand_as(least)[..., None]], dim=2
    ), nearest


class Recogniser(nn.Module):
    """Tells whether a stream held a probe, from each slot's weight and distance from it."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.reader = MemoryReader(3, _WIDTH, heads=2)
        self.verdict = nn.Linear(_WIDTH, 1)

    def forward(self, memory: Written, probes: Tensor) -> Tensor:
        """Logits [batch, probes] for embeddings [batch, probes, width]."""
        slots, weights = memory
        scale = squared_distances(slots).mean(dim=[1, 2], keepdim=True).detach() + 1e-12
        apart = torch.cdist(probes, slots) ** 2 / scale
        share = (weights / weights.mean(dim=1, keepdim=True))[:, None].expand_as(apart)
        cues = [apart, apart / apart.mean(dim=2, keepdim=True), share]
        features = (torch.stack(cues, dim=3) + 0.01).log().flatten(0, 1)
        zeros = torch.zeros_like(features[..., 0])
        tokens = Tokens(
            features, zeros == 0, zeros, zeros[..., None].expand(-1, -1, 7), zeros + ABSTRACT
        )
        read = self.reader(self.query.expand(len(features), -1, -1), tokens)
        return torch.as_tensor(self.verdict(read)).view(probes.shape[:2])


class TrainedPair(nn.Module):
    """A `writer`, and the `reader` that it is trained with."""

    def __init__(self) -> None:
        super().__init__()
        self.writer, self.reader = MemoryWriter(), Recogniser()

    def save(self, folder: Path) -> None:
        """Writes both as safetensors files into `folder`."""
        for name, part in self.named_children():
            safetensors.torch.save_model(part, str(folder / f"memory-{name}.safetensors"))

    @classmethod
    def load(cls, folder: Path = bundled("models")) -> Self:  # noqa: B008
        """Reads both from `folder`, which by default holds the shipped ones."""
        pair = cls().float().eval()
        for name, part in pair.named_children():
            safetensors.torch.load_model(part, folder / f"memory-{name}.safetensors")
        return pair
