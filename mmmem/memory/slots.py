"""The state of a consolidated tier, and the one operation that policies build on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

MAX_SPANS = 4
NO_POSE = (0.0,) * 7


class Span(NamedTuple):
    stream: int
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Slot:
    mean: Tensor
    """Of the keys [width] or token grids [rows, columns, width] that it stands for."""
    weight: float
    """Seconds."""
    spans: tuple[Span, ...]
    """Cover everything it stands for, while it spans at most `MAX_SPANS` streams."""
    time: float
    """With `pose`, the place of one real frame: that of its heaviest part."""
    pose: tuple[float, ...] = NO_POSE
    key: Tensor | None = None
    """The mean of its frames' keys, where `mean` holds something else."""
    per_token: Tensor | None = None
    """A row for each token, for its policy's or method's own use. A merge drops it."""

    @property
    def is_kv(self) -> bool:
        """Then `mean` is [tokens, layers, 2, heads, width], and `per_token` has their positions."""
        return self.mean.ndim == 5

    @property
    def token_count(self) -> int:
        return len(self.mean) if self.is_kv else self.mean.shape[:-1].numel()

    @property
    def search_key(self) -> Tensor:
        return self.mean if self.key is None else self.key


def merge(parts: Sequence[Slot]) -> Slot:
    """Their mean, weighted by their seconds."""
    if len(parts) == 1:
        return parts[0]
    weights = torch.tensor([part.weight for part in parts], dtype=torch.float32).clamp(min=1e-6)
    shares = weights / weights.sum()
    mean = shares @ torch.stack([part.mean.flatten() for part in parts])
    keys = [part.key for part in parts if part.key is not None]
    heaviest = max(parts, key=lambda part: part.weight)
    spans = _bounded([span for part in parts for span in part.spans])
    return Slot(
        mean.view_as(heaviest.mean),
        sum(part.weight for part in parts),
        spans,
        heaviest.time,
        heaviest.pose,
        shares @ torch.stack(keys) if keys else None,
    )


def _bounded(spans: list[Span]) -> tuple[Span, ...]:
    """Joins spans that touch, then those with the smallest gaps, then drops the shortest."""
    spans = sorted(spans)
    while True:
        neighbours = enumerate(pairwise(spans))
        gaps = [(b.start - a.end, index) for index, (a, b) in neighbours if a.stream == b.stream]
        if not gaps or (min(gaps)[0] > 0 and len(spans) <= MAX_SPANS):
            break
        index = min(gaps)[1]
        first, second = spans[index : index + 2]
        spans[index : index + 2] = [first._replace(end=max(first.end, second.end))]
    return tuple(sorted(sorted(spans, key=lambda span: span.start - span.end)[:MAX_SPANS]))


def slots_to_tensors(slots: Sequence[Slot]) -> dict[str, Tensor]:
    rows = [[slot.weight, slot.time, *slot.pose] for slot in slots]
    spans = [[number, *span] for number, slot in enumerate(slots) for span in slot.spans]
    return {
        "abstract.means": torch.stack([slot.mean for slot in slots])
        if slots
        else torch.empty(0, dtype=torch.float32),
        "abstract.slots": torch.tensor(rows, dtype=torch.float64),
        "abstract.spans": torch.tensor(spans, dtype=torch.float64),
    }


def slots_from_tensors(state: dict[str, Tensor]) -> list[Slot]:
    spans: list[list[Span]] = [[] for _ in state["abstract.slots"]]
    for number, stream, start, end in state["abstract.spans"].tolist():
        spans[int(number)].append(Span(int(stream), start, end))
    rows = zip(state["abstract.means"], state["abstract.slots"].tolist(), spans, strict=True)
    return [
        Slot(mean, weight, tuple(its_spans), time, tuple(pose))
        for mean, (weight, time, *pose), its_spans in rows
    ]
