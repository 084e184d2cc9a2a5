"""DINOv2's patch features in plain torch, at any size of image."""

from functools import lru_cache
from math import isqrt

import torch
from torch import Tensor
from torch.nn import functional

from mmmem.backends.devices import choose_device, choose_dtype, inference, using
from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.weights import NamedLayers, Weights
from mmmem.errors import ModelError
from mmmem.types import RGBImage


class Dinov2(NamedLayers):
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        config, rules = checkpoint.config("config.json"), checkpoint.image_processing()
        if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn"):
            raise ModelError(
                f"{checkpoint.name} is not DINOv2 small, base or large; track.model takes those"
            )
        self._device = choose_device(device)
        with loading(checkpoint.name), using(self._device):
            dtype = choose_dtype("auto", self._device)
            self._weights = Weights(checkpoint).tensors(self._device, dtype)
        self.patch_side: int = config["patch_size"]
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self._layers = [f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])]
        self._mean, self._std = (torch.tensor(rules[f"image_{n}"]) for n in ("mean", "std"))
        self._positions = lru_cache(maxsize=64)(self._interpolated_positions)

    @inference
    def patches(self, image: RGBImage) -> Tensor:
        weights, side = self._weights, self.patch_side
        pixels = (torch.tensor(image) / 255 - self._mean) / self._std
        kernel = weights["embeddings.patch_embeddings.projection.weight"]
        cut = pixels.to(kernel).unfold(0, side, side).unfold(1, side, side)
        rows, columns = cut.shape[:2]
        bias = weights["embeddings.patch_embeddings.projection.bias"]
        tokens = functional.linear(cut.reshape(rows * columns, -1), kernel.flatten(1), bias)
        tokens = torch.cat([weights["embeddings.cls_token"][0], tokens])
        tokens = tokens + self._positions(rows, columns)
        for layer in self._layers:
            update = self._attention(self._norm(tokens, f"{layer}.norm1"), f"{layer}.attention")
            tokens = tokens.addcmul(update, weights[f"{layer}.layer_scale1.lambda1"])
            hidden = self._linear(self._norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
            update = self._linear(functional.gelu(hidden), f"{layer}.mlp.fc2")
            tokens = tokens.addcmul(update, weights[f"{layer}.layer_scale2.lambda1"])
        return self._norm(tokens[1:], "layernorm").float().cpu().reshape(rows, columns, -1)

    def _interpolated_positions(self, rows: int, columns: int) -> Tensor:
        trained = self._weights["embeddings.position_embeddings"][0]
        grid = trained[1:].T.reshape(1, -1, side := isqrt(len(trained) - 1), side)
        resized = functional.interpolate(grid.float(), (rows, columns), mode="bicubic")
        return torch.cat([trained[:1], resized[0].flatten(1).T.to(trained)])

    def _attention(self, tokens: Tensor, name: str) -> Tensor:
        parts = (self._linear(tokens, f"{name}.attention.{n}") for n in ("query", "key", "value"))
        query, key, value = (e.view(1, len(e), self._heads, -1).transpose(1, 2) for e in parts)
        mix = functional.scaled_dot_product_attention(query, key, value)[0]
        return self._linear(mix.transpose(0, 1).flatten(1), f"{name}.output.dense")
