"""The short-term and the long-term memory of a batch of streams, as a part of any torch model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmmem.config import plugins
from mmmem.errors import InputError
from mmmem.memory.policies import BatchedPolicy, NamedPolicy, Policy, consolidate
from mmmem.memory.slots import Slots, Span, as_seconds, span_table
from mmmem.memory.tokens import Tokens
from mmmem.memory.writer import MemoryWriter, TrainedPair

Rows = NDArray[np.int64]
Values = Tensor | NDArray[Any] | Sequence[Any]
_TIERS = "recent", "slots"


@dataclass(frozen=True, eq=False)
class StreamState:
    """What a `StreamMemory` holds of a batch of streams. Writing returns a new one."""

    recent: Slots
    """The FIFO, oldest first."""
    slots: Slots
    """The consolidated slots. The newest frame has the last one to itself."""
    time: Tensor
    """[batch]: of each row's last frame, or -1."""

    def detach(self) -> StreamState:
        """Returns the same without gradients, for truncated backpropagation through time."""
        recent, slots = (replace(t, mean=t.mean.detach()) for t in (self.recent, self.slots))
        return StreamState(recent, slots, self.time)

    def to(self, device: str | torch.device, dtype: torch.dtype | None = None) -> StreamState:
        """Returns the same on another `device`, with its features in another `dtype` if given."""
        device, own = torch.device(device), self.slots.mean
        if (device, dtype or own.dtype) == (own.device, own.dtype):
            return self
        recent, slots = (
            replace(tier, mean=tier.mean.to(device, dtype), facts=as_seconds(tier.facts, device))
            for tier in (self.recent, self.slots)
        )
        return StreamState(recent, slots, as_seconds(self.time, device))

    def state_dict(self) -> dict[str, Tensor]:
        """Returns plain tensors, for `safetensors` or for a checkpoint."""
        tensors = {"time": self.time.clone()}
        for name, tier in zip(_TIERS, (self.recent, self.slots), strict=True):
            tensors |= {f"{name}.{part}": each.detach() for part, each in tier.tensors().items()}
            tensors[f"{name}.count"] = torch.tensor(tier.count, device="cpu")
        if (spans := self.slots.spans) is not None:
            rows = [[n, *span] for n, own in enumerate(spans.ravel()) for span in own]
            tensors["slots.spans"] = as_seconds(rows, torch.device("cpu"))
        return tensors

    @classmethod
    def from_state_dict(cls, tensors: Mapping[str, Tensor]) -> StreamState:
        """Makes a state of the `tensors` that `state_dict` gave."""
        recent, slots = (
            Slots(tensors[f"{n}.mean"], tensors[f"{n}.facts"], tensors[f"{n}.count"].cpu().numpy())
            for n in _TIERS
        )
        if "slots.spans" in tensors:
            spans: list[tuple[Span, ...]] = [()] * slots.weight.numel()
            for number, stream, start, end in tensors["slots.spans"].tolist():
                spans[int(number)] += (Span(int(stream), start, end),)
            slots = replace(slots, spans=span_table(spans, len(slots.count)))
        return cls(recent, slots, tensors["time"])


