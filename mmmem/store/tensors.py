"""Tensors as safetensors. State that will not be written to again is kept at half size."""

import safetensors.torch
import torch
from torch import Tensor


def pack(tensors: dict[str, Tensor], final: bool) -> bytes:
    return safetensors.torch.save(
        _recast(tensors, torch.float32, torch.float16) if final else tensors
    )


def unpack(content: bytes) -> dict[str, Tensor]:
    return _recast(safetensors.torch.load(content), torch.float16, torch.float32)


def _recast(tensors: dict[str, Tensor], old: torch.dtype, new: torch.dtype) -> dict[str, Tensor]:
    return {name: each.to(new) if each.dtype == old else each for name, each in tensors.items()}
