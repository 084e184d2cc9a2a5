"""Token merging (ToMe, Bolya et al., 2023) as graph nodes: alike patches are computed only once.

Each even token is matched with the odd one that it is cheapest to join, by Ward's criterion on
their attention keys, and the cheapest pairs are averaged. Attention counts a token once for each
patch in it, and at the end each patch gets the features of its token.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph


_END = np.iinfo(np.int64).max


class TokenMerging:
    def __init__(self, graph: Graph, tokens: str) -> None:
        self._graph = graph
        count = graph.op("Shape", tokens, start=1, end=2)
        self._sizes = graph.op("Expand", np.float32(1), count)
        self._owners = self._numbers()
        """For each patch, the number of the token that holds it."""
        self.attention_bias = ""

    def merged(self, tokens: str, keys: str, count: str) -> str:
        """Merges `count` pairs of `tokens`. They and their `keys` are [1, tokens, width]."""
        op, numbers = self._graph.op, self._numbers()
        directions = op("LpNormalization", op("Squeeze", keys, [0]), axis=1)
        (even, odd), (even_keys, odd_keys), (even_sizes, odd_sizes) = (
            [op("Slice", each, [start], [_END], [0], [2]) for start in range(2)]
            for each in (numbers, directions, op("Reciprocal", self._sizes))
        )
        distances = op("Sub", np.float32(1), op("Gemm", even_keys, odd_keys, transB=1))
        costs = op("Div", distances, op("Add", op("Unsqueeze", even_sizes, [1]), odd_sizes))
        partners = op("Gather", odd, op("ArgMin", costs, axis=1, keepdims=0))
        cheapest = op("ReduceMin", costs, [1], keepdims=0)
        _, chosen = self._graph.ops("TopK", 2, cheapest, count, largest=0)
        moves = op("Gather", even, chosen), op("Gather", partners, chosen)
        left, _, places = self._graph.ops("Unique", 3, op("ScatterElements", numbers, *moves))
        shares = op("Equal", op("Unsqueeze", left, [1]), op("Gather", left, places))
        shares = op("Mul", op("CastLike", shares, self._sizes), self._sizes)
        self._sizes = op("ReduceSum", shares, [1], keepdims=0)
        self._owners = op("Gather", places, self._owners)
        size = op("Shape", left)
        self.attention_bias = op(
            "Expand", op("Log", self._sizes), op("Concat", [1, 1], size, size, axis=0)
        )
        return op("Div", op("MatMul", shares, tokens), op("Unsqueeze", self._sizes, [1]))

    def unmerged(self, tokens: str) -> str:
        return self._graph.op("Gather", tokens, self._owners, axis=1)

    def _numbers(self) -> str:
        op = self._graph.op
        return op("Range", 0, op("Squeeze", op("Shape", self._sizes)), 1)
