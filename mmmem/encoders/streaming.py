"""The gate and the model together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from mmmem.backends.protocols import Encoder
from mmmem.encoders.gate import ChangeGate
from mmmem.errors import ModelError
from mmmem.pictures import Box, Picture, crop
from mmmem.values import Crop, Features, Frame


def encode_changed(
    frames: Sequence[Frame], gate: ChangeGate, encoder: Encoder, batch_size: int
) -> list[Features]:
    """Features for each frame, in order. Those that the gate holds back have no key."""
    changed = {frame: gate.boxes for frame in frames if gate.passes(frame)}
    encoded = {each.frame: each for each in encode(list(changed), encoder, batch_size, changed)}
    return [encoded.get(frame) or Features(frame) for frame in frames]


def encode(
    frames: Sequence[Frame],
    encoder: Encoder,
    batch_size: int,
    boxes: Mapping[Frame, Sequence[Box]] | None = None,
) -> list[Features]:
    boxes = boxes or {}
    pictures = (
        picture
        for frame in frames
        for picture in (frame.picture, *(crop(frame.picture, box) for box in boxes.get(frame, ())))
    )
    outputs, features = _in_batches(pictures, encoder, batch_size), []
    for frame in frames:
        key, grid = next(outputs)
        crops = tuple(Crop(box, next(outputs)[0]) for box in boxes.get(frame, ()))
        features.append(Features(frame, key, grid, crops))
    return features


def _in_batches(
    pictures: Iterator[Picture], encoder: Encoder, size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    while batch := list(islice(pictures, size)):
        keys, grids = encoder.encode_pictures(batch)
        if not (isinstance(keys, np.ndarray) and np.allclose(np.square(keys).sum(1), 1, atol=0.02)):
            raise ModelError(f"{encoder.identity} must give a NumPy array of keys of unit length")
        for key, grid in zip(keys.astype(np.float32, copy=False), grids, strict=True):
            # Copies, so that one frame in the FIFO does not keep its whole batch alive.
            yield torch.tensor(key), torch.tensor(grid)
