"""Neighbouring keyframes that score alike are one hit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores


@dataclass(frozen=True)
class Hit:
    best: int
    rows: range
    score: float


def hits(scope: Scope, scores: Scores, always: bool) -> Iterator[Hit]:
    """Best first, and never overlapping. An event gives at most one."""
    table, free = scope.table, scope.inside.copy()
    candidates = np.flatnonzero(scope.inside if always else scores.matches)
    for best in candidates[np.argsort(-scores.fused[candidates], kind="stable")].tolist():
        if not free[best]:
            continue
        peak = float(scores.fused[best])
        in_stream = table.stream == table.stream[best]
        joins = free & in_stream & (scores.fused >= peak - scores.join_margin)
        if scores.matches[best]:
            joins &= scores.matches
        # A dip inside the hit's own event, as when someone passes the lens, does not split it.
        own = np.flatnonzero(joins & (table.event == table.event[best]))
        first, last = int(own[0]), int(own[-1])
        while first > 0 and joins[first - 1] and scope.follows(first):
            first -= 1
        while last + 1 < len(joins) and joins[last + 1] and scope.follows(last + 1):
            last += 1
        touched = (table.event >= table.event[first]) & (table.event <= table.event[last])
        free &= ~(in_stream & touched)
        yield Hit(best, range(first, last + 1), peak)
