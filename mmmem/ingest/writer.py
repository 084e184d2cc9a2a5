"""The write path in RAM, without a store: the change gate, then the encoder, then the tiers."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from mmmem.backends.protocols import Encoder
from mmmem.config.settings import StreamSettings
from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.spatial.world import World
from mmmem.perception.encoding import encode
from mmmem.perception.gate import ChangeGate
from mmmem.types import Features, Floats, Frame, RGBImage


class StreamWriter:
    """The gate and the tiers of one stream."""

    def __init__(self, settings: StreamSettings, stream: int = 0) -> None:
        self.settings, self.stream = settings, stream
        self.gate, self.hierarchy = ChangeGate(settings.gate), Hierarchy(settings, stream)
        self.world: World | None = None
        """If it is set, frames with depth also update its things and its occupancy map."""

    def state_dict(self) -> dict[str, Tensor]:
        return self.hierarchy.state_dict() | self.gate.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.hierarchy.load_state_dict(state)
        self.gate.load_state_dict(state)


def write_frames(
    frames: Sequence[tuple[StreamWriter, Frame]], encoder: Encoder, batch_size: int
) -> Iterator[tuple[Features, int]]:
    """Writes each frame to its writer, and then yields its features and its event.

    The changed frames of all writers are first encoded as one batch. An unchanged frame gets no
    embedding, and a frame that brings its own skips the gate and the encoder.
    """
    changed = {}
    for writer, frame in frames:
        if frame.features is not None:  # the next image must not be taken to repeat an older one
            writer.gate = ChangeGate(writer.settings.gate)
        elif writer.gate.passes(frame):
            changed[frame] = writer.gate.boxes
    encoded = {each.frame: each for each in encode(list(changed), encoder, batch_size, changed)}

    def encode_crops(crops: Sequence[RGBImage]) -> Floats:
        return encoder.encode_pictures(crops)[0]

    for writer, frame in frames:
        features = encoded.get(frame) or Features(frame, frame.features)
        if writer.world is not None:
            writer.world.write(frame, writer.stream, writer.settings.map, encode_crops)
        yield features, writer.hierarchy.write(features)
