"""ONNX Runtime, with its telemetry off."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

# Must be set before the library starts, or it sets up an uploader.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()


def open_session(model: Path | bytes) -> Any:
    """Opens a single-threaded session, so that several threads can each encode an image."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def as_model(graph: Any) -> ModelProto:
    operators = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=operators, ir_version=10)


@cache
def largest_weight() -> int:
    """The largest safe int8 weight: 127, or 63 where the kernel overflows (x86 without VNNI)."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["inputs", "weights"], ["sums"])],
        "overflow",
        [helper.make_tensor_value_info("inputs", TensorProto.UINT8, [16, 64])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, [16, 64])],
        [helper.make_tensor("weights", TensorProto.INT8, [64, 64], [127] * 64 * 64)],
    )
    session = open_session(as_model(graph).SerializeToString())
    (sums,) = session.run(None, {"inputs": np.full((16, 64), 255, np.uint8)})
    return 127 if (sums == 64 * 255 * 127).all() else 63
