"""Consolidation policies: functions from many slots to few, each in a file of its name.

Every policy returns at most `size` slots, conserves their total weight, covers the spans it was
given and leaves its input alone. It takes embeddings and token grids alike. One that is marked
`@batched` works on `Slots`; any other gets a list of `Slot`, one row of the batch at a time.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, overload

import torch
from torch import Tensor

from mmmem.config import plugins
from mmmem.config.settings import AbstractSettings
from mmmem.errors import InputError
from mmmem.memory.slots import Slot, Slots

Policy = Callable[[Sequence[Slot], int], list[Slot]]
_TEMPERATURE = 0.1


class BatchedPolicy:
    """A function of `Slots` and a size, which can also be called with a list of `Slot`."""

    def __init__(self, on_batch: Callable[[Slots, int], Slots]) -> None:
        self.on_batch, self.__name__ = on_batch, on_batch.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        """As a decorator it has taken the name by which `torch.save` would find the function."""
        module = sys.modules.get(self.on_batch.__module__)
        if getattr(module, self.__name__, None) is self:
            return resolve_name, (f"{self.on_batch.__module__}:{self.__name__}",)
        return BatchedPolicy, (self.on_batch,)

    @overload
    def __call__(self, slots: Slots, size: int) -> Slots: ...
    @overload
    def __call__(self, slots: Sequence[Slot], size: int) -> list[Slot]: ...
    def __call__(self, slots: Slots | Sequence[Slot], size: int) -> Slots | list[Slot]:
        if isinstance(slots, Slots):
            return _checked_batch(self, slots, size)
        given = {(slot.time, slot.weight, slot.spans): slot for slot in slots}

        def unchanged_or_copied(slot: Slot) -> Slot:
            # A store writes only new objects, and a view would keep its whole batch alive.
            old = given.get((slot.time, slot.weight, slot.spans))
            if old and slot.per_token is None and torch.equal(old.mean, slot.mean):
                return old
            return replace(slot, mean=slot.mean.clone())

        return list(map(unchanged_or_copied, self(Slots.of([slots]), size).row(0)))


def batched(policy: Callable[[Slots, int], Slots]) -> BatchedPolicy:
    """Marks a `policy` that takes and returns `Slots`, so that one call serves a whole batch."""
    return BatchedPolicy(policy)


class NamedPolicy:
    """It is looked up, and called, only when there are too many slots."""

    def __init__(self, name: str, setting: str = "abstract.policy") -> None:
        self.name, self._setting = name, setting

    def found(self) -> Policy:
        policy: Policy = plugins.find(self._setting, self.name)
        return policy

    def __call__(self, slots: Sequence[Slot], size: int) -> list[Slot]:
        return list(slots) if len(slots) <= size else _checked(self.found(), slots, size)


def consolidate(policy: Policy, slots: Slots, size: int) -> Slots:
    """Applies any policy to a batch whose slots are all in use."""
    policy = policy.found() if isinstance(policy, NamedPolicy) else policy
    if isinstance(policy, BatchedPolicy):
        return policy(slots, size)
    rows = map(slots.row, range(len(slots.count)))
    return Slots.of([_checked(policy, row, size) for row in rows], size)


def consolidate_streams(tiers: Iterable[Sequence[Slot]], settings: AbstractSettings) -> list[Slot]:
    """The slots of many streams as one tier of the same size."""
    slots: list[Slot] = []
    for tier in tiers:
        slots = NamedPolicy(settings.policy)([*slots, *tier], settings.slots)
    return slots


def _checked(policy: Policy, slots: Sequence[Slot], size: int) -> list[Slot]:
    kept = list(policy(slots, size) or [])
    if not 0 < len(kept) <= size or not all(isinstance(slot, Slot) for slot in kept):
        name = getattr(policy, "__name__", type(policy).__name__)
        raise InputError(
            f"given size={size}, the policy {name} must return from 1 to {size} of mmmem.Slot"
        )
    return kept


def _checked_batch(policy: BatchedPolicy, slots: Slots, size: int) -> Slots:
    kept = policy.on_batch(slots, size)
    if not (isinstance(kept, Slots) and 0 < len(kept) <= size):
        raise InputError(
            f"the policy {policy.__name__} was given size={size}, "
            f"and must return mmmem.Slots with 1 to {size} in a row"
        )
    return kept


def squared_distances(points: Tensor) -> Tensor:
    """Between all pairs of [..., count, numbers]."""
    points = points - points.mean(dim=-2, keepdim=True)  # or what they share drowns the rest
    products = points @ points.mT
    lengths = products.diagonal(dim1=-2, dim2=-1)
    return (lengths[..., None] + lengths[..., None, :] - 2 * products).clamp(min=0)


def attention_logits(points: Tensor) -> Tensor:
    """Of each to each, by distance relative to the mean one, so that no scale needs tuning."""
    apart = squared_distances(points)
    return -apart / (_TEMPERATURE * apart.mean(dim=[-2, -1], keepdim=True) + 1e-12)


def farthest_first(distances: Tensor, first: Tensor, count: int) -> Tensor:
    """[batch, count]: from `first` on, each time the slot farthest from all that were chosen."""
    distances, rows = distances.clone(), torch.arange(len(first), device=first.device)
    distances.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
    chosen, nearest = [first], distances[rows, first]
    while len(chosen) < count:
        chosen.append(nearest.argmax(dim=1))
        nearest = nearest.minimum(distances[rows, chosen[-1]])
    return torch.stack(chosen, dim=1)


def nearest_of(kept: Tensor, apart: Tensor) -> Tensor:
    """For each slot, the number of the nearest kept one, which for a kept one is itself."""
    nearest = kept.gather(1, apart.take_along_dim(kept[:, None], 2).argmin(dim=2))
    return nearest.scatter(1, kept, kept)


def in_order_of_appearance(labels: Tensor) -> Tensor:
    """The same groups, numbered from 0 by their first members."""
    numbers = torch.arange(labels.shape[1], device=labels.device).expand_as(labels)
    first = numbers.scatter_reduce(1, labels, numbers, "amin", include_self=False).gather(1, labels)
    return ((first == numbers).cumsum(dim=1) - 1).gather(1, first)