class StreamMemory(nn.Module):
    """A FIFO of the newest frames, and a fixed number of slots for all frames so far.

    Each frame enters both. A slot's weight is the time until the next frame, and when the slots are
    full the policy merges some. Gradients pass through every mean, and not through the choice of
    what to merge. The state has the dtype and the device of the features.

    Args:
        width: The length of a feature vector.
        recent: The length of the FIFO, or 0 for none.
        slots: The number of slots: 2 or more, or 0 for none.
        policy: The name of a consolidation policy, a policy of your own, or a `MemoryWriter`.
            With "learned", the module has a trainable copy of the shipped writer as `writer`.
        spans: Whether each slot also records the time ranges that it stands for, which is work
            for the host. A policy that takes lists always gets them.
    """

    def __init__(
        self,
        width: int = 768,
        recent: int = 8,
        slots: int = 64,
        policy: str | Policy | MemoryWriter = "neighbour_merge",
        spans: bool = False,
    ) -> None:
        super().__init__()
        if width < 1 or min(recent, slots) < 0 or slots == 1:
            raise InputError("give a positive width, recent of 0 or more, and 0, 2 or more slots")
        self.width, self.recent, self.slots = width, recent, slots
        policy = TrainedPair.load().writer if policy == "learned" else policy
        if isinstance(policy, MemoryWriter):
            self.writer, policy = policy, BatchedPolicy(policy.consolidate)
        if isinstance(policy, str):
            policy = NamedPolicy(plugins.admit("abstract.policy", policy, Path()))
        self.policy = policy
        self.spans = spans or not isinstance(
            policy.found() if isinstance(policy, NamedPolicy) else policy, BatchedPolicy
        )

    def forward(
        self,
        features: Tensor,
        time: Values | None = None,
        state: StreamState | None = None,
        *,
        mask: Values | None = None,
        reset: Values | None = None,
        pose: Values | None = None,
        duration: Values | float = 0.0,
        changed: Values | None = None,
        gap: Values | None = None,
    ) -> StreamState:
        """Writes the next frames of each stream, and returns the state after them.

        Args:
            features: [batch, frames, width], in any floating dtype.
            time: [batch, frames], rising within a stream. By default the frames are counted.
            state: The result of the last call, or None for empty memories.
            mask: [batch, frames], false for padding, which changes nothing.
            reset: [batch, frames], true where a row's memory is emptied before that frame; or
                [batch], to empty rows before the first.
            pose: [batch, frames, 7]: position and quaternion.
            duration: [batch, frames] or a number: how long a frame lasts if no other follows.
            changed: [batch, frames], false for a frame that repeats the one before. Its features
                are ignored, and its duration is added to the newest slot.
            gap: [batch, frames], true where frames are missing before this one, so that the slot
                before it is not lengthened.
        """
        if isinstance(time, StreamState):
            raise InputError("the second argument is the time; give the state as state=")
        self._check(features, state)
        state, shape = state or self.empty(features), features.shape[:2]
        if reset is not None and torch.as_tensor(reset).ndim == 1:
            state, reset = _emptied(state, _flags("reset", reset, shape[:1], False)), None
        present, resets = _flags("mask", mask, shape, True), _flags("reset", reset, shape, False)
        news, gaps = _flags("changed", changed, shape, True), _flags("gap", gap, shape, False)
        facts = state.time.new_zeros(*shape, 9)
        facts[..., 0] = _seconds("duration", duration, shape, features.device)
        if time is not None:
            facts[..., 1] = _seconds("time", time, shape, features.device)
            _check_rises(facts[..., 1], state, present, resets)
        if pose is not None:
            facts[..., 2:] = _seconds("pose", pose, (*shape, 7), features.device)
        # One unbind has one backward pass, where a slice for each frame would have many.
        for number, feature in enumerate(features.unbind(dim=1)):
            if resets[:, number].any():
                state = _emptied(state, resets[:, number])
            if time is None:
                facts[:, number, 1] = state.time + 1
            frame = Slots(feature[:, None], facts[:, number, None], np.ones(shape[0], np.int64))
            state = self._written(state, frame, *(f[:, number] for f in (present, news, gaps)))
        return state

    def tokens(self, state: StreamState) -> Tokens:
        """Returns the `state` as [batch, recent + slots] rows. Those not in use are zero."""
        if not isinstance(state, StreamState):
            raise InputError("give the state that a call returned, or `empty(like)` before that")
        tiers, device = (state.recent, state.slots), state.time.device
        used = np.hstack([np.arange(len(tier)) < tier.count[:, None] for tier in tiers])
        mask = torch.as_tensor(used, device=device)
        features = torch.cat([tier.mean for tier in tiers], dim=1).where(mask[..., None], 0)
        facts = torch.cat([tier.facts for tier in tiers], dim=1).where(mask[..., None], 0)
        numbers = torch.arange(mask.shape[1], device=device).expand_as(mask)
        tier = (numbers >= self.recent).long()
        return Tokens(features, mask, facts[..., 1], facts[..., 2:].float(), tier)

    def empty(self, like: Tensor) -> StreamState:
        """Returns empty memories with the batch size, the dtype and the device of `like`."""
        time = as_seconds(np.full(batch := len(like), -1), like.device)
        recent, slots = (
            Slots(
                like.new_zeros(batch, size, self.width),
                time.new_zeros(batch, size, 9),
                np.zeros(batch, np.int64),
            )
            for size in (self.recent, self.slots)
        )
        spans = span_table([()] * batch * self.slots, batch) if self.spans and self.slots else None
        return StreamState(recent, replace(slots, spans=spans), time)

    def extra_repr(self) -> str:
        return f"width={self.width}, recent={self.recent}, slots={self.slots}"

    def _check(self, features: Tensor, state: StreamState | None) -> None:
        is_valid = isinstance(features, Tensor) and features.is_floating_point()
        if not is_valid or features.ndim != 3 or features.shape[2] != self.width:
            raise InputError(f"give features as a tensor of floats, [batch, frames, {self.width}]")
        if state is None:
            return
        held = state.slots.mean
        if (len(state.recent), *held.shape[1:]) != (self.recent, self.slots, self.width):
            raise InputError("the state is of a memory of another size; begin with state=None")
        if (len(held), held.dtype, held.device) != (len(features), features.dtype, features.device):
            raise InputError(
                f"the state has {len(held)} rows of {held.dtype} on {held.device}; "
                "give such features, or begin with state=None"
            )

    def _written(
        self, state: StreamState, frame: Slots, present: Any, changed: Any, gap: Any
    ) -> StreamState:
        recent, slots, time = state.recent, state.slots, frame.time[:, 0]
        # A memory that is empty has no frame that this one could repeat.
        new = present & (changed | (recent.count + slots.count == 0))
        if self.recent:
            recent = _refreshed(recent, frame, np.flatnonzero(present & ~new))
            recent = _enqueued(recent, frame, np.flatnonzero(new))
        if self.slots:
            slots = _held_until(slots, time, np.flatnonzero(new & ~gap & (slots.count > 0)))
            slots = _appended(self._with_room(slots, new), frame, np.flatnonzero(new))
            slots = _held_until(slots, time + frame.weight[:, 0], np.flatnonzero(present))
        is_present = torch.as_tensor(present, device=time.device)
        return StreamState(recent, slots, time.where(is_present, state.time))

    def _with_room(self, slots: Slots, wanted: NDArray[np.bool_]) -> Slots:
        """Consolidates the full rows to one slot less."""
        if not (rows := np.flatnonzero(wanted & (slots.count == self.slots))).size:
            return slots
        full = slots if len(rows) == len(wanted) else slots.take(np.arange(self.slots), rows)
        kept, count = consolidate(self.policy, full, self.slots - 1), slots.count.copy()
        count[rows] = kept.count
        return replace(slots.put(kept.numbers, kept, rows), count=count)


