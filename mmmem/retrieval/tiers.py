"""Reads the FIFO and the slots, as frames and as tokens."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.config.settings import AbstractSettings, Settings
from mmmem.io.images import from_jpeg
from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.policies import NamedPolicy, consolidate_streams
from mmmem.memory.slots import NO_POSE, Slot
from mmmem.memory.spatial.things import thing_rows
from mmmem.memory.tokens import Tokens, as_tokens
from mmmem.perception.encoding import encode
from mmmem.retrieval.view import View
from mmmem.store.embeddings import PREVIEW
from mmmem.store.streams import Stream
from mmmem.types import Box, Features, Frame, Moment, Pose

_PRESENT_SECONDS = 3600


def present_stream(view: View) -> Stream | None:
    """The newest stream that has a keyframe inside the view."""
    ids = np.unique(view.table.stream[view.inside]).tolist()
    return newest_of([view.streams[each] for each in ids])


def newest_of(streams: Sequence[Stream]) -> Stream | None:
    """The stream that ends last if all have dates, and otherwise the one written last."""
    ends = {s.id: s.started_at.timestamp() + s.end_time for s in streams if s.started_at}
    order = ends if len(ends) == len(streams) else {s.id: s.last_write for s in streams}
    return max(streams, key=lambda stream: order[stream.id], default=None)


def at_its_end(view: View) -> View:
    """Narrows a large view to its last hour, since a fixed camera's FIFO may reach far back."""
    if view.is_large:
        last = newest_of([stream for stream in view.streams.values() if stream.frames_seen])
        return view.narrowed([(last.id, last.end_time - _PRESENT_SECONDS, np.inf)] if last else [])
    return view


def fifo_rows(view: View, stream: Stream) -> list[int]:
    """The FIFO as it stood at the end of the view. Its entries are the newest keyframes."""
    return list(view.rows_of(stream.id)[-stream.settings.spatial.frames :].tolist())


def fifo_moment(view: View, row: int, box: Box | None = None) -> Moment:
    """The newest entry shows the last frame seen, even if the gate skipped it as unchanged."""
    moment = view.moment(row, 0.0, tier="spatial", box=box)
    stream = view.stream_of(row)
    is_newest = row == np.searchsorted(view.table.stream, stream.id, side="right") - 1
    is_newest &= view.table.event[row] < PREVIEW
    after, before = view.windows[stream.id]
    if not (is_newest and after <= stream.last_time <= min(before, view.table.end[row])):
        return moment
    time, jpeg = round(stream.last_time, 3), view.store.states.newest_jpeg(stream) or moment.jpeg
    numbers = view.store.states.hierarchy(stream).recent[-1].pose if stream.world else ()
    pose = Pose.of(numbers, stream.world or "") if any(numbers) else None
    return replace(moment, time=time, at=stream.date_of(time), jpeg=jpeg, pose=pose)


def fifo_features(
    view: View, stream: Stream, in_ram: Hierarchy | None, encoder: Encoder, batch_size: int
) -> list[Features]:
    """Patch grids are not stored, so frames that are no longer in RAM are encoded again."""
    if in_ram and in_ram.frames and len(in_ram.frames) == len(in_ram.recent):
        return list(in_ram.frames)
    moments = {row: fifo_moment(view, row) for row in fifo_rows(view, stream)}
    frames = {row: Frame(m.time, from_jpeg(m.jpeg)) for row, m in moments.items() if m.jpeg}
    features = encode(list(frames.values()), encoder, batch_size)
    encoded = dict(zip(frames, features, strict=True))
    return [encoded[row] if row in encoded else view.table.features(row, None) for row in moments]


def abstract_slots(view: View, settings: AbstractSettings) -> list[Slot]:
    store = view.store
    consolidated = [] if view.filtered else store.states.consolidated()
    apart = [stream for stream in view.streams.values() if view.filtered or not stream.complete]
    tiers = (store.states.slots(stream) for stream in apart)
    return consolidate_streams([consolidated, *(within(view, slots) for slots in tiers)], settings)


def within(view: View, slots: list[Slot]) -> list[Slot]:
    """The slots that overlap the time filters, each weighted only by its seconds inside them."""
    kept = []
    for slot in slots:
        windows = [(span, *view.windows[span.stream]) for span in slot.spans]
        inside = [min(span.end, before) - max(span.start, after) for span, after, before in windows]
        # Touching an edge is not enough, unless an instant is all that there is to touch.
        instants = (s.start == s.end or before <= max(after, 0) for s, after, before in windows)
        if max(inside) > 0 or (max(inside) == 0 and any(instants)):
            kept.append(replace(slot, weight=min(slot.weight, sum(max(0, s) for s in inside))))
    return kept


def coverage_rows(view: View, settings: AbstractSettings, count: int) -> list[int]:
    """Up to `count` keyframes that cover the whole view: the most typical one of each slot."""
    slots = NamedPolicy(settings.policy)(abstract_slots(view, settings), count)
    return sorted({row for slot in slots if (row := typical_row(view, slot)) is not None})


def typical_row(view: View, slot: Slot, like: Tensor | None = None) -> int | None:
    """The keyframe in the slot's time ranges that is most similar to the slot, or to `like`."""
    table, covered = view.table, np.zeros_like(view.inside)
    for span in slot.spans:
        during = (table.start <= span.end) & (table.end >= span.start)
        at_an_edge = (table.start == span.end) | (table.end == span.start)
        only_touches = at_an_edge & (table.end > table.start)
        covered |= (table.stream == span.stream) & during & ~only_touches
    if not (candidates := np.flatnonzero(covered & view.inside)).size:
        return None
    embedding = slot.search_key if like is None else like
    return int(candidates[np.argmax(table.embeddings(candidates) @ embedding.numpy())])


def tokens_of(view: View, models: Models, settings: Settings) -> Tokens:
    if (stream := present_stream(view := at_its_end(view))) is None:
        return as_tokens([], [], settings, models.width)
    hierarchy, world = view.store.states.hierarchy(stream), stream.world
    own = {each.id for each in view.streams.values() if each.world == world}
    slots = [  # a pose that may belong to another world is dropped
        slot if all(span.stream in own for span in slot.spans) else replace(slot, pose=NO_POSE)
        for slot in abstract_slots(view, settings.abstract)
    ]
    things = thing_rows(view.store.worlds.things(world) if world and settings.things.tokens else ())
    width, places = view.table.pooled.shape[1], hierarchy.places.features()
    return as_tokens(hierarchy.recent, slots, settings, width, places, things)
