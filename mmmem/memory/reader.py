"""Reads a memory's tokens by cross-attention, as a part of any torch model."""

import math

import torch
from torch import Tensor, nn

from mmmem.errors import InputError
from mmmem.memory.slots import precise
from mmmem.memory.tokens import TIERS, Tokens, Written

_METRES = 0.5, 1, 2, 4, 8, 16
_SECONDS = 2, 20, 200, 2000, 20000


class MemoryReader(nn.Module):
    """Each row is encoded with its tier, its age, and its pose as seen from the reader's own.

    So what is read stays the same when the world is moved or turned about z, or the clock is reset.

    Args:
        feature_width: The width of the tokens' features.
        width: The width of the queries, and of the result.
        heads: The number of attention heads, which must divide `width`.
        layers: The number of blocks of cross-attention and MLP.
    """

    def __init__(
        self, feature_width: int, width: int = 128, heads: int = 4, layers: int = 1
    ) -> None:
        super().__init__()
        self.features = nn.Linear(feature_width, width)
        self.tiers = nn.Embedding(len(TIERS), width)
        self.context = nn.Linear(len(_SECONDS) + 4 * len(_METRES) + 9, width)
        self.rows = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.nothing = nn.Parameter(torch.zeros(1, 1, width))
        self.blocks = nn.ModuleList(_Block(width, heads) for _ in range(layers))

    def forward(
        self,
        queries: Tensor,
        tokens: Tokens | Written,
        time: Tensor | None = None,
        pose: Tensor | None = None,
    ) -> Tensor:
        """Returns what the queries read, in their own shape and in the module's dtype.

        Args:
            queries: [batch, queries, width].
            tokens: A batch of `Tokens`, or what a `MemoryWriter` gave.
            time: [batch]: the reader's, from which ages count. By default, the newest row's.
            pose: [batch, 7]: the reader's. By default, the newest row's.
        """
        return self.attend(queries, tokens, time, pose)[0]

    def attend(
        self,
        queries: Tensor,
        tokens: Tokens | Written,
        time: Tensor | None = None,
        pose: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Returns what `forward` does, and the mean attention that each row got, [batch, rows].

        That is the mean over queries, heads and layers. It sums to less than 1, since the rest goes
        to a learned null row. `queries`, `tokens`, `time` and `pose` are as for `forward`.
        """
        tokens = tokens.tokens() if isinstance(tokens, Written) else tokens
        if not isinstance(tokens, Tokens):
            raise InputError("the reader takes tokens; give it `memory.tokens(state)`")
        if tokens.mask.ndim != 2 or queries.ndim != 3:
            raise InputError("the reader takes batches; make one with Tokens.stack([tokens])")
        wanted = len(queries), self.features.in_features, self.features.out_features
        if (given := (len(tokens.mask), tokens.features.shape[2], queries.shape[2])) != wanted:
            raise InputError(
                f"the tokens' batch, their width and the queries' width are {given}; give {wanted}"
            )
        mask, dtype = tokens.mask.bool(), self.nothing.dtype
        # Slots may be of other streams, with other clocks, so the FIFO tells the present if it can.
        in_fifo = mask & (tokens.tier == 0)
        clocks = tokens.time.masked_fill(
            ~in_fifo.where(in_fifo.any(1, keepdim=True), mask), -math.inf
        )
        newest = torch.arange(len(mask), device=mask.device), clocks.argmax(dim=1)
        age = (tokens.time[newest] if time is None else time).reshape(-1, 1) - tokens.time
        where = _pose_code(
            precise(tokens.pose), precise(tokens.pose[newest] if pose is None else pose)
        )
        when = torch.exp(-age.float().clamp(min=0)[..., None] / where.new_tensor(_SECONDS))
        rows = self.features(tokens.features.to(dtype)) + self.tiers(tokens.tier.long())
        rows = self.rows(rows + self.context(torch.cat([where, when], dim=2).to(dtype)))
        queries = queries.to(dtype)
        # A row that is always there lets a query read an empty memory.
        rows = torch.cat([self.nothing.expand(len(rows), -1, -1), rows], dim=1)
        hidden, attention = (
            nn.functional.pad(~mask, (1, 0)),
            torch.zeros_like(mask, dtype=rows.dtype),
        )
        for block in self.blocks:
            queries, weights = block(queries, rows, hidden)
            attention = attention + weights[..., 1:].mean(dim=1) / len(self.blocks)
        return queries, attention


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, queries: Tensor, rows: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        read, weights = self.attention(self.norm(queries), rows, rows, key_padding_mask=hidden)
        queries = queries + read
        return queries + self.mlp(queries), weights


def _pose_code(poses: Tensor, own: Tensor) -> Tensor:
    """Zero for rows without a pose."""
    facing, own_facing = _facing(poses), _facing(own)[:, None]
    offset = poses[..., :3] - own[:, None, :3]
    ahead, looks = _turned(offset[..., :2], own_facing), _turned(facing, own_facing)
    away = ahead.norm(dim=2, keepdim=True)
    waves = (ahead[..., None] / ahead.new_tensor(_METRES)).flatten(2)
    near = torch.cat([away / 10, torch.exp(-away), offset[..., 2:]], dim=2)
    code = [waves.sin(), waves.cos(), ahead / 10, ahead / (away + 0.1), looks, near]
    return torch.cat(code, dim=2) * poses.any(dim=2, keepdim=True)


def _facing(poses: Tensor) -> Tensor:
    """The optical axis on the floor, as a unit vector."""
    x, y, z, w = poses[..., 3:].unbind(-1)
    return nn.functional.normalize(torch.stack([x * z + y * w, y * z - x * w], dim=-1), dim=-1)


def _turned(vectors: Tensor, facing: Tensor) -> Tensor:
    left = vectors[..., 1] * facing[..., 0] - vectors[..., 0] * facing[..., 1]
    return torch.stack([(vectors * facing).sum(dim=-1), left], dim=-1)
