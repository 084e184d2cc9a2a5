"""A memory as tensors of fixed size, for a model that reads it by attention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmmem.memory.slots import Slot
from mmmem.memory.spatial import Recent
from mmmem.settings import StreamSettings

TIERS = SPATIAL, ABSTRACT, PLACES, THINGS = range(4)

Row = tuple[Tensor, float, tuple[float, ...]]
"""A feature, its time and its pose."""


@dataclass(frozen=True, eq=False)
class Tokens:
    """The rows of each tier in turn. Unused rows are zero."""

    features: Tensor
    """[rows, width]: keys, or in the slots mean keys."""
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
        """As a batch."""
        return cls(
            **{name: torch.stack([vars(one)[name] for one in each]) for name in vars(each[0])}
        )

    def to(self, device: str | torch.device) -> Tokens:
        """MPS has no float64, so there the times become float32."""
        time = self.time.float() if torch.device(device).type == "mps" else self.time
        moved = {name: each.to(device) for name, each in (vars(self) | {"time": time}).items()}
        return Tokens(**moved)

    @classmethod
    def from_observation(cls, observation: Mapping[str, Any]) -> Tokens:
        """Of an environment that `mmmem.embodied.wrappers` wrapped, batched or not."""
        names = cls.__dataclass_fields__
        return cls(**{name: torch.as_tensor(observation[f"memory_{name}"]) for name in names})


def tier_sizes(settings: StreamSettings) -> list[int]:
    places = settings.places
    nodes = places.nodes + places.global_node if places.tokens else 0
    return [settings.spatial.frames, settings.abstract.slots, nodes, settings.things.tokens]


def as_tokens(
    recent: Sequence[Recent],
    slots: Sequence[Slot],
    settings: StreamSettings,
    width: int,
    places: Sequence[Row] = (),
    things: Sequence[Row] = (),
) -> Tokens:
    """A tier with more entries than rows gives its last."""
    sizes = tier_sizes(settings)
    tokens = Tokens(
        features=torch.zeros(sum(sizes), width, dtype=torch.float32),
        mask=torch.zeros(sum(sizes), dtype=torch.bool),
        time=torch.zeros(sum(sizes), dtype=torch.float64),
        pose=torch.zeros(sum(sizes), 7, dtype=torch.float32),
        tier=torch.repeat_interleave(torch.tensor(sizes)),
    )
    newest = [(each.key, each.time, each.pose) for each in recent]
    consolidated = [(each.mean, each.time, each.pose) for each in slots]
    for tier, entries in zip(TIERS, (newest, consolidated, places, things), strict=True):
        if count := min(sizes[tier], len(entries)):
            features, times, poses = zip(*entries[-count:], strict=True)
            used = slice(sum(sizes[:tier]), sum(sizes[:tier]) + count)
            tokens.features[used] = torch.stack(features)
            tokens.mask[used] = True
            tokens.time[used] = torch.tensor(times, dtype=torch.float64)
            tokens.pose[used] = torch.tensor(poses, dtype=torch.float32)
    return tokens
