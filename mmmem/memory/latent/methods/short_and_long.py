"""A short-term and a long-term memory, as in MovieChat.

When the first is full it is consolidated to `per_segment` slots, which join the second. A question
gets the second, and with `recent` also that many frames of the first (the breakpoint mode).
"""

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, pooled
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    for frame in frames:
        if segment := tiers.closed_segment(frame):
            tiers["slots"] = _long_term_with(tiers, segment)


def read(tiers: Tiers, question: Question) -> list[Slot]:
    return [
        *_long_term_with(tiers, tiers["waiting"]),
        *tiers["waiting"][::-1][: tiers.settings.recent],
    ]


def _long_term_with(tiers: Tiers, segment: list[Slot]) -> list[Slot]:
    settings = tiers.settings
    left = tiers.consolidate(
        [pooled(frame, settings.slot_side) for frame in segment], settings.per_segment
    )
    return tiers.consolidate([*tiers["slots"], *left], settings.slots)
