"""The write path in RAM, with no store: frames are checked, chunked, gated, encoded and written."""

import math
from collections import Counter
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
from mmmem.geometry import apart
from mmmem.io.images import NO_IMAGE, as_image, is_image, shrink
from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.spatial.floor import Levels, floor_of, levels_in
from mmmem.memory.spatial.world import World
from mmmem.perception.encoding import encode
from mmmem.perception.gate import ChangeGate
from mmmem.types import Box, Features, Floats, Frame, Pose, RGBImage

MAX_CHUNK_FRAMES = 64
"""Splits the chunks of a fast stream, which would otherwise fill the RAM."""
_NEW_VIEW_METRES, _NEW_VIEW_DEGREES = 0.4, 20


class StreamWriter:
    """The gate and the tiers of one stream."""

    def __init__(self, settings: StreamSettings, stream: int = 0) -> None:
        self.settings, self.stream = settings, stream
        self.gate, self.hierarchy = ChangeGate(settings.gate), Hierarchy(settings, stream)
        self.world: World | None = None
        """If it is set, frames with depth also update its things and its occupancy map."""
        self._last_view: Pose | None = None
        self._levels: Levels = Counter()

    def find_floor(self, frames: Iterable[Frame]) -> None:
        """Sets `map.floor` to where these frames and the earlier ones show the floor."""
        if self.settings.map.floor and not self._levels:  # the user has set it
            return
        # The largest view of each height counts, so that a long look at a desk adds nothing.
        self._levels |= levels_in((f.depth, f.pose) for f in frames if f.depth and f.pose)
        old = self.settings.map
        new = old.model_copy(update={"floor": floor_of(self._levels, old.floor)})
        self.settings = self.settings.model_copy(update={"map": new})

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
            is_new = self._is_a_new_view(features)
            self.world.write(features.frame, self.stream, self.settings.map, encode_crops, is_new)
        return self.hierarchy.write(features)

    def _is_a_new_view(self, features: Features) -> bool:
        """Things are sought more often than frames are encoded, since each needs a few views."""
        if not (pose := features.frame.pose):
            return False
        metres, degrees = apart(self._last_view, pose) if self._last_view else (math.inf, 0)
        is_far = metres >= _NEW_VIEW_METRES or degrees >= _NEW_VIEW_DEGREES
        if is_new := is_far or features.key is not None:
            self._last_view = pose
        return is_new

    def state_dict(self) -> dict[str, Tensor]:
        """Without the gate's state, which is ahead of the tiers while chunks are being encoded."""
        state = self.hierarchy.state_dict()
        if self._last_view:
            state["things.view"] = torch.tensor(self._last_view.numbers(), dtype=torch.float64)
        if self._levels:
            state["map.levels"] = torch.tensor(list(self._levels.items()))
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.hierarchy.load_state_dict(state)
        self.gate.load_state_dict(state)
        if "things.view" in state:
            self._last_view = Pose.of(state["things.view"].tolist())
        if "map.levels" in state:
            self._levels = Counter(dict(state["map.levels"].tolist()))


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
            f"{models.width}; open a new memory with encoder=mmmem.Precomputed(NAME, {len(vector)})"
        )
    return torch.nn.functional.normalize(vector, dim=0)
