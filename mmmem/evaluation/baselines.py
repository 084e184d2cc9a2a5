"""Ways to choose frames without a memory's help. Each reads a store that kept every frame."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mmmem.api import Memory
from mmmem.evaluation.items import Item
from mmmem.recall.scope import Scope, scope_of
from mmmem.values import Moment, Query

UNIFORM_FRAMES, LAST_FRAMES = 16, 4
KEEP_ALL = {
    "gate.frame_change": 0,
    "captions.enabled": False,
    "words.enabled": False,
    "latent.method": None,
    "storage.budget": None,
    "storage.max_keyframes": None,
}

Rows = NDArray[np.intp]


def _spread(rows: Rows, count: int) -> Rows:
    """The middle one of each of `count` equal parts."""
    return np.unique(rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)])


def _all(scope: Scope) -> Rows:
    return np.arange(len(scope.inside))


def _oracle(scope: Scope, item: Item, count: int) -> Rows:
    times, each = scope.table.time, max(1, count // len(item.windows))
    rows = []
    for start, end in item.windows:
        inside = np.flatnonzero((times >= start) & (times < end))
        nearest = np.argsort(abs(times - (start + end) / 2))[:1]
        rows.append(_spread(inside, each) if inside.size else nearest)
    return np.unique(np.concatenate(rows))


# The frames that each may use, given how many the preset retrieves.
BASELINES: dict[str, Callable[[Scope, Item, int], Rows]] = {
    "no-video": lambda scope, item, count: _all(scope)[:0],
    "uniform": lambda scope, item, count: _spread(_all(scope), UNIFORM_FRAMES),
    "last": lambda scope, item, count: _all(scope)[-LAST_FRAMES:],
    "top-k": lambda scope, item, count: _all(scope),
    "oracle": _oracle,
}


def applies(baseline: str, item: Item) -> bool:
    if baseline == "oracle":
        return item.task == "question" and bool(item.windows)
    return item.task == "question" or baseline != "no-video"


def baseline_moments(baseline: str, memory: Memory, item: Item, k: int) -> list[Moment]:
    """For a search, the `k` nearest of its frames. For a question, those to be shown."""
    count = k if item.task == "search" else memory.settings.answer.retrieved_frames
    with scope_of(memory.store, Query()) as scope:
        if not scope.inside.any():
            return []
        rows = BASELINES[baseline](scope, item, count)
        scores = np.zeros(len(scope.inside))
        if item.task == "search" or baseline == "top-k":
            scores = (
                scope.table.keys(slice(None)) @ memory.models.encoder.encode_texts([item.text])[0]
            )
            rows = rows[np.argsort(-scores[rows], kind="stable")][:count]
        return [scope.moment(row, scores[row]) for row in rows.tolist()]
