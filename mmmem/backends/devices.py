"""Chooses the device on which a model runs and its floating-point type, and guards its use."""

import functools
import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

import torch

from mmmem.errors import ModelError

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])

# MPS aborts the process when two threads encode commands at once.
_MPS_LOCK = threading.RLock()


def choose_device(name: str) -> torch.device:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if name == "auto":
        return torch.device(next(each for each in reversed(present) if _has_kernels(each)))
    if name in present and not _has_kernels(name):
        raise ModelError(f"this PyTorch has no kernels for {name}; install an older CUDA build")
    if name not in present:
        choices = ", ".join(present)
        raise ModelError(f"there is no device {name!r} here; choose from auto, {choices}")
    return torch.device(name)


@functools.cache
def _has_kernels(name: str) -> bool:
    if not name.startswith("cuda"):
        return True
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own warning runs to ten lines
        major, minor = torch.cuda.get_device_capability(name)
    built = [int(e) for each in torch.cuda.get_arch_list() for e in re.findall(r"sm_(\d+)", each)]
    if is_too_old := 10 * major + minor < min(built, default=0):
        log.warning("%s is older than this build of PyTorch supports, so it is not used", name)
    return not is_too_old


def choose_dtype(precision: str, device: torch.device, model_type: str = "") -> torch.dtype:
    """`auto` takes half precision only where the hardware computes in it; emulation is slower."""
    if precision == "fp32":
        return torch.float32
    overflows_fp16 = "gemma" in model_type
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native or overflows_fp16 else torch.float16
    if device.type == "mps":
        return torch.bfloat16 if overflows_fp16 else torch.float16
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native or precision == "half" else torch.float32


def wants_int8(precision: str, device: torch.device) -> bool:
    return precision == "int8" or (precision, device.type) == ("auto", "cpu")


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Surrounds all work on a device, loading included."""
    try:
        with _MPS_LOCK if device.type == "mps" else nullcontext():
            yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise ModelError(
            f"{device} has run out of memory; choose a smaller model, lower encoder.batch_size, "
            "or give --device cpu"
        ) from None


def inference(method: Method) -> Method:
    """Runs a method without gradients, on the `_device` of its object."""

    @functools.wraps(method)
    def run(self: Any, *arguments: Any, **options: Any) -> Any:
        with using(self._device), torch.inference_mode():
            return method(self, *arguments, **options)

    return cast(Method, run)
