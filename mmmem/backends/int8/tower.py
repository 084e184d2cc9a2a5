"""Runs the int8 tower, after building it once for this model and processor."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmmem.backends.hub import Checkpoint, pretrained
from mmmem.backends.int8.convert import INPUT, convert, drawn_image, measure_channels
from mmmem.backends.onnx_runtime import largest_weight, open_session
from mmmem.errors import ModelError, first_line
from mmmem.io.paths import cache_folder, cache_part, file_lock, private_file
from mmmem.io.terminal import busy
from mmmem.types import Floats, RGBImage, unit_length

log = logging.getLogger(__name__)

RECIPE = 1
"""A version number in the cached file's name. Raise it whenever the conversion changes."""
MIN_AGREEMENT = 0.98
_CALIBRATION_SEEDS, _CHECK_SEEDS = range(16), range(100, 104)

ToPixels = Callable[[Sequence[RGBImage]], Floats]


class Int8Tower:
    def __init__(self, checkpoint: Checkpoint, to_pixels: ToPixels) -> None:
        name = f"{checkpoint.revision}-{largest_weight()}-{RECIPE}.onnx"
        path = cache_folder() / "int8" / name
        if not path.exists():
            with busy("Quantising"), file_lock(cache_part("int8") / f"{path.stem}.lock"):
                if not path.exists():
                    _build(checkpoint, to_pixels, path)
        try:
            self._session = open_session(path)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"cannot load {path} ({first_line(error)}); delete it") from error
        # One core for each image is faster than splitting every matrix product over the cores.
        self._threads = ThreadPoolExecutor(torch.get_num_threads(), "int8")

    def __call__(self, pixels: Floats) -> tuple[Floats, Floats]:
        outputs = self._threads.map(lambda each: self._session.run(None, {INPUT: each}), pixels)
        pooled, patches = zip(*outputs, strict=True)
        return np.concatenate(pooled), np.concatenate(patches)


def _build(checkpoint: Checkpoint, to_pixels: ToPixels, path: Path) -> None:
    log.info("Quantising %s for this processor (done once)", checkpoint.name)
    from transformers import SiglipVisionModel

    model = pretrained(SiglipVisionModel, checkpoint, torch.float32)
    calibration = to_pixels([drawn_image(seed) for seed in _CALIBRATION_SEEDS])
    channels = measure_channels(model, _channels_first(calibration))
    content = convert(model, channels, largest_weight()).SerializeToString()
    agreement = _agreement(model, content, to_pixels([drawn_image(n) for n in _CHECK_SEEDS]))
    if not agreement >= MIN_AGREEMENT:
        raise ModelError(
            f"{checkpoint.name} in int8 agrees with fp32 to a cosine of only {agreement:.3f}; "
            "set encoder.precision=fp32"
        )
    unfinished = path.with_suffix(".part")
    private_file(unfinished).write_bytes(content)
    unfinished.replace(path)


@torch.inference_mode()
def _agreement(model: Any, content: bytes, pixels: Floats) -> float:
    session = open_session(content)
    quantised = np.concatenate([session.run(None, {INPUT: each})[0] for each in pixels])
    exact = model(_channels_first(pixels)).pooler_output.numpy()
    return float((unit_length(quantised) * unit_length(exact)).sum(axis=1).mean())


def _channels_first(pixels: Floats) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)
