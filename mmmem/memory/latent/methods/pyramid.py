"""Tiers of falling detail, as in Flash-VStream. With the middle one alone, it is MA-LMM's bank.

Every frame enters a FIFO at full size, the slots at `slot_side`, and the gist as a single token.
A question gets all three, and a whole frame for each of the `retrieved` heaviest slots.
"""

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, pooled
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    settings, by_attention = tiers.settings, NamedPolicy("attention")
    for frame in frames:
        slots = [*tiers["slots"], pooled(frame, settings.slot_side)]
        tiers["slots"] = tiers.consolidate(slots, settings.slots)
        if settings.gist_slots:
            tiers["gist"] = by_attention([*tiers["gist"], pooled(frame, 1)], settings.gist_slots)
    if settings.recent:
        tiers["recent"] = [*tiers["recent"], *frames][-settings.recent :]


def read(tiers: Tiers, question: Question) -> list[Slot]:
    settings = tiers.settings
    heaviest = sorted(tiers["slots"], key=lambda slot: -slot.weight)[: settings.retrieved]
    details = question.frames_like(heaviest, settings.frame_side)
    return [*details, *tiers["recent"], *tiers["slots"], *tiers["gist"]]
