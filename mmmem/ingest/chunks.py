"""Prepares frames for the writer: validates them, and groups them into chunks of stream time."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmmem.backends.models import Models
from mmmem.config.settings import StreamSettings
from mmmem.errors import InputError
from mmmem.io.images import NO_IMAGE, as_image, is_image, shrink
from mmmem.types import Frame

MAX_CHUNK_FRAMES = 64
"""Splits the chunks of a fast stream, which would otherwise fill the RAM."""


def ends_chunk(chunk: list[Frame], following: Frame, chunk_seconds: float) -> bool:
    if not chunk:
        return False
    crosses = following.time // chunk_seconds != chunk[0].time // chunk_seconds
    return crosses or len(chunk) >= MAX_CHUNK_FRAMES


def read_ahead(frames: Iterable[Frame], chunk_seconds: float) -> Generator[list[Frame], None, None]:
    """Yields chunks, and decodes the next one in a thread meanwhile."""
    chunks = _chunks(frames, chunk_seconds)
    with ThreadPoolExecutor(1, "decode") as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


def _chunks(frames: Iterable[Frame], chunk_seconds: float) -> Iterator[list[Frame]]:
    chunk: list[Frame] = []
    for frame in frames:
        if ends_chunk(chunk, frame, chunk_seconds):
            yield chunk
            chunk = []
        chunk.append(frame)
    yield chunk


def fitted(frame: Frame, settings: StreamSettings, models: Models) -> Frame:
    """Converts a user's frame to RGB bytes within the size limit, and validates its features."""
    if frame.features is not None:
        frame = replace(frame, features=_as_embedding(frame.features, models))
        if frame.picture is None or frame.picture is NO_IMAGE:
            if frame.depth or settings.latent.method:
                raise InputError("depth and latent presets need each frame's image; give it too")
            return replace(frame, picture=NO_IMAGE)
    side = settings.pictures.longest_side
    if is_image(frame.picture) and max(frame.picture.shape) <= side:
        return frame
    return replace(frame, picture=shrink(as_image(frame.picture), side))


def _as_embedding(features: Any, models: Models) -> Tensor:
    """Returns a unit-length copy on the CPU. Gradients do not pass through a store."""
    try:
        vector = torch.as_tensor(features).detach().to("cpu", torch.float32).squeeze()
    except (TypeError, ValueError, RuntimeError):
        vector = torch.empty(0)
    if vector.ndim != 1 or not 0 < vector.norm() < torch.inf:
        raise InputError("give one frame's features as one vector of finite numbers, not all zero")
    if len(vector) != models.width:
        raise InputError(
            f"the features have {len(vector)} numbers and those of {models.encoder.identity} have "
            f"{models.width}; open the memory with encoder=mmmem.Precomputed(NAME, {len(vector)})"
        )
    return torch.nn.functional.normalize(vector, dim=0)
