"""Reads the FIFO of the stream that is the present."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmmem.backends.protocols import Encoder
from mmmem.encoders.streaming import encode
from mmmem.memory.hierarchy import Hierarchy
from mmmem.pictures import from_jpeg
from mmmem.recall.scope import Scope
from mmmem.store.key_table import SKETCHED
from mmmem.store.streams import Stream
from mmmem.values import Features, Frame, Moment, Pose


def present_stream(scope: Scope) -> Stream | None:
    """Of those with anything in scope."""
    ids = np.unique(scope.table.stream[scope.inside]).tolist()
    return newest_of([scope.streams[each] for each in ids])


def newest_of(streams: Sequence[Stream]) -> Stream | None:
    """The last to end if all have dates, and else the last written."""
    ends = {s.id: s.started_at.timestamp() + s.end_time for s in streams if s.started_at}
    order = ends if len(ends) == len(streams) else {s.id: s.last_write for s in streams}
    return max(streams, key=lambda stream: order[stream.id], default=None)


def fifo_rows(scope: Scope, stream: Stream) -> list[int]:
    """The FIFO as it stood at the end of the scope. Its entries are the newest keyframes."""
    rows = np.flatnonzero(scope.inside & (scope.table.stream == stream.id))
    return list(rows[-stream.settings.spatial.frames :].tolist())


def fifo_moment(scope: Scope, row: int) -> Moment:
    """The newest entry shows the last frame seen, which the gate may have held back."""
    moment = scope.moment(row, 0.0, tier="spatial")
    stream = scope.streams[scope.event_of(row)[0]]
    is_newest = row == np.searchsorted(scope.table.stream, stream.id, side="right") - 1
    is_newest &= scope.table.event[row] < SKETCHED
    after, before = scope.windows[stream.id]
    if not (is_newest and after <= stream.last_time <= min(before, scope.table.end[row])):
        return moment
    time, jpeg = round(stream.last_time, 3), scope.store.streams.newest_jpeg(stream) or moment.jpeg
    numbers = scope.store.streams.hierarchy(stream).spatial.entries[-1].pose if stream.world else ()
    pose = Pose.of(numbers, stream.world or "") if any(numbers) else None
    return replace(moment, time=time, at=stream.date_of(time), jpeg=jpeg, pose=pose)


def fifo_features(
    scope: Scope, stream: Stream, in_ram: Hierarchy | None, encoder: Encoder
) -> list[Features]:
    """Patch grids are not stored, so those that are not in RAM are made again from pictures."""
    entries = list(in_ram.spatial.entries) if in_ram else []
    if entries and all(entry.picture is not None and entry.grid is not None for entry in entries):
        return [
            Features(Frame(entry.time, entry.picture), entry.key, entry.grid)
            for entry in entries
            if entry.picture is not None
        ]
    moments = [fifo_moment(scope, row) for row in fifo_rows(scope, stream)]
    frames = [Frame(moment.time, from_jpeg(moment.jpeg)) for moment in moments]
    return encode(frames, encoder, len(frames))
