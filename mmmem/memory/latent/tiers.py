"""The state of a latent method in one stream, and its slots as token grids and KV blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor

from mmmem.config.settings import LatentSettings
from mmmem.errors import InputError
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot, merge
from mmmem.types import Block, Clip, Piece

if TYPE_CHECKING:
    from mmmem.backends.protocols import LatentLLM


AnyFrame = TypeVar("AnyFrame")


class Tiers(dict[str, list[Slot]]):
    """A new name gives an empty tier."""

    def __init__(self, settings: LatentSettings, model: "LatentLLM | None") -> None:
        self.settings, self._model = settings, model
        self.archived: list[Slot] = []

    @property
    def model(self) -> "LatentLLM":
        if self._model is None:
            raise InputError(f"{self.settings.method} needs a video-LLM; give one as model=")
        return self._model

    def __missing__(self, name: str) -> list[Slot]:
        return self.setdefault(name, [])

    def consolidate(self, slots: Sequence[Slot], size: int) -> list[Slot]:
        """By `latent.policy`."""
        return NamedPolicy(self.settings.policy, "latent.policy")(slots, size)

    def closed_segment(self, frame: Slot) -> list[Slot]:
        """Adds to the tier `waiting`, and returns what that held if it had no more room."""
        closed = self.pop("waiting") if len(self["waiting"]) >= self.settings.segment else []
        self["waiting"] = [frame] if closed else [*self["waiting"], frame]
        return closed

    def archive(self, slot: Slot) -> None:
        """Sets a slot aside until a question retrieves it. Slots must come in time order."""
        self.archived.append(slot)

    def last_archived(self, count: int) -> list[Slot]:
        return self.archived[-count:]


def pooled(slot: Slot, side: int | None) -> Slot:
    if side is None or slot.mean.shape[:2] == (side, side):
        return slot
    grid = torch.nn.functional.adaptive_avg_pool2d(slot.mean.permute(2, 0, 1), side)
    return replace(slot, mean=grid.permute(1, 2, 0))


def tokens_of(frames: Sequence[Slot]) -> list[Slot]:
    """A slot for each token, so that a policy can consolidate across positions too."""
    return [
        replace(frame, mean=token, weight=frame.weight / frame.token_count, key=None)
        for frame in frames
        for token in frame.mean.flatten(0, 1)
    ]


def standing_for(frames: Sequence[Slot], grid: Tensor) -> Slot:
    """A slot with the tokens `grid`, and the frames' weight, spans and mean embedding."""
    return replace(merge(frames), mean=grid)


def as_piece(slot: Slot) -> Piece:
    return Piece(slot.mean, slot.time)


def as_block(slot: Slot) -> Block:
    assert slot.per_token is not None
    return Block(slot.mean, slot.per_token)


def as_clip(slots: Sequence[Slot], seconds: float) -> Clip:
    # Ties are broken whatever the question, so that the next one reuses what the model has read.
    in_order = sorted(slots, key=lambda slot: (slot.time, slot.token_count, slot.weight))
    pieces = [as_piece(slot) for slot in in_order if not slot.is_kv]
    return Clip(pieces, seconds, [as_block(slot) for slot in in_order if slot.is_kv])


def prefill(
    model: "LatentLLM", context: Sequence[Slot], frames: Sequence[Slot]
) -> tuple[list[Slot], Callable[[], list[Tensor]]]:
    """The frames' blocks, and a pass that gives a reply's attention to each block's tokens."""
    blocks, paid = model.prefill(list(map(as_block, context)), list(map(as_piece, frames)))
    slots = [
        replace(frame, mean=block.keys_and_values, per_token=block.positions)
        for frame, block in zip(frames, blocks, strict=True)
    ]
    return slots, lambda: list(paid().split([slot.token_count for slot in (*context, *slots)]))


def segments(frames: Sequence[AnyFrame], length: int) -> list[Sequence[AnyFrame]]:
    return [frames[start : start + length] for start in range(0, len(frames), length)]


def within_budget(slots: Iterable[Slot], budget: int) -> list[Slot]:
    """From the first on, which is taken whatever its size."""
    chosen: list[Slot] = []
    for slot in slots:
        budget -= slot.token_count
        if budget >= 0 or not chosen:
            chosen.append(slot)
        if budget <= 0:
            break
    return chosen
