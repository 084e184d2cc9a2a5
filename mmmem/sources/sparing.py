"""Spares the decoder the frames that sampling will not take and no other frame refers to."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from av.video.stream import VideoStream

from mmmem.sources.sampling import spans_a_tick

# No codec stores a frame further than this from those shown beside it.
_REORDERING = 16
# AVI stores no presentation times, and FFmpeg's guesses at them are in the wrong order.
_GUESSED_TIMES = {"avi"}
# These keep to what they were told before their first packet.
_TOLD_ONLY_ONCE = {"libdav1d"}


def sparing(
    packets: Iterator[Any], stream: VideoStream, origin: float, fps: float
) -> Iterator[Any]:
    """The same packets. Before each, the decoder is told whether it may drop it."""
    is_fixed = stream.codec_context.name in _TOLD_ONLY_ONCE
    if is_fixed or stream.container.format.name in _GUESSED_TIMES:
        yield from packets
        return
    unit = float(stream.time_base or 1)
    ahead = deque(islice(packets, _REORDERING))
    nearby = deque((packet.pts for packet in ahead), maxlen=2 * _REORDERING + 1)
    while ahead:
        for packet in islice(packets, 1):
            ahead.append(packet)
            nearby.append(packet.pts)
        packet = ahead.popleft()
        later = [] if None in nearby else [pts for pts in nearby if pts > packet.pts]
        wanted = not later or spans_a_tick(
            packet.pts * unit - origin, min(later) * unit - origin, fps
        )
        stream.codec_context.skip_frame = "DEFAULT" if wanted else "NONREF"
        yield packet
