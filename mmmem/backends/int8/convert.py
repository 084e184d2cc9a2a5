"""Turns transformers' SigLIP image tower into an int8 graph that computes the same embeddings.

Plain quantisation breaks this model, because a few channels are a thousand times larger than the
rest. Three rewrites, each exact in floating point, keep these outliers out of int8:

- The inputs of attention and of the MLP are centred and evened out, channel by channel; the layer
  before absorbs the scaling and the weights undo it (SmoothQuant).
- The largest neurons of each MLP stay in floats.
- Every token has its own scale, so an embedding never depends on the other images of a batch.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw, ImageFilter

from mmmem.backends.onnx_runtime import as_model
from mmmem.types import Floats, RGBImage

_DRAWING_SIDE = 448

# GELU never goes below -0.17, so a sixteenth of the byte's range is enough for its negative side.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16

FLOAT_NEURONS = 64
INPUT = "pixels"


@dataclass(frozen=True)
class Channels:
    """Statistics of each input channel of a linear layer."""

    mean: Floats
    spread: Floats
    """The largest distance from the mean."""


def drawn_image(seed: int) -> RGBImage:
    """A calibration image: shapes of falling size, with roughly the statistics of a photograph."""
    random = np.random.default_rng(seed)
    tint = random.integers(40, 215, 3)
    image = Image.new("RGB", (_DRAWING_SIDE, _DRAWING_SIDE), tuple(tint))
    draw = ImageDraw.Draw(image)
    for number in range(10 * 2 ** (seed % 8)):
        centre = random.uniform(0, _DRAWING_SIDE, 2)
        radii = _DRAWING_SIDE / 2 / (1 + number) ** 0.5 * random.uniform(0.3, 1.5, 2)
        colour = (tint + random.normal(0, 60) + random.normal(0, 30, 3)).clip(0, 255).astype(int)
        shape = draw.ellipse if number % 2 else draw.rectangle
        shape([*(centre - radii), *(centre + radii)], fill=tuple(colour))
    if seed % 3 == 0:
        draw.text((30, _DRAWING_SIDE // 2), f"Platform {seed} closed", font_size=50)
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(seed % 4)))
    noisy: RGBImage = (blurred + random.normal(0, 6, blurred.shape)).clip(0, 255).astype(np.uint8)
    return noisy


@torch.inference_mode()
def measure_channels(model: Any, pixels: torch.Tensor) -> dict[str, Channels]:
    """Measures the inputs of each linear layer in the model's blocks, by the layer's name."""
    measured = {}

    def measure(name: str, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        mean = tokens.mean(dim=0)
        measured[name] = Channels(mean.numpy(), (tokens - mean).abs().amax(dim=0).numpy())

    hooks = [
        layer.register_forward_pre_hook(partial(measure, name))
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and name.startswith("encoder.")
    ]
    model(pixels)
    for hook in hooks:
        hook.remove()
    return measured


@dataclass(frozen=True)
class Linear:
    """y = x @ weight + bias."""

    weight: Floats
    bias: Floats


class Graph:
    def __init__(self, largest_weight: int) -> None:
        self._largest_weight = largest_weight
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input is the name of an earlier output, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"{kind}{len(self._nodes)}.{number}" for number in range(outputs)]
        domain, _, kind = kind.rpartition(".")
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results

    def linear(self, tokens: str, layer: Linear) -> str:
        return self.op("Add", self.op("MatMul", tokens, layer.weight), layer.bias)

    def int8_product(self, tokens: str, weight: Floats, after_gelu: bool = False) -> str:
        """Computes `tokens @ weight` in int8, with a scale for each token and output channel."""
        zero = np.uint8(_GELU_ZERO if after_gelu else 128)
        peak = self.op("ReduceMax", tokens if after_gelu else self.op("Abs", tokens), [2])
        smallest_step = np.float32(_GELU_FLOOR / _GELU_ZERO if after_gelu else 1e-8)
        step = self.op("Max", self.op("Div", peak, np.float32(255 - zero)), smallest_step)
        flat_step = self.op("Reshape", step, [-1])
        zeros = self.op("Expand", zero, self.op("Shape", flat_step))
        token_bytes = self.op("QuantizeLinear", tokens, flat_step, zeros, axis=1)
        weight_step = np.abs(weight).max(axis=0).clip(1e-12) / self._largest_weight
        weight_bytes = (weight / weight_step).round().astype(np.int8)
        product = "com.microsoft.MatMulIntegerToFloat"
        return self.op(product, token_bytes, weight_bytes, step, weight_step, zero)

    def model(self, source: str, shape: list[int], outputs: list[str]) -> ModelProto:
        sources = [helper.make_tensor_value_info(source, TensorProto.FLOAT, shape)]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return as_model(helper.make_graph(self._nodes, "tower", sources, results, self._constants))

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def convert(model: Any, channels: dict[str, Channels], largest_weight: int) -> ModelProto:
    """A graph from pixels [height, width, 3] to pooled features and patch features."""
    graph = Graph(largest_weight)
    tokens = _embed(graph, model.embeddings)
    for number, block in enumerate(model.encoder.layers):
        name = f"encoder.layers.{number}"
        inputs = channels[f"{name}.self_attn.q_proj"], channels[f"{name}.self_attn.out_proj"]
        tokens = graph.op("Add", tokens, _attention(graph, tokens, block, *inputs))
        inputs = channels[f"{name}.mlp.fc1"], channels[f"{name}.mlp.fc2"]
        tokens = graph.op("Add", tokens, _mlp(graph, tokens, block, *inputs))
    patches = _norm(graph, tokens, model.post_layernorm)
    side = model.config.image_size
    return graph.model(INPUT, [side, side, 3], [_pool(graph, patches, model.head), patches])


def _embed(graph: Graph, embeddings: Any) -> str:
    patch = embeddings.patch_size
    side = embeddings.image_size // patch
    whole_patches = graph.op("Slice", INPUT, [0, 0], [side * patch] * 2)
    blocks = graph.op("Reshape", whole_patches, [side, patch, side, patch * 3])
    rows = graph.op("Reshape", graph.op("Transpose", blocks, perm=[0, 2, 1, 3]), [1, side**2, -1])
    kernel = embeddings.patch_embedding
    weight = _array(kernel.weight.permute(2, 3, 1, 0).flatten(0, 2))
    bias = _array(kernel.bias + embeddings.position_embedding.weight)
    return graph.linear(rows, Linear(weight, bias))


def _attention(graph: Graph, tokens: str, block: Any, normed: Channels, mixed: Channels) -> str:
    attention = block.self_attn
    projections = attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj
    query, key, value, out = map(_linear, projections)
    # Attention weights sum to one, so scaling and shifting the values does the same to their mix.
    out, scale = _smoothed(out, mixed)
    value = Linear(value.weight / scale, (value.bias - mixed.mean) / scale)
    weight = np.hstack([query.weight, key.weight, value.weight])
    bias = np.hstack([query.bias, key.bias, value.bias])
    joined, scale = _smoothed(Linear(weight, bias), normed)
    inputs = _norm(graph, tokens, block.layer_norm1, normed.mean, scale)
    parts = graph.ops("Split", 3, graph.int8_product(inputs, joined.weight), axis=2, num_outputs=3)
    heads = attention.num_heads
    mix = graph.op("com.microsoft.MultiHeadAttention", *parts, joined.bias, num_heads=heads)
    return graph.op("Add", graph.int8_product(mix, out.weight), out.bias)


def _mlp(graph: Graph, tokens: str, block: Any, normed: Channels, hidden: Channels) -> str:
    up, scale = _smoothed(_linear(block.mlp.fc1), normed)
    down = _linear(block.mlp.fc2)
    inputs = _norm(graph, tokens, block.layer_norm2, normed.mean, scale)
    by_size = np.argsort(hidden.mean + hidden.spread)
    small, large = by_size[:-FLOAT_NEURONS], by_size[-FLOAT_NEURONS:]
    in_bytes = _gelu(graph, graph.int8_product(inputs, up.weight[:, small]), up.bias[small])
    in_floats = _gelu(graph, graph.op("MatMul", inputs, up.weight[:, large]), up.bias[large])
    from_bytes = graph.int8_product(in_bytes, down.weight[small], after_gelu=True)
    from_floats = graph.linear(in_floats, Linear(down.weight[large], down.bias))
    return graph.op("Add", from_bytes, from_floats)


def _pool(graph: Graph, patches: str, head: Any) -> str:
    """The head attends with one fixed query, so its key projection folds into a small matrix."""
    attention, heads = head.attention, head.attention.num_heads
    to_query, to_key, to_value = np.split(_array(attention.in_proj_weight), 3)
    query_bias, _, value_bias = np.split(_array(attention.in_proj_bias), 3)
    width = len(query_bias)
    query = (to_query @ _array(head.probe).ravel() + query_bias).reshape(heads, -1)
    to_score = np.einsum("hd,hdc->ch", query, to_key.reshape(heads, -1, width))
    scores = graph.op("MatMul", patches, to_score / np.float32(query.shape[1] ** 0.5))
    shares = graph.op("Transpose", graph.op("Softmax", scores, axis=1), perm=[0, 2, 1])
    means = graph.op("Reshape", graph.op("MatMul", shares, patches), [heads, 1, width])
    values = graph.op("MatMul", means, to_value.reshape(heads, -1, width).transpose(0, 2, 1))
    mix = graph.op("Add", graph.op("Reshape", values, [1, width]), value_bias)
    pooled = graph.linear(mix, _linear(attention.out_proj))
    up = _linear(head.mlp.fc1)
    hidden = graph.op("MatMul", _norm(graph, pooled, head.layernorm), up.weight)
    update = graph.linear(_gelu(graph, hidden, up.bias), _linear(head.mlp.fc2))
    return graph.op("Add", pooled, update)


def _smoothed(layer: Linear, inputs: Channels) -> tuple[Linear, Floats]:
    """The layer that gives the same result from `(x - mean) / scale`, and that scale."""
    scale = np.sqrt(inputs.spread.clip(0.05) / np.abs(layer.weight).max(axis=1).clip(1e-5))
    return Linear(layer.weight * scale[:, None], layer.bias + inputs.mean @ layer.weight), scale


def _norm(graph: Graph, tokens: str, norm: Any, mean: Any = 0, scale: Any = 1) -> str:
    weight, bias = _array(norm.weight) / scale, (_array(norm.bias) - mean) / scale
    return graph.op("LayerNormalization", tokens, weight, bias, epsilon=norm.eps)


def _gelu(graph: Graph, tokens: str, bias: Floats) -> str:
    return graph.op("com.microsoft.FastGelu", tokens, bias)


def _linear(layer: Any) -> Linear:
    return Linear(_array(layer.weight).T, _array(layer.bias))


def _array(tensor: Any) -> Floats:
    return np.asarray(tensor.detach().numpy(), np.float32)
