"""A fixed-size memory of image patches, each labelled as the object or as its surroundings."""

import math
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

Eviction = Literal["oldest", "consolidate", "relevance"]
_TOP_K, _TEMPERATURE, _SHARE_OF_THE_PROMPT = 12, 0.04, 0.3
_PROTOTYPES_OF_A_FRAME, _FRESHNESS = 64, 0.15


@dataclass(eq=False)
class Patches:
    keys: Tensor
    """[patches, width], of unit length."""
    values: Tensor
    """[patches]: the share of each that the object covers."""
    attention: Tensor = field(init=False)
    """What each has received from all reads."""
    reads: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.attention, self.reads = torch.zeros_like(self.values), torch.zeros_like(self.values)

    @property
    def usage(self) -> Tensor:
        return self.attention / self.reads.clamp(min=1)

    def most_used(self, count: int) -> Tensor:
        """Half are the object's, or its larger surroundings would crowd it out."""
        sides = self.values >= 0.5, self.values < 0.5
        ranked = self.usage.argsort(descending=True, stable=True)
        return torch.cat([ranked[side[ranked]][: count // 2] for side in sides])

    def joined(self, other: "Patches", count: int) -> "Patches":
        both = Patches(torch.cat([self.keys, other.keys]), torch.cat([self.values, other.values]))
        both.attention = torch.cat([self.attention, other.attention])
        both.reads = torch.cat([self.reads, other.reads])
        return both.rows(both.most_used(count))

    def rows(self, rows: Tensor) -> "Patches":
        part = Patches(self.keys[rows], self.values[rows])
        part.attention, part.reads = self.attention[rows], self.reads[rows]
        return part


class PatchMemory:
    """The prompted frame for good, a working FIFO of frames, and a long-term store of prototypes.

    A frame that leaves the FIFO is the `oldest` (STM), or the one of least `relevance` for its age
    (RMem). With `consolidate` it is the oldest, and its most used patches stay (XMem).
    """

    def __init__(self, prompted: Patches, eviction: Eviction, frames: int, prototypes: int) -> None:
        self.prompted, self._eviction = prompted, eviction
        self._frames, self._prototypes = frames, prototypes
        self.working: list[Patches] = []
        self.long_term = prompted.rows(torch.empty(0, dtype=torch.long))

    def size(self) -> int:
        return sum(len(each.keys) for each in self._stores())

    def write(self, frame: Patches) -> None:
        if len(self.working) >= self._frames:
            by_relevance = self._eviction == "relevance"
            leaving = min(self.working, key=_worth) if by_relevance else self.working[0]
            self.working.remove(leaving)
            if self._eviction == "consolidate":
                self.long_term = self.long_term.joined(_prototypes_of(leaving), self._prototypes)
        self.working.append(frame)

    def read(self, queries: Tensor, sensory: Patches | None = None) -> tuple[Tensor, Tensor]:
        """Returns each query's value, and its best cosine to a patch of the object.

        `sensory` is the last frame, which is read with the rest and not kept.
        """
        stores = [*self._stores(), *([sensory] if sensory else [])]
        values = torch.cat([each.values for each in stores])
        cosines = queries @ torch.cat([each.keys for each in stores]).T
        weights, rows = _attention(cosines)
        if sensory:  # a search for a lost object says nothing about which patches are useful
            received = torch.zeros_like(values).index_add(0, rows.flatten(), weights.flatten())
            parts = received.split([len(each.keys) for each in stores])
            for store, part in zip(stores, parts, strict=True):
                store.attention, store.reads = store.attention + part, store.reads + 1
        # Only the prompted frame's labels are not the tracker's own, so they have a fixed share.
        first_weights, first_rows = _attention(cosines[:, : len(self.prompted.keys)])
        read, first = (weights * values[rows]).sum(1), (first_weights * values[first_rows]).sum(1)
        likeness = cosines.masked_fill(values < min(0.5, float(values.max())), -1).amax(dim=1)
        return read.lerp(first, _SHARE_OF_THE_PROMPT), likeness

    def _stores(self) -> list[Patches]:
        return [self.prompted, self.long_term, *self.working]


def _attention(cosines: Tensor) -> tuple[Tensor, Tensor]:
    """The weights of each query's nearest keys, and the rows of those."""
    best, rows = cosines.topk(min(_TOP_K, cosines.shape[1]), dim=1)
    return (best / _TEMPERATURE).softmax(dim=1), rows


def _worth(frame: Patches) -> float:
    """RMem's upper confidence bound: the attention to the frame, plus a bonus for a fresh one."""
    return float(frame.usage.mean()) + _FRESHNESS / math.sqrt(float(frame.reads[0]) + 1)


def _prototypes_of(frame: Patches) -> Patches:
    """Its most used patches. Each takes its value from all the patches that resemble it."""
    chosen = frame.rows(frame.most_used(_PROTOTYPES_OF_A_FRAME))
    chosen.values = (chosen.keys @ frame.keys.T / _TEMPERATURE).softmax(dim=1) @ frame.values
    return chosen
