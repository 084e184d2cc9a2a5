"""Random choice, as in MC-ViT. Each of the others gives its weight and spans to the next kept one.

The slots whose content has the lowest hashes stay. So every frame of a stream is as likely to stay
however often this is called, and a resumed ingest chooses as an unbroken one does.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from mmmem.memory.slots import Slot, merge


def random(slots: Sequence[Slot], size: int) -> list[Slot]:
    chosen = sorted(sorted(range(len(slots)), key=lambda number: _hash(slots[number]))[:size])
    kept = {number: slots[number] for number in chosen}
    for number in sorted(set(range(len(slots))) - set(chosen)):
        target = chosen[min(bisect_left(chosen, number), size - 1)]
        both = merge([kept[target], slots[number]])
        kept[target] = replace(kept[target], weight=both.weight, spans=both.spans)
    return list(kept.values())


def _hash(slot: Slot) -> bytes:
    # Half precision, in which slots are stored. The tokens of one frame share its time.
    return hashlib.sha256(
        f"{slot.time} {slot.mean.flatten()[:4].half().tolist()}".encode()
    ).digest()
