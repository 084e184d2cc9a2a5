"""One KV cache, held to `tokens` by eviction, as in StreamMem and HERMES.

The chat template's closing words stand in for the question, and the tokens they attend to least
go. When a frame first meets a full cache, it also gets a prototype: its tokens' mean by attention.
"""

from dataclasses import replace

import torch
from torch import Tensor

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, as_block, prefill, segments
from mmmem.memory.slots import Slot


def write(tiers: Tiers, frames: list[Slot]) -> None:
    for segment in segments(frames, tiers.settings.segment):
        new, attend = prefill(tiers.model, tiers["cache"], segment)
        blocks = [*tiers["cache"], *new]
        if sum(block.token_count for block in blocks) > tiers.settings.tokens:
            paid = attend()
            for index in range(-len(new), 0):
                blocks[index], paid[index] = _with_prototype(blocks[index], paid[index])
            blocks = _most_attended(blocks, paid, tiers.settings.tokens)
        tiers["cache"] = blocks


def read(tiers: Tiers, question: Question) -> list[Slot]:
    return tiers["cache"]


def _with_prototype(block: Slot, paid: Tensor) -> tuple[Slot, Tensor]:
    prototype = torch.tensordot(paid / paid.sum(), block.mean, dims=1)
    positions = as_block(block).positions
    rows = torch.cat([block.mean, prototype[None]])
    positions = torch.cat([positions, torch.full_like(positions[:1], int(positions.max()) + 1)])
    return replace(block, mean=rows, per_token=positions), torch.cat([paid, paid.sum()[None]])


def _most_attended(blocks: list[Slot], paid: list[Tensor], count: int) -> list[Slot]:
    kept = torch.zeros(sum(map(len, paid)), dtype=torch.bool)
    kept[torch.cat(paid).topk(count).indices] = True
    return [
        block
        if own.all()
        else replace(block, mean=block.mean[own], per_token=as_block(block).positions[own])
        for block, own in zip(blocks, kept.split(list(map(len, paid))), strict=True)
        if own.any()
    ]
