"""Reads the abstract tier of the streams in scope."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from mmmem.memory.folding import fold
from mmmem.memory.policies import named_policy
from mmmem.memory.slots import NO_POSE, Slot
from mmmem.recall.scope import Scope
from mmmem.settings import AbstractSettings
from mmmem.store.folded import folded_slots


def abstract_slots(scope: Scope, settings: AbstractSettings) -> list[Slot]:
    store = scope.store
    folded = [] if scope.filtered else folded_slots(store)
    apart = [stream for stream in scope.streams.values() if scope.filtered or not stream.complete]
    tiers = (store.streams.hierarchy(stream).abstract.slots for stream in apart)
    return fold([folded, *(within(scope, slots) for slots in tiers)], settings)


def in_world(scope: Scope, slots: list[Slot], world: str | None) -> list[Slot]:
    """Without the poses that may be another world's."""
    own = {stream.id for stream in scope.streams.values() if stream.world == world}
    return [
        slot if all(span.stream in own for span in slot.spans) else replace(slot, pose=NO_POSE)
        for slot in slots
    ]


def within(scope: Scope, slots: list[Slot]) -> list[Slot]:
    """Those that overlap the time filters, each weighing only its seconds inside them."""
    kept = []
    for slot in slots:
        windows = [(span, *scope.windows[span.stream]) for span in slot.spans]
        inside = [min(span.end, before) - max(span.start, after) for span, after, before in windows]
        # Touching an edge is not enough, unless an instant is all that there is to touch.
        instants = (s.start == s.end or before <= max(after, 0) for s, after, before in windows)
        if max(inside) > 0 or (max(inside) == 0 and any(instants)):
            kept.append(replace(slot, weight=min(slot.weight, sum(max(0, s) for s in inside))))
    return kept


def coverage_rows(scope: Scope, settings: AbstractSettings, count: int) -> list[int]:
    """Up to `count` real keyframes that stand for the whole: the most typical of each part."""
    slots = named_policy(settings.policy)(abstract_slots(scope, settings), count)
    return sorted({row for slot in slots if (row := typical_row(scope, slot)) is not None})


def typical_row(scope: Scope, slot: Slot, like: Tensor | None = None) -> int | None:
    """Of the keyframes in its spans and in scope, the one most like it, or like that key."""
    table, covered = scope.table, np.zeros_like(scope.inside)
    for span in slot.spans:
        during = (table.start <= span.end) & (table.end >= span.start)
        touches = (table.end > table.start) & (
            (table.start == span.end) | (table.end == span.start)
        )
        covered |= (table.stream == span.stream) & during & ~touches
    if not (candidates := np.flatnonzero(covered & scope.inside)).size:
        return None
    key = slot.search_key if like is None else like
    return int(candidates[np.argmax(table.keys(candidates) @ key.numpy())])
