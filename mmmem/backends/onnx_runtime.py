"""ONNX Runtime, with its telemetry off."""

import os
from pathlib import Path
from typing import Any

# Must be set before the library starts, or it sets up an uploader.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()


def open_session(model: Path, threads: int = 1) -> Any:
    """With one thread for each call, several callers can share the session and the cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin on after a call would take the cores from the next model.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # planning anew for each shape costs more than it saves
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
