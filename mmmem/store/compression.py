"""How tensors and images are made smaller for storage: half precision, and levels of JPEG."""

import safetensors.torch
import torch
from torch import Tensor

from mmmem.io.images import from_jpeg, longest_side_of, shrink, to_jpeg

IMAGE_LEVELS = {1: (384, 60), 2: (192, 45)}
"""The longest side in pixels and the JPEG quality of each level. Level 0 is as it was written."""
SMALLEST = max(IMAGE_LEVELS)


def pack(tensors: dict[str, Tensor], final: bool) -> bytes:
    """A `final` state will not be updated again, so it is stored in half precision."""
    stored = _recast(tensors, torch.float32, torch.float16) if final else tensors
    return safetensors.torch.save(stored)


def unpack(content: bytes) -> dict[str, Tensor]:
    return _recast(safetensors.torch.load(content), torch.float16, torch.float32)


def _recast(tensors: dict[str, Tensor], old: torch.dtype, new: torch.dtype) -> dict[str, Tensor]:
    return {name: each.to(new) if each.dtype == old else each for name, each in tensors.items()}


def at_level(jpeg: bytes, level: int) -> bytes:
    side, quality = IMAGE_LEVELS[level]
    return min(jpeg, to_jpeg(shrink(from_jpeg(jpeg), side), quality), key=len)


def no_larger_than(jpeg: bytes, level: int) -> bytes:
    """Goes by an image's size where its level is not stored, so that it is recompressed once."""
    return at_level(jpeg, level) if longest_side_of(jpeg) > IMAGE_LEVELS[level][0] else jpeg
