"""Writes ONNX graphs over tokens of shape [1, tokens, channels]."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from mmmem.backends.onnx_runtime import as_model
from mmmem.backends.protocols import Floats

# GELU never goes below -0.17, so a sixteenth of the byte's range is enough for its negative side.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16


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
        """`tokens @ weight` in bytes, with one scale for each token and each output channel."""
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
        takes = [helper.make_tensor_value_info(source, TensorProto.FLOAT, shape)]
        gives = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return as_model(helper.make_graph(self._nodes, "tower", takes, gives, self._constants))

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
