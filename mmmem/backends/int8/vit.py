"""Converts the blocks of a SigLIP- or CLIP-like vision transformer to int8, calibrating as it goes.

Plain quantisation breaks these models, because a few channels are a thousand times larger than the
rest. Two rewrites, each exact in floating point, keep these outliers out of int8:

- The inputs of attention and of the MLP are centred and evened out, channel by channel; the layer
  before absorbs the scaling and the weights undo it (SmoothQuant).
- The largest neurons of each MLP stay in floats.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mmmem.backends.int8.token_merging import TokenMerging
from mmmem.backends.weights import Weights
from mmmem.types import Floats

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

FLOAT_NEURONS = 64
_QUICK_GELU_SLOPE = 1.702


class Linear(NamedTuple):
    """y = x @ weight + bias."""

    weight: Floats
    bias: Floats


class Tokens(NamedTuple):
    name: str
    """In the graph."""
    samples: Floats
    """Their fp32 values [images, patches, width] for the calibration images and, last, a probe."""


def patches_of(pixels: Floats, side: int) -> Floats:
    """Cuts [height, width, 3] into whole patches [rows, columns, side * side * 3]."""
    height, width, _ = pixels.shape
    rows, columns = height // side, width // side
    blocks = pixels[: rows * side, : columns * side].reshape(rows, side, columns, -1)
    return blocks.swapaxes(1, 2).reshape(rows, columns, -1)


def linear(weights: Weights, name: str) -> Linear:
    return Linear(weights[f"{name}.weight"].T, weights[f"{name}.bias"])


def applied(layer: Linear, samples: Floats) -> Floats:
    inputs, weight, bias = map(torch.from_numpy, (samples, *layer))
    return (inputs @ weight + bias).numpy()


class VisionTransformer:
    def __init__(self, graph: Graph, weights: Weights, config: dict[str, Any]) -> None:
        self._graph, self._weights = graph, weights
        self.heads: int = config.get("num_attention_heads", 12)
        self._epsilon = config.get("layer_norm_eps", 1e-6)
        self._is_quick = config.get("hidden_act") == "quick_gelu"

    def features(self, patches: Tokens, positions: Tokens, merges: Mapping[int, str]) -> Tokens:
        """From the pixels of patches and their position embeddings to the last layer's output.

        `merges` has the inputs that say how many tokens to merge, by the number of the block.
        """
        return self.encoded(self.embedded(patches, positions), merges)

    def embedded(self, patches: Tokens, positions: Tokens) -> Tokens:
        weights = self._weights.under("embeddings.patch_embedding")
        kernel = weights["weight"].transpose(2, 3, 1, 0)
        bias = weights["bias"] if "bias" in weights else np.zeros(kernel.shape[-1], np.float32)
        embedding = Linear(kernel.reshape(-1, len(bias)), bias)
        return self.add(self.linear(patches, embedding), positions)

    def encoded(self, tokens: Tokens, merges: Mapping[int, str]) -> Tokens:
        graph, weights = self._graph, self._weights
        merging = TokenMerging(graph, tokens.name) if merges else None
        for number, block in enumerate(weights.numbered("encoder.layers")):
            update, keys = self._attention(tokens, block, merging.attention_bias if merging else "")
            tokens = self.add(tokens, update)
            if merging and number in merges:
                tokens = tokens._replace(name=merging.merged(tokens.name, keys, merges[number]))
            tokens = self.add(tokens, self._mlp(tokens, block))
        tokens = self.norm(tokens, weights.under("post_layernorm"))
        return tokens._replace(name=merging.unmerged(tokens.name)) if merging else tokens

    def add(self, one: Tokens, other: Tokens) -> Tokens:
        return Tokens(self._graph.op("Add", one.name, other.name), one.samples + other.samples)

    def linear(self, tokens: Tokens, layer: Linear) -> Tokens:
        return Tokens(self._graph.linear(tokens.name, *layer), applied(layer, tokens.samples))

    def norm(self, tokens: Tokens, norm: Weights) -> Tokens:
        return Tokens(self._norm_node(tokens.name, norm), self._normed(tokens.samples, norm))

    def gelu(self, tokens: Tokens) -> Tokens:
        return Tokens(self._gelu_node(tokens.name), self._gelu(tokens.samples))

    def _attention(self, tokens: Tokens, block: Weights, bias: str) -> tuple[Tokens, str]:
        """Returns the update of the tokens, and their keys."""
        graph, norm = self._graph, block.under("layer_norm1")
        query, key, value, out = (linear(block, f"self_attn.{n}_proj") for n in (*"qkv", "out"))
        normed = self._normed(tokens.samples, norm)
        parts = (torch.from_numpy(applied(each, normed)) for each in (query, key, value))
        by_head = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2).numpy()
        samples = applied(out, mixed)
        # Attention weights sum to one, so scaling and shifting the values does the same to a mix.
        out, mean, scale = _smoothed(out, mixed)
        value = Linear(value.weight / scale, (value.bias - mean) / scale)
        joined = Linear(*map(np.hstack, zip(query, key, value, strict=True)))
        joined, mean, scale = _smoothed(joined, normed)
        product = graph.int8_product(self._norm_node(tokens.name, norm, mean, scale), joined.weight)
        split = graph.ops("Split", 3, product, axis=2, num_outputs=3)
        mix = graph.op(
            "com.microsoft.MultiHeadAttention", *split, joined.bias, "", bias, num_heads=self.heads
        )
        update = graph.op("Add", graph.int8_product(mix, out.weight), out.bias)
        return Tokens(update, samples), graph.op("Add", split[1], np.split(joined.bias, 3)[1])

    def _mlp(self, tokens: Tokens, block: Weights) -> Tokens:
        graph, norm = self._graph, block.under("layer_norm2")
        up, down = linear(block, "mlp.fc1"), linear(block, "mlp.fc2")
        hidden = self._gelu(applied(up, normed := self._normed(tokens.samples, norm)))
        up, mean, scale = _smoothed(up, normed)
        inputs = self._norm_node(tokens.name, norm, mean, scale)
        by_size = np.argsort(hidden[:-1].max(axis=(0, 1)))
        small, large = by_size[:-FLOAT_NEURONS], by_size[-FLOAT_NEURONS:]
        in_bytes = self._gelu_node(graph.int8_product(inputs, up.weight[:, small]), up.bias[small])
        in_floats = self._gelu_node(graph.op("MatMul", inputs, up.weight[:, large]), up.bias[large])
        from_bytes = graph.int8_product(in_bytes, down.weight[small], after_gelu=True)
        from_floats = graph.linear(in_floats, down.weight[large], down.bias)
        return Tokens(graph.op("Add", from_bytes, from_floats), applied(down, hidden))

    def _gelu_node(self, tokens: str, *bias: Floats) -> str:
        if not self._is_quick:
            return self._graph.op("com.microsoft.FastGelu", tokens, *bias)
        biased = self._graph.op("Add", tokens, *bias) if bias else tokens
        return self._graph.op("com.microsoft.QuickGelu", biased, alpha=_QUICK_GELU_SLOPE)

    def _gelu(self, samples: Floats) -> Floats:
        values = torch.from_numpy(samples)
        if self._is_quick:
            return (values * torch.sigmoid(_QUICK_GELU_SLOPE * values)).numpy()
        return functional.gelu(values, approximate="tanh").numpy()

    def _norm_node(self, tokens: str, norm: Weights, mean: Any = 0, scale: Any = 1) -> str:
        weight, bias = norm["weight"] / scale, (norm["bias"] - mean) / scale
        return self._graph.op("LayerNormalization", tokens, weight, bias, epsilon=self._epsilon)

    def _normed(self, samples: Floats, norm: Weights) -> Floats:
        plain = functional.layer_norm(
            torch.from_numpy(samples), samples.shape[-1:], eps=self._epsilon
        )
        return np.asarray(plain.numpy() * norm["weight"] + norm["bias"])


def _smoothed(layer: Linear, samples: Floats) -> tuple[Linear, Floats, Floats]:
    """The layer that gives the same result from `(x - mean) / scale`, that mean, and that scale."""
    mean = samples[:-1].mean(axis=(0, 1))
    spread = np.abs(samples[:-1] - mean).max(axis=(0, 1))
    scale = np.sqrt(spread.clip(0.05) / np.abs(layer.weight).max(axis=1).clip(1e-5))
    return Linear(layer.weight * scale[:, None], layer.bias + mean @ layer.weight), mean, scale
