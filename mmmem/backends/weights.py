"""A checkpoint's tensors by name, read from the disk when they are asked for."""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from mmmem.backends.hub import Checkpoint
from mmmem.types import Floats


class Weights:
    """The tensors whose names begin with `prefix`. A single one comes as an array in fp32."""

    def __init__(self, checkpoint: Checkpoint, prefix: str = "") -> None:
        self._checkpoint, self._prefix = checkpoint, prefix
        self._paths = {
            name.removeprefix(prefix): path
            for path in checkpoint.folder.glob("*.safetensors")
            for name in safe_open(path, "pt").keys()  # noqa: SIM118
            if name.startswith(prefix)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def __getitem__(self, name: str) -> Floats:
        # The file is mapped anew for each tensor, so that its pages do not add up in this process.
        with safe_open(self._paths[name], "pt") as file:
            return np.array(file.get_tensor(self._prefix + name).float().numpy())

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        with safe_open(self._paths[name], "pt") as file:
            return np.asarray(file.get_tensor(self._prefix + name)[list(numbers)].float().numpy())

    def tensors(self, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
        """All of them. Those that need no conversion stay mapped from the disk."""
        files = {path: safe_open(path, "pt") for path in set(self._paths.values())}
        return {
            name: files[path].get_tensor(self._prefix + name).to(device, dtype)
            for name, path in self._paths.items()
        }

    def under(self, name: str) -> "Weights":
        return Weights(self._checkpoint, f"{self._prefix}{name}.")

    def numbered(self, name: str) -> Iterator["Weights"]:
        """The weights under `name.0`, `name.1` and so on."""
        layers = (self.under(f"{name}.{number}") for number in count())
        return takewhile(lambda layer: layer._paths, layers)


class NamedLayers:
    """The base of a network in plain torch, which applies its layers by their weights' names."""

    _weights: dict[str, Tensor]
    _epsilon: float

    def _linear(self, tokens: Tensor, name: str) -> Tensor:
        return functional.linear(tokens, *self._parameters(name))

    def _norm(self, tokens: Tensor, name: str) -> Tensor:
        weight, bias = self._parameters(name)
        return functional.layer_norm(tokens, weight.shape, weight, bias, self._epsilon)

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
