"""Each segment's tokens, whatever their frame and position, become `per_segment`, as in MC-ViT.

Past `slots` segments, a random choice of them is kept. A question gets those and the open segment.
"""

import torch

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, standing_for, tokens_of
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    for frame in frames:
        if segment := tiers.closed_segment(frame):
            slots = [*tiers["slots"], _clustered(tiers, segment)]
            tiers["slots"] = NamedPolicy("random")(slots, tiers.settings.slots)


def read(tiers: Tiers, question: Question) -> list[Slot]:
    return [*tiers["slots"], _clustered(tiers, tiers["waiting"])]


def _clustered(tiers: Tiers, segment: list[Slot]) -> Slot:
    tokens = tiers.consolidate(tokens_of(segment), tiers.settings.per_segment)
    return standing_for(segment, torch.stack([token.mean for token in tokens])[None])
