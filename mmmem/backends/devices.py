"""Chooses the device on which a model runs, and its floating-point type."""

import torch

from mmmem.errors import ModelError


def choose_device(name: str) -> torch.device:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if name == "auto":
        return torch.device(present[-1])
    if name not in present:
        choices = ", ".join(present)
        raise ModelError(f"there is no device {name!r} here; choose from auto, {choices}")
    return torch.device(name)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` takes half precision only where the hardware computes in it; emulation is slower."""
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "mps":
        return torch.float16
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native or precision == "half" else torch.float32


def wants_int8(precision: str, device: torch.device) -> bool:
    return precision == "int8" or (precision, device.type) == ("auto", "cpu")
