"""What an evaluation compares: presets, variants of them, and baselines without a memory."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmmem.api import Memory
from mmmem.config.presets import Overrides, load_settings, parse_assignments
from mmmem.config.settings import Settings
from mmmem.errors import InputError
from mmmem.evaluation.items import Item
from mmmem.retrieval.view import View, view_of
from mmmem.types import Moment, Query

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
    """Samples uniformly: the middle row of each of `count` equal parts."""
    return np.unique(rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)])


def _all(view: View) -> Rows:
    return np.arange(len(view.inside))


def _oracle(view: View, item: Item, count: int) -> Rows:
    times, each = view.table.time, max(1, count // len(item.windows))
    rows = []
    for start, end in item.windows:
        inside = np.flatnonzero((times >= start) & (times < end))
        nearest = np.argsort(abs(times - (start + end) / 2))[:1]
        rows.append(_spread(inside, each) if inside.size else nearest)
    return np.unique(np.concatenate(rows))


# The frames that each baseline may use, given how many the preset retrieves.
BASELINES: dict[str, Callable[[View, Item, int], Rows]] = {
    "no-video": lambda view, item, count: _all(view)[:0],
    "uniform": lambda view, item, count: _spread(_all(view), UNIFORM_FRAMES),
    "last": lambda view, item, count: _all(view)[-LAST_FRAMES:],
    "top-k": lambda view, item, count: _all(view),
    "oracle": _oracle,
}


def applies(baseline: str, item: Item) -> bool:
    if baseline == "oracle":
        return item.task == "question" and bool(item.windows)
    return item.task == "question" or baseline != "no-video"


def baseline_moments(baseline: str, memory: Memory, item: Item, k: int) -> list[Moment]:
    """The baseline's `k` best frames for a search, or the frames that it shows for a question."""
    count = k if item.task == "search" else memory.settings.answer.retrieved_frames
    with view_of(memory.store, Query()) as view:
        if not view.inside.any():
            return []
        rows = BASELINES[baseline](view, item, count)
        scores = np.zeros(len(view.inside))
        if item.task == "search" or baseline == "top-k":
            query = memory.models.encoder.encode_texts([item.text])[0]
            scores = view.table.embeddings(slice(None)) @ query
            rows = rows[np.argsort(-scores[rows], kind="stable")][:count]
        return [view.moment(row, scores[row]) for row in rows.tolist()]


@dataclass(frozen=True)
class Method:
    name: str
    settings: Settings
    is_baseline: bool = False


def parse_methods(
    presets: Sequence[str],
    baselines: Sequence[str],
    shared: Overrides,
    known: Collection[str] = BASELINES,
    changes: Overrides = KEEP_ALL,
) -> list[Method]:
    """A preset is `NAME` or `FILE.yaml`, and then any number of `,KEY=VALUE`.

    The `known` baselines take the settings of the first preset, with `changes`.
    """
    names = dict.fromkeys(presets or ["default"])
    methods = [Method(name, _settings(name, shared)) for name in names]
    if len({method.settings.video_llm.model for method in methods}) > 1:
        raise InputError("the presets name different video-LLMs; give one for all with --model")
    baseline_settings = load_settings(
        overrides=changes, remembered=methods[0].settings.model_dump()
    )
    for name in known if "all" in baselines else dict.fromkeys(baselines):
        if name not in known:
            raise InputError(f"there is no baseline {name!r}; choose from all, {', '.join(known)}")
        methods.append(Method(name, baseline_settings, is_baseline=True))
    return methods


def _settings(text: str, shared: Overrides) -> Settings:
    base, *assignments = text.split(",")
    overrides = {**shared, **parse_assignments(assignments)}
    if Path(base).suffix:
        return load_settings(config=base, overrides=overrides)
    return load_settings(base, overrides=overrides)
