"""The write path in RAM, with no store: frames are checked, chunked, gated, encoded and written."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.config.settings import StreamSettings
from mmmem.errors import InputError
from mmmem.io.images import NO_IMAGE, as_image, is_image, shrink
from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.spatial.things import World
from mmmem.perception.encoding import encode
from mmmem.perception.gate import ChangeGate
from mmmem.types import Box, Features, Floats, Frame, RGBImage

MAX_CHUNK_FRAMES = 64
"""Splits the chunks of a fast stream, which would otherwise fill the RAM."""


class StreamWriter:
    """The gate and the tiers of one stream."""

    def __init__(self, settings: StreamSettings, stream: int = 0) -> None:
        self.settings, self.stream = settings, stream
        self.gate, self.hierarchy = ChangeGate(settings.gate), Hierarchy(settings, stream)
        self.world: World | None = None
        """If it is set, frames with depth also update its things and its occupancy map."""

    def changed(self, frames: Iterable[Frame]) -> dict[Frame, list[Box]]:
        """The frames that pass the gate and bring no embedding, each with its foreground."""
        passed = {}
        for frame in frames:
            if frame.features is not None:  # the next image must not be taken for an older one
                self.gate = ChangeGate(self.settings.gate)
            elif self.gate.passes(frame):
                passed[frame] = self.gate.boxes
        return passed

    def write(self, features: Features, encoder: Encoder) -> int:
        """Returns the number of the frame's event."""

        def encode_crops(crops: Sequence[RGBImage]) -> Floats:
            return encoder.encode_pictures(crops)[0]

        if self.world is not None:
            self.world.write(features.frame, self.stream, self.settings.map, encode_crops)
        return self.hierarchy.write(features)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.hierarchy.load_state_dict(state)
        self.gate.load_state_dict(state)


def write_frames(
    frames: Sequence[tuple[StreamWriter, Frame]], encoder: Encoder, batch_size: int
) -> Iterator[tuple[Features, int]]:
    """Writes a frame to each writer, and then yields its features and its event.

    The changed frames of all writers are first encoded as one batch.
    """
    changed = dict(each for writer, frame in frames for each in writer.changed([frame]).items())
    encoded = {each.frame: each for each in encode(list(changed), encoder, batch_size, changed)}
    for writer, frame in frames:
        features = encoded.get(frame) or Features(frame, frame.features)
        yield features, writer.write(features, encoder)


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
