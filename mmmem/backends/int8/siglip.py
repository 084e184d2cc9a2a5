"""SigLIP's image tower in int8."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import torch

from mmmem.backends.hub import Checkpoint
from mmmem.backends.int8.conversion import Conversion, converted
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.int8.vit import Tokens, VisionTransformer, linear, patches_of
from mmmem.backends.weights import Weights
from mmmem.types import Floats, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

_CALIBRATION_SEEDS, _PROBE_SEED = range(16), 100


class Int8Tower:
    def __init__(self, checkpoint: Checkpoint, to_pixels: Callable[[RGBImage], Floats]) -> None:
        self._checkpoint, self._to_pixels = checkpoint, to_pixels
        self._config = checkpoint.config("config.json").get("vision_config", {})
        self._session = converted(checkpoint, "image tower", self._convert)
        # One core for each image is faster than splitting every matrix product over the cores.
        self._threads = ThreadPoolExecutor(torch.get_num_threads(), "int8")

    def __call__(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        pooled, patches = zip(*self._threads.map(self._encode, images), strict=True)
        return np.concatenate(pooled), np.concatenate(patches)

    def _encode(self, image: RGBImage) -> list[Floats]:
        return list(self._session.run(None, {"patches": self._patches(image)}))

    def _patches(self, image: RGBImage) -> Floats:
        patches = patches_of(self._to_pixels(image), self._config.get("patch_size", 16))
        return patches.reshape(1, -1, patches.shape[2])

    def _convert(self, graph: Graph) -> Conversion:
        weights = Weights(self._checkpoint, "vision_model.")
        seeds = *_CALIBRATION_SEEDS, _PROBE_SEED
        samples = np.concatenate([self._patches(drawn_image(seed)) for seed in seeds])
        patches = Tokens(graph.input("patches", np.float32, [1, *samples.shape[1:]]), samples)
        positions = weights["embeddings.position_embedding.weight"]
        model = VisionTransformer(graph, weights, self._config)
        features = model.features(patches, Tokens(graph.constant(positions), positions), {})
        pooled = _pooled(graph, model, features, weights.under("head"))
        probe = {"patches": samples[-1:]}, pooled.samples[-1:]
        return Conversion([pooled.name, features.name], probe)


def _pooled(graph: Graph, model: VisionTransformer, features: Tokens, head: Weights) -> Tokens:
    """The head attends with one fixed query, so its key projection folds into a small matrix."""
    to_query, to_key, to_value = np.split(head["attention.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(head["attention.in_proj_bias"], 3)
    heads, width = model.heads, len(query_bias)
    query = (to_query @ head["probe"].ravel() + query_bias).reshape(heads, -1)
    to_score = np.einsum("hd,hdc->ch", query, to_key.reshape(heads, -1, width))
    to_score /= np.float32(query.shape[1] ** 0.5)
    to_value = to_value.reshape(heads, -1, width).transpose(0, 2, 1)

    shares = graph.op("Softmax", graph.op("MatMul", features.name, to_score), axis=1)
    means = graph.op("MatMul", graph.op("Transpose", shares, perm=[0, 2, 1]), features.name)
    values = graph.op("MatMul", graph.op("Reshape", means, [heads, 1, width]), to_value)
    mix = graph.op("Add", graph.op("Reshape", values, [1, width]), value_bias)
    exact = torch.from_numpy(features.samples @ to_score).softmax(1).numpy().mT @ features.samples
    exact = (exact[:, :, None] @ to_value).reshape(-1, width) + value_bias

    pooled = model.linear(Tokens(mix, exact), linear(head, "attention.out_proj"))
    hidden = model.linear(model.norm(pooled, head.under("layernorm")), linear(head, "mlp.fc1"))
    return model.add(pooled, model.linear(model.gelu(hidden), linear(head, "mlp.fc2")))
