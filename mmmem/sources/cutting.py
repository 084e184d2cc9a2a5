"""Removes time ranges from a recording without re-encoding it, so that an hour takes seconds.

The result is a Matroska file whose remaining frames keep their times. Video is also missing from
the end of a range to the next key frame, since those frames are predicted from the removed ones.
"""

import heapq
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av

from mmmem.io.paths import private_file
from mmmem.sources.container import CUT_ORIGIN, CUT_TAG, moving_streams, open_media
from mmmem.sources.decoding import SLACK_SECONDS, Damage, steady_packets
from mmmem.sources.media_file import MediaFile
from mmmem.types import TimeRange

# A packet of sound overlaps its neighbours.
_SOUND_MARGIN = 0.1


def cut_from(path: Path) -> tuple[str, list[TimeRange]] | None:
    """The fingerprint of the original and the removed ranges, if `cut_out` wrote this file."""
    with open_media(path) as container:
        tag = container.metadata.get(CUT_TAG)
    if not tag:
        return None
    fingerprint, _, ranges = tag.partition(" ")
    return fingerprint, [(start, end) for start, end in json.loads(ranges)]


def cut_out(file: MediaFile, fingerprint: str, ranges: Sequence[TimeRange]) -> None:
    """Replaces the file atomically. Its subtitles and tags are left out, as they may tell more."""
    unfinished = private_file(file.path.with_name(".cut"))
    try:
        with ExitStack() as opened:
            out = opened.enter_context(av.open(f"file:{unfinished}", "w", "matroska"))
            out.metadata[CUT_TAG] = f"{fingerprint} {json.dumps(list(ranges))}"
            whole, origin = opened.enter_context(open_media(file.path)), file.origin()
            tracks = []
            for stream in *moving_streams(whole), *whole.streams.audio:
                if origin is None:
                    origin = float((stream.start_time or 0) * (stream.time_base or 0))
                own = opened.enter_context(open_media(file.path))
                packets = steady_packets(own, own.streams[stream.index], 0.02, Damage())
                copy = out.add_stream_from_template(stream, opaque=True)
                tracks.append(_outside(packets, origin, ranges, copy))
            for packet in heapq.merge(*tracks, key=lambda each: each.pts * each.time_base):
                out.mux(packet)
        unfinished.replace(file.path)
    finally:
        unfinished.unlink(missing_ok=True)


def _outside(
    packets: Iterator[Any], origin: float, ranges: Sequence[TimeRange], copy: Any
) -> Iterator[Any]:
    """Yields the packets that are kept, as packets of the track `copy`."""
    margin = _SOUND_MARGIN if copy.type == "audio" else SLACK_SECONDS
    is_decodable = True
    for packet in packets:
        if packet.pts is None:
            raise ValueError("its frames have no times")
        time = packet.pts * packet.time_base - origin
        is_inside = any(start - margin <= time <= end + margin for start, end in ranges)
        if is_decodable := not is_inside and (is_decodable or packet.is_keyframe):
            shift = round((CUT_ORIGIN - origin) / packet.time_base)
            packet.pts += shift
            packet.dts = None if packet.dts is None else packet.dts + shift
            packet.stream = copy
            yield packet
