"""A memory as tensors of fixed size, for a model that reads it by attention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mmmem.config.settings import StreamSettings
from mmmem.memory.slots import Slot, as_seconds

TIERS = SPATIAL, ABSTRACT, PLACES, THINGS = range(4)

Row = tuple[Tensor, float, tuple[float, ...]]
"""A feature, its time and its pose."""


@dataclass(frozen=True, eq=False)
class Tokens:
    """The rows of each tier in turn. Unused rows are zero."""

    features: Tensor
    """[rows, width]: embeddings, or in the slots their means."""
    mask: Tensor
    """[rows]: True where a row is in use."""
    time: Tensor
    """[rows]: seconds into the row's own stream, in float64."""
    pose: Tensor
    """[rows, 7]: position and quaternion, or zeros without a pose. A thing has no quaternion."""
    tier: Tensor
    """[rows]: 0 for the FIFO, 1 for the slots, 2 for places and 3 for things."""

    @classmethod
    def stack(cls, each: Sequence[Tokens]) -> Tokens:
        """Makes a batch of the tokens of `each` memory. It also serves as a `collate_fn`."""
        return cls(*(torch.stack([vars(one)[name] for one in each]) for name in vars(each[0])))

    def to(self, device: str | torch.device) -> Tokens:
        """Returns them on another `device`. MPS has no float64, so times become float32 there."""
        time = self.time.float() if torch.device(device).type == "mps" else self.time
        moved = {name: each.to(device) for name, each in (vars(self) | {"time": time}).items()}
        return Tokens(**moved)

    @classmethod
    def from_observation(cls, observation: Mapping[str, Any]) -> Tokens:
        """Takes them from an `observation` that `mmmem.embodied.wrappers` made, batched or not."""
        names = cls.__dataclass_fields__
        return cls(**{name: torch.as_tensor(observation[f"memory_{name}"]) for name in names})


class _Weighted(NamedTuple):
    slots: Tensor
    """[batch, slots, width]"""
    weights: Tensor
    """[batch, slots]: the seconds that each stands for."""


class Written(_Weighted):
    """What a `MemoryWriter` takes and gives: a pair of `slots` and `weights`, with times beside it.

    Args:
        slots: [batch, slots, width].
        weights: [batch, slots]: the seconds that each stands for.
        time: [batch, slots]. Without it, each is taken to begin as the one before it ends.
    """

    time: Tensor | None = None

    def __new__(cls, slots: Tensor, weights: Tensor, time: Tensor | None = None) -> Self:
        written = super().__new__(cls, slots, weights)
        written.time = time
        return written

    def times(self, start: Tensor | float = 0) -> Tensor:
        """Returns `time`, or else the times that the weights add up to from `start` on."""
        seconds = as_seconds(self.weights, self.weights.device)
        return start + seconds.cumsum(dim=1) - seconds if self.time is None else self.time

    def tokens(self) -> Tokens:
        """Returns the slots as rows of the long-term tier, without poses."""
        mask = torch.ones_like(self.weights, dtype=torch.bool)
        pose = mask.new_zeros(*mask.shape, 7, dtype=torch.float32)
        return Tokens(self.slots, mask, self.times(), pose, mask.long() * ABSTRACT)


def tier_sizes(settings: StreamSettings) -> list[int]:
    places = settings.places
    nodes = places.nodes + places.global_node if places.tokens else 0
    return [settings.spatial.frames, settings.abstract.slots, nodes, settings.things.tokens]


def as_tokens(
    recent: Sequence[Slot],
    slots: Sequence[Slot],
    settings: StreamSettings,
    width: int,
    places: Sequence[Row] = (),
    things: Sequence[Row] = (),
) -> Tokens:
    """A tier with more entries than rows gives its last."""
    sizes = tier_sizes(settings)
    like = recent[0].mean if recent else torch.empty(0, dtype=torch.float32)
    tokens = Tokens(
        features=like.new_zeros(sum(sizes), width),
        mask=torch.zeros(sum(sizes), dtype=torch.bool),
        time=torch.zeros(sum(sizes), dtype=torch.float64),
        pose=torch.zeros(sum(sizes), 7, dtype=torch.float32),
        tier=torch.repeat_interleave(torch.tensor(sizes)),
    )
    newest, consolidated = ([(s.mean, s.time, s.pose) for s in tier] for tier in (recent, slots))
    for tier, entries in zip(TIERS, (newest, consolidated, places, things), strict=True):
        if count := min(sizes[tier], len(entries)):
            features, times, poses = zip(*entries[-count:], strict=True)
            used = slice(sum(sizes[:tier]), sum(sizes[:tier]) + count)
            tokens.features[used] = torch.stack(features)
            tokens.mask[used] = True
            tokens.time[used] = torch.tensor(times, dtype=torch.float64)
            tokens.pose[used] = torch.tensor(poses, dtype=torch.float32)
    return tokens.to(like.device)