def _appended(tier: Slots, frame: Slots, rows: Rows) -> Slots:
    if not rows.size:
        return tier
    new = frame if len(rows) == len(tier.count) else frame.take(np.zeros(1, np.int64), rows)
    if tier.spans is not None:  # `_held_until` gives it one
        new = replace(new, spans=span_table([()] * len(rows), len(rows)))
    count = tier.count.copy()
    count[rows] += 1
    return replace(tier.put(tier.count[rows, None], new, rows), count=count)


def _enqueued(fifo: Slots, frame: Slots, rows: Rows) -> Slots:
    is_full = np.zeros(len(fifo.count), bool)
    is_full[rows] = fifo.count[rows] == len(fifo)
    if is_full.any():
        moved_up = (np.arange(len(fifo)) + is_full[:, None]).clip(max=len(fifo) - 1)
        fifo = replace(fifo.take(moved_up), count=fifo.count - is_full)
    return _appended(fifo, frame, rows)


def _refreshed(fifo: Slots, frame: Slots, rows: Rows) -> Slots:
    """An unchanged frame lends its time and pose to the newest, so that "now" is now."""
    if not rows.size:
        return fifo
    facts = fifo.facts.clone()
    facts[rows, fifo.count[rows] - 1] = frame.facts[rows, 0]
    return replace(fifo, facts=facts)


def _held_until(slots: Slots, end: Tensor, rows: Rows) -> Slots:
    """The newest slot of these rows lasts until `end`."""
    if not rows.size:
        return slots
    last, facts, spans = slots.count[rows] - 1, slots.facts.clone(), slots.spans
    start, end = facts[rows, last, 1], end[rows]
    facts[rows, last, 0] = (end - start).clamp(min=0)
    if spans is not None:
        spans = spans.copy()
        for row, place, *times in zip(rows, last, start.tolist(), end.tolist(), strict=True):
            spans[row, place] = (Span(0, *times),)
    return replace(slots, facts=facts, spans=spans)


def _emptied(state: StreamState, is_reset: NDArray[np.bool_]) -> StreamState:
    recent, slots = (replace(t, count=t.count * ~is_reset) for t in (state.recent, state.slots))
    time = state.time.masked_fill(torch.as_tensor(is_reset, device=state.time.device), -1)
    return StreamState(recent, slots, time)


def _check_rises(times: Tensor, state: StreamState, present: Any, resets: Any) -> None:
    """A row whose reset was forgotten would mix two episodes."""
    if times.is_meta:
        return
    last = np.where(state.recent.count + state.slots.count, state.time.cpu().numpy(), -np.inf)
    for time, is_present, is_reset in zip(times.cpu().numpy().T, present.T, resets.T, strict=True):
        last = np.where(is_reset, -np.inf, last)
        if not (time >= last)[is_present].all():
            raise InputError("the times of a stream must rise; reset its row for a new episode")
        last = np.where(is_present, time, last)


def _flags(name: str, given: Any, shape: tuple[int, ...], default: bool) -> NDArray[np.bool_]:
    """On the host, which so knows the rows to work on without waiting for the device."""
    if given is None:
        return np.full(shape, default)
    if (flags := torch.as_tensor(given, device="cpu").bool().numpy()).shape != tuple(shape):
        raise InputError(f"{name} has the shape {list(flags.shape)}; give {list(shape)}")
    return flags


def _seconds(name: str, given: Any, shape: tuple[int, ...], device: torch.device) -> Tensor:
    values = as_seconds(given, device)
    # A row for all streams will do, and so will one number for all durations.
    if values.shape not in (shape, shape[1:], () if name == "duration" else shape):
        raise InputError(f"{name} has the shape {list(values.shape)}; give {list(shape)}")
    return values
