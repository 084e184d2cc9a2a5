"""One small memory for each clip, as in VideoStreaming: its frames, pooled to `slot_side`.

A question gets the `retrieved` memories that are most like it, the open clip's among them.
"""

import torch

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, pooled, standing_for
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    for frame in frames:
        if clip := tiers.closed_segment(pooled(frame, tiers.settings.slot_side)):
            tiers.archive(_memory_of(clip))


def read(tiers: Tiers, question: Question) -> list[Slot]:
    count = tiers.settings.retrieved
    clips = [*question.retrieve(count), _memory_of(tiers["waiting"])]
    return question.by_attention(question.in_scope(clips))[:count]


def _memory_of(clip: list[Slot]) -> Slot:
    return standing_for(clip, torch.stack([frame.mean.flatten(0, 1) for frame in clip]))
