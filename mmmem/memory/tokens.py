"""A memory as tensors of fixed size, for a model that reads it by attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmmem.memory.slots import Slot
from mmmem.memory.spatial import Recent
from mmmem.settings import StreamSettings

SPATIAL, ABSTRACT = 0, 1


@dataclass(frozen=True, eq=False)
class Tokens:
    """The FIFO's rows and then the slots', each oldest first. Unused rows are zero."""

    features: Tensor
    """[rows, width]: keys in the FIFO, mean keys in the slots."""
    mask: Tensor
    """[rows]: True where a row is in use."""
    time: Tensor
    """[rows]: seconds into the row's own stream, in float64."""
    pose: Tensor
    """[rows, 7]: position and quaternion, or zeros without a pose."""
    tier: Tensor
    """[rows]: 0 for the FIFO, 1 for the slots."""


def as_tokens(
    recent: Sequence[Recent], slots: Sequence[Slot], settings: StreamSettings, width: int
) -> Tokens:
    first_slot = settings.spatial.frames
    rows = first_slot + settings.abstract.slots
    tokens = Tokens(
        features=torch.zeros(rows, width),
        mask=torch.zeros(rows, dtype=torch.bool),
        time=torch.zeros(rows, dtype=torch.float64),
        pose=torch.zeros(rows, 7),
        tier=torch.where(torch.arange(rows) < first_slot, SPATIAL, ABSTRACT),
    )
    newest = [(each.key, each.time, each.pose) for each in recent][-first_slot:]
    consolidated = [(each.mean, each.time, each.pose) for each in slots]
    for first, entries in (0, newest), (first_slot, consolidated):
        if entries:
            features, times, poses = zip(*entries, strict=True)
            used = slice(first, first + len(entries))
            tokens.features[used] = torch.stack(features)
            tokens.mask[used] = True
            tokens.time[used] = torch.tensor(times, dtype=torch.float64)
            tokens.pose[used] = torch.tensor(poses)
    return tokens
