"""Slots, one by one and as a batch of tensors, and the weighted mean that policies build on.

A slot stands for many frames. Merging slots with means x and weights w, in seconds, gives

    mean = sum(w x) / sum(w),    weight = sum(w)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_SPANS = 4
LEAST_WEIGHT = 1e-6
"""In a mean, so that frames without a duration count alike."""
NO_POSE = (0.0,) * 7
_TENSORS = "mean", "facts", "key", "per_token"


class Span(NamedTuple):
    stream: int
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Slot:
    """One entry of a consolidated tier."""

    mean: Tensor
    """Of the embeddings [width] or token grids [rows, columns, width] that it stands for."""
    weight: float
    """Seconds."""
    spans: tuple[Span, ...]
    """Cover everything it stands for, while it spans at most `MAX_SPANS` streams."""
    time: float
    """With `pose`, the place of one real frame: that of its heaviest part."""
    pose: tuple[float, ...] = NO_POSE
    key: Tensor | None = None
    """The mean of its frames' embeddings, where `mean` holds something else."""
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


@dataclass(frozen=True, eq=False)
class Slots:
    """A row of slots for each stream of a batch. No method changes it, so gradients pass."""

    mean: Tensor
    """[batch, slots, ...]"""
    facts: Tensor
    """[batch, slots, 9]: weight, time and pose."""
    count: NDArray[np.int64]
    """[batch]: how many slots of each row are in use. It stays on the host, as lengths do."""
    spans: NDArray[np.object_] | None = None
    """[batch, slots] of tuples of `Span`, if they are tracked."""
    key: Tensor | None = None
    per_token: Tensor | None = None

    @classmethod
    def of(cls, rows: Sequence[Sequence[Slot]], size: int | None = None) -> Slots:
        """Batches `rows`, none of them empty, and pads each to `size` or to the longest."""
        size = size or max(map(len, rows))
        slots = [slot for row in rows for slot in (*row, *[row[-1]] * (size - len(row)))]

        def stacked(name: str) -> Any:
            parts = [getattr(slot, name) for slot in slots]
            if (given := next((part for part in parts if part is not None), None)) is None:
                return None
            parts = [given * torch.nan if part is None else part for part in parts]
            return torch.stack(parts).unflatten(0, (-1, size))

        facts = as_seconds([[s.weight, s.time, *s.pose] for s in slots], slots[0].mean.device)
        return cls(
            stacked("mean"),
            facts.view(len(rows), size, -1),
            np.array([len(row) for row in rows]),
            span_table((slot.spans for slot in slots), len(rows)),
            stacked("key") if all(slot.key is not None for slot in slots) else None,
            stacked("per_token"),
        )

    def row(self, number: int) -> list[Slot]:
        """Returns the slots in use of the row with this `number`."""
        count = int(self.count[number])

        def column(values: Any) -> Iterable[Any]:
            return [None] * count if values is None else values[number, :count]

        columns = map(column, (self.mean, self.spans, self.key, self.per_token))
        return [
            Slot(mean, weight, spans or (), time, tuple(pose), key, per_token)
            for (weight, time, *pose), mean, spans, key, per_token in zip(
                self.facts[number, :count].tolist(), *columns, strict=True
            )
        ]

    def __len__(self) -> int:
        return self.mean.shape[1]

    @property
    def weight(self) -> Tensor:
        return self.facts[..., 0]

    @property
    def time(self) -> Tensor:
        return self.facts[..., 1]

    @property
    def pose(self) -> Tensor:
        return self.facts[..., 2:]

    @property
    def numbers(self) -> Tensor:
        """0, 1, 2 and so on in each row."""
        return torch.arange(len(self), device=self.mean.device).expand(len(self.count), -1)

    @property
    def points(self) -> Tensor:
        """[batch, slots, numbers] without gradients, for choices. A grid is one long vector."""
        return precise(self.mean.detach()).flatten(2)

    def take(self, index: Any, rows: NDArray[np.int64] | None = None) -> Slots:
        """Returns the slots at `index`, [rows, slots], of the given `rows` or of all."""
        places = self._places(index, rows)
        batch, size = places.shape
        flat = places.view(-1)
        taken = {
            name: each.flatten(0, 1).index_select(0, flat).view(batch, size, *each.shape[2:])
            for name, each in self.tensors().items()
        }
        spans = None if self.spans is None else self.spans.ravel()[places.cpu().numpy()]
        return Slots(count=np.full(batch, size), spans=spans, **taken)

    def put(self, index: Any, new: Slots, rows: NDArray[np.int64] | None = None) -> Slots:
        """Returns a copy with `new` at `index`, [rows, slots], of the given `rows` or of all."""
        flat, given, spans = self._places(index, rows).view(-1), new.tensors(), None
        changed = {
            name: each.flatten(0, 1).index_copy(0, flat, given[name].flatten(0, 1)).view_as(each)
            for name, each in self.tensors().items()
            if name in given
        }
        if self.spans is not None and new.spans is not None:
            spans = self.spans.copy()
            spans.ravel()[flat.cpu().numpy()] = new.spans.ravel()
        return Slots(count=self.count, spans=spans, **changed)

    def merged(self, labels: Tensor, size: int) -> Slots:
        """Returns `size` slots, each the weighted mean of those that have its number in `labels`.

        A merged slot takes the time and the pose of its heaviest part.
        """
        weight, blank = self.weight, self.weight.new_zeros(len(labels), size)
        heaviest = blank.scatter_reduce(1, labels, weight, "amax").gather(1, labels) <= weight
        first = torch.full_like(blank, len(self) - 1, dtype=torch.long).scatter_reduce(
            1, labels, self.numbers.where(heaviest, len(self)), "amin"
        )
        places = self.facts[..., 1:].take_along_dim(first[..., None], 1)
        facts = torch.cat([blank.scatter_add(1, labels, weight)[..., None], places], dim=2)
        shares = weight.clamp(min=LEAST_WEIGHT)
        shares = shares / blank.scatter_add(1, labels, shares).gather(1, labels)

        def averaged(values: Tensor) -> Tensor:
            parts = precise(values).flatten(2)
            parts = parts * shares[..., None].to(parts.dtype)
            sums = parts.new_zeros(len(parts), size, parts.shape[2])
            sums = sums.scatter_add(1, labels[..., None].expand_as(parts), parts)
            return sums.view(len(parts), size, *values.shape[2:]).to(values.dtype)

        spans = None if self.spans is None else _grouped_spans(self.spans, labels, size)
        key = None if self.key is None else averaged(self.key)
        return Slots(averaged(self.mean), facts, np.full(len(labels), size), spans, key)

    def pair(self, first: Tensor, second: Tensor) -> Slots:
        """Returns one slot for each row: the mean of those at `first` and `second`, [batch]."""
        index = torch.stack([first, second], dim=1)
        return self.take(index).merged(torch.zeros_like(index), 1)

    def merged_with_next(self, index: Tensor, mean: Tensor | None = None) -> Slots:
        """Merges the slot at `index`, [batch], with the next; a `mean` replaces the weighted."""
        pair, kept = self.pair(index, index + 1), self.numbers[:, :-1]
        pair = pair if mean is None else replace(pair, mean=mean[:, None])
        return self.take(kept + (kept > index[:, None])).put(index[:, None], pair)

    def tensors(self) -> dict[str, Tensor]:
        """Returns its fields that are tensors, by name."""
        return {name: each for name in _TENSORS if (each := getattr(self, name)) is not None}

    def _places(self, index: Any, rows: NDArray[np.int64] | None) -> Tensor:
        """The same as numbers in the flattened batch."""
        starts = (np.arange(len(self.count)) if rows is None else rows)[:, None] * len(self)
        if isinstance(index, Tensor):
            return index.add(torch.as_tensor(starts, device=index.device)).contiguous()
        return torch.as_tensor(np.ascontiguousarray(index + starts), device=self.mean.device)


