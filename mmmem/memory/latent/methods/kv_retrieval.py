"""Every frame's KV block is kept on disk, and a question gets `retrieved` of them, as in ReKV.

A frame is read after the blocks of the last `slots` frames.
"""

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, prefill, segments
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    window = tiers.last_archived(tiers.settings.slots)
    for segment in segments(frames, tiers.settings.segment):
        blocks, _ = prefill(tiers.model, window, segment)
        window = [*window, *blocks][-tiers.settings.slots :]
        for block in blocks:
            tiers.archive(block)


def read(tiers: Tiers, question: Question) -> list[Slot]:
    return question.retrieve(tiers.settings.retrieved)
