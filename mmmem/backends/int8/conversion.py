"""Converts each part of a model once for this kind of processor, and keeps it in the cache.

Only a conversion imports the `onnx` package, which takes over a second.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.onnx_runtime import open_session
from mmmem.errors import ModelError, first_line
from mmmem.io.paths import cache_folder, cache_part, file_lock, private_file
from mmmem.io.terminal import busy
from mmmem.types import Floats, unit_length

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

log = logging.getLogger(__name__)

RECIPE = 2
"""A version number in the cached files' names. Raise it whenever a conversion changes."""
MIN_AGREEMENT = 0.98


class Conversion(NamedTuple):
    outputs: Sequence[str]
    probe: tuple[Mapping[str, Any], Floats] | None = None
    """Inputs that took no part in calibration, and the first output for them in fp32."""


Convert = Callable[["Graph"], Conversion]


def converted(checkpoint: Checkpoint, part: str, convert: Convert, threads: int = 1) -> Any:
    """A session of one part of the model. A conversion that disagrees with fp32 is refused."""

    def announced(graph: "Graph") -> Conversion:
        log.info("Quantising the %s of %s (done once)", part, checkpoint.name)
        with busy("Quantising"), loading(checkpoint.name):
            return convert(graph)

    return _session(path_of(checkpoint, part), announced, largest_weight(), threads)


def path_of(checkpoint: Checkpoint, part: str) -> Path:
    name = f"{checkpoint.revision}-{part.replace(' ', '-')}-{largest_weight()}-{RECIPE}"
    return cache_folder() / "int8" / f"{name}.onnx"


@cache
def largest_weight() -> int:
    """The largest safe int8 weight: 127, or 63 where the kernel overflows (x86 without VNNI)."""

    def convert(graph: "Graph") -> Conversion:
        ones = graph.input("ones", np.float32, [1, 16, 64])
        return Conversion([graph.int8_product(ones, np.ones((64, 64), np.float32))])

    session = _session(cache_folder() / "int8/overflow.onnx", convert, 127, 1)
    (sums,) = session.run(None, {"ones": np.ones((1, 16, 64), np.float32)})
    return 127 if np.allclose(sums, 64) else 63


def _session(path: Path, convert: Convert, largest_weight: int, threads: int) -> Any:
    if not path.exists():
        with file_lock(cache_part("int8") / f"{path.stem}.lock"):
            if not path.exists():
                _build(convert, largest_weight, path)
    try:
        return open_session(path, threads)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"cannot load {path} ({first_line(error)}); delete it") from error


def _build(convert: Convert, largest_weight: int, path: Path) -> None:
    from mmmem.backends.int8.graph import Graph

    weights, unfinished = path.with_suffix(".weights"), path.with_suffix(".part")
    weights.unlink(missing_ok=True)  # another process may still have it mapped
    try:
        with private_file(weights).open("wb") as file:
            outputs, probe = convert(graph := Graph(file, largest_weight))
            file.flush()
            os.fsync(file.fileno())  # after a loss of power, zeros would load without an error
        private_file(unfinished).write_bytes(graph.model(outputs).SerializeToString())
        if probe and not (agreement := _agreement(unfinished, *probe)) >= MIN_AGREEMENT:
            raise ModelError(
                f"the model in int8 agrees with fp32 to a cosine of only {agreement:.3f}; "
                "set encoder.precision=fp32 or video_llm.precision=fp32"
            )
    except BaseException:
        weights.unlink(missing_ok=True)
        unfinished.unlink(missing_ok=True)
        raise
    unfinished.replace(path)


def _agreement(path: Path, inputs: Mapping[str, Any], exact: Floats) -> float:
    quantised = open_session(path).run(None, inputs)[0].reshape(exact.shape)
    return float(np.median((unit_length(quantised) * unit_length(exact)).sum(axis=-1)))
