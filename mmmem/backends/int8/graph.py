"""Builds an ONNX graph with int8 matrix products."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from mmmem.types import Floats

# GELU never goes below -0.17, so a sixteenth of the byte's range is enough for its negative side.
_GELU_FLOOR, _GELU_ZERO = 0.17, 16
_PAGE_BYTES = 4096


class Graph:
    """Weights go to `weights` as they are added, so only one layer is in RAM at a time."""

    def __init__(self, weights: BinaryIO, largest_weight: int) -> None:
        self._weights, self._largest_weight = weights, largest_weight
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node. An input is the name of an earlier output, or a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [f"{kind}{len(self._nodes)}.{number}" for number in range(outputs)]
        domain, _, kind = kind.rpartition(".")
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        return results

    def constant(self, value: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}")
        if len(content := tensor.raw_data) >= _PAGE_BYTES:
            offset = self._weights.seek(-self._weights.tell() % _PAGE_BYTES, 1)
            self._weights.write(content)
            place = {"location": Path(self._weights.name).name, "offset": offset}
            entries = place | {"length": len(content)}
            tensor = TensorProto(
                name=tensor.name,
                dims=tensor.dims,
                data_type=tensor.data_type,
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": str(each)} for key, each in entries.items()],
            )
        self._constants.append(tensor)
        return str(tensor.name)

    def linear(self, tokens: str, weight: Floats, bias: Floats) -> str:
        return self.op("Add", self.op("MatMul", tokens, weight), bias)

    def int8_product(self, tokens: str, weight: Floats, after_gelu: bool = False) -> str:
        """Computes `tokens @ weight` for tokens [1, count, width] in int8.

        Each token has its own scale, so that its result never depends on the others of a batch.
        """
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

    def model(self, outputs: Sequence[str]) -> ModelProto:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):  # ONNX Runtime would run the others too
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for each in self._constants if each.name in needed]
        graph = helper.make_graph(nodes[::-1], "int8", self._inputs, results, constants)
        operators = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=10)