def merge(parts: Sequence[Slot]) -> Slot:
    """Returns one slot for all `parts`: their mean, weighted by their seconds."""
    if len(parts) == 1:
        return parts[0]
    slots = Slots.of([parts])
    return slots.merged(torch.zeros_like(slots.numbers), 1).row(0)[0]


def precise(values: Tensor) -> Tensor:
    """In 32 bits or more, since sums and distances in 16 would lose small differences."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def as_seconds(values: Any, device: torch.device) -> Tensor:
    """In 64 bits, which a day of milliseconds needs, except on MPS, which has none."""
    dtype = torch.float32 if device.type == "mps" else torch.float64
    return torch.as_tensor(values, dtype=dtype, device=device).detach()


def span_table(spans: Iterable[tuple[Span, ...]], rows: int) -> NDArray[np.object_]:
    return np.fromiter(spans, object).reshape(rows, -1)


def in_stream(slots: Iterable[Slot], stream: int) -> list[Slot]:
    """The slots of one stream, under another number."""
    return [
        replace(slot, spans=tuple(Span(stream, start, end) for _, start, end in slot.spans))
        for slot in slots
    ]


def _grouped_spans(spans: NDArray[np.object_], labels: Tensor, size: int) -> NDArray[np.object_]:
    groups: list[list[tuple[Span, ...]]] = [[] for _ in range(len(spans) * size)]
    for row, its_labels in enumerate(labels.tolist()):
        for label, own in zip(its_labels, spans[row], strict=True):
            groups[row * size + label].append(own)
    joined = (each[0] if len(each) == 1 else _joined_spans(list(chain(*each))) for each in groups)
    return span_table(joined, len(spans))


def _joined_spans(spans: list[Span]) -> tuple[Span, ...]:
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
        "abstract.means": torch.stack([slot.mean for slot in slots]).detach().cpu()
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
