"""Frames become KV blocks, each read by the language model after those before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from torch import Tensor

from mmmem.backends.protocols import LatentLLM
from mmmem.latent.grids import as_block, as_piece
from mmmem.memory.slots import Slot

AnyFrame = TypeVar("AnyFrame")


def read_on(
    model: LatentLLM, context: Sequence[Slot], frames: Sequence[Slot]
) -> tuple[list[Slot], Callable[[], list[Tensor]]]:
    """The frames' blocks, and a pass that gives a reply's attention to each block's tokens."""
    blocks, paid = model.read_on(list(map(as_block, context)), list(map(as_piece, frames)))
    slots = [
        replace(frame, mean=block.keys_and_values, per_token=block.positions)
        for frame, block in zip(frames, blocks, strict=True)
    ]
    return slots, lambda: list(paid().split([slot.token_count for slot in (*context, *slots)]))


def segments(frames: Sequence[AnyFrame], length: int) -> list[Sequence[AnyFrame]]:
    return [frames[start : start + length] for start in range(0, len(frames), length)]
