"""Finds several things that happen one after another, as in "opens the fridge, then pours milk"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmmem.retrieval.frames import Scores
from mmmem.retrieval.view import View
from mmmem.types import Moment

_SECONDS_OF_A_DEVIATION = 30
"""A chain loses one standard deviation of significance for so many seconds of its length."""
_MAX_SECONDS = 600


def chains(view: View, steps: Sequence[Scores]) -> Iterator[Moment]:
    """Yields the spans in which each step matches after the last, best first, without overlaps.

    A moment reaches from its first step to its last, and shows the clearest of them.
    """
    table, free = view.table, view.inside.copy()
    # Streams lie so far apart on this axis that no chain joins two.
    costs = (table.stream * 1e7 + table.time) / _SECONDS_OF_A_DEVIATION
    gains = [np.where(s.matches, s.fused / s.scale.unit, -np.inf).astype(float) for s in steps]
    while free.any():
        totals, links = np.where(free, gains[0], -np.inf), []
        for gain in gains[1:]:
            reach = np.insert((totals + costs)[:-1], 0, -np.inf)
            best = np.maximum.accumulate(reach)
            links.append(
                np.maximum.accumulate(np.where(reach == best, np.arange(len(free)), 0)) - 1
            )
            totals = np.where(free, gain + best - costs, -np.inf)
        rows = [int(totals.argmax())]
        if not np.isfinite(totals[rows[0]]):
            return
        for link in reversed(links):
            rows.insert(0, int(link[rows[0]]))
        if (costs[rows[-1]] - costs[rows[0]]) * _SECONDS_OF_A_DEVIATION > _MAX_SECONDS:
            return
        if free[rows[0] : rows[-1]].all():
            scores = [float(step.fused[row]) for step, row in zip(steps, rows, strict=True)]
            shown = int(np.argmax(scores))
            box = view.box(rows[shown], steps[shown].query_embedding)
            moment = view.moment(rows[shown], scores[shown], rows, box=box)
            yield replace(moment, score=round(float(np.mean(scores)), 4))
        free[rows[0] : rows[-1] + 1] = False
