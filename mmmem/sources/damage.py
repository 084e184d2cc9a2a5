"""Where a file has lost frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from av.container import InputContainer
from av.video.stream import VideoStream

_GAP_SECONDS, _UNREAD_BYTES, _CONTAINER_OVERHEAD = 1, 2048, 1.2


@dataclass
class Damage:
    now: float = 0.0
    """How far the decoder has come."""
    first_seconds: float | None = None
    last_seconds: float = 0.0

    def note(self) -> None:
        self.first_seconds = self.now if self.first_seconds is None else self.first_seconds
        self.last_seconds = self.now


def watch_for_holes(
    container: InputContainer, stream: VideoStream, damage: Damage
) -> Iterator[Any]:
    """The stream's packets, but for empty ones, which would tell the decoder that it has ended.

    Most demuxers skip damage in silence. A pause leaves a gap in time too, but no unread bytes.
    """
    # MP4 is read by its index and not in the order of the file, so its damage reaches the decoder.
    in_file_order = "mp4" not in container.format.name
    last, read = None, 0
    for packet in container.demux() if in_file_order else container.demux(stream):
        if packet.stream.index == stream.index and packet.size:
            stamp = packet.dts if packet.pts is None else packet.pts
            if in_file_order and stamp is not None and packet.pos is not None:
                gap = (stamp - last[0]) * packet.time_base if last else 0
                unread = packet.pos - last[1] - read * _CONTAINER_OVERHEAD if last else 0
                if gap > _GAP_SECONDS and unread > _UNREAD_BYTES:
                    damage.note()
                last, read = (stamp, packet.pos), 0
            yield packet
        read += packet.size
