"""Encodes frames, and crops of them, in batches."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mmmem.errors import ModelError
from mmmem.io.images import crop
from mmmem.types import Box, Crop, Features, Frame, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.protocols import Encoder


def encode(
    frames: Sequence[Frame],
    encoder: "Encoder",
    batch_size: int,
    boxes: Mapping[Frame, Sequence[Box]] | None = None,
) -> list[Features]:
    boxes = boxes or {}
    images = (
        image
        for frame in frames
        for image in (frame.picture, *(crop(frame.picture, box) for box in boxes.get(frame, ())))
    )
    outputs, features = _in_batches(images, encoder, batch_size), []
    for frame in frames:
        embedding, grid = next(outputs)
        crops = tuple(Crop(box, next(outputs)[0]) for box in boxes.get(frame, ()))
        features.append(Features(frame, embedding, grid, crops))
    return features


def _in_batches(
    images: Iterator[RGBImage], encoder: "Encoder", size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    while batch := list(islice(images, size)):
        embeddings, grids = encoder.encode_pictures(batch)
        is_array = isinstance(embeddings, np.ndarray)
        if not (is_array and np.allclose(np.square(embeddings).sum(1), 1, atol=0.02)):
            raise ModelError(
                f"{encoder.identity} must give a NumPy array of embeddings of unit length"
            )
        for embedding, grid in zip(embeddings.astype(np.float32, copy=False), grids, strict=True):
            # Copies, so that one frame in the FIFO does not keep its whole batch alive.
            yield torch.tensor(embedding), torch.tensor(grid)
