"""Tells from a memory's slots whether its stream held a sight. It is trained with the writer."""

from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from mmmem.memory.grouping import squared_distances
from mmmem.memory.reader import MemoryReader
from mmmem.memory.tokens import ABSTRACT, Tokens
from mmmem.memory.writer import MemoryWriter, Written
from mmmem.paths import bundled

_WIDTH = 16


class Recogniser(nn.Module):
    """A `MemoryReader` over each slot's weight and relative distance from the sight."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.reader = MemoryReader(3, _WIDTH, heads=2)
        self.verdict = nn.Linear(_WIDTH, 1)

    def forward(self, memory: Written, sights: Tensor) -> Tensor:
        """Logits [batch, sights] for keys [batch, sights, width]."""
        slots, weights = memory
        scale = squared_distances(slots).mean(dim=[1, 2], keepdim=True).detach() + 1e-12
        apart = torch.cdist(sights, slots) ** 2 / scale
        share = (weights / weights.mean(dim=1, keepdim=True))[:, None].expand_as(apart)
        cues = [apart, apart / apart.mean(dim=2, keepdim=True), share]
        features = (torch.stack(cues, dim=3) + 0.01).log().flatten(0, 1)
        zeros = torch.zeros_like(features[..., 0])
        tokens = Tokens(
            features, zeros == 0, zeros, zeros[..., None].expand(-1, -1, 7), zeros + ABSTRACT
        )
        read = self.reader(self.query.expand(len(features), -1, -1), tokens)
        return torch.as_tensor(self.verdict(read)).view(sights.shape[:2])


class TrainedPair(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.writer, self.reader = MemoryWriter(), Recogniser()

    def save(self, folder: Path) -> None:
        for name, part in self.named_children():
            safetensors.torch.save_model(part, str(folder / f"memory-{name}.safetensors"))

    @classmethod
    def load(cls, folder: Path = bundled("models")) -> Self:  # noqa: B008
        pair = cls().float().eval()
        for name, part in pair.named_children():
            safetensors.torch.load_model(part, folder / f"memory-{name}.safetensors")
        return pair
