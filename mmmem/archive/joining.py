"""Appends a piece, which was written as a shard, to the stream of its file."""

import math
from dataclasses import replace

from mmmem.care.copying import copy_contents, moved_hierarchy
from mmmem.care.merging import agree_on_models
from mmmem.encoders.gate import ChangeGate
from mmmem.memory.folding import fold
from mmmem.settings import Settings
from mmmem.store.budget import check_room, enforce
from mmmem.store.folded import fold_in
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream

PIECES = "pieces"
"""The pass that tells up to where a stream is made of pieces."""


def can_join(store: Store, stream: Stream, start: float) -> bool:
    """Not if it went on without them, or if they could bring back what was forgotten."""
    return (
        store.passes.position(stream.id, PIECES, "") == start
        and not (stream.complete or store.marks.of(stream.id, "forgotten"))
        and (stream.last_time < start or not (stream.frames_seen or stream.end_time))
    )


def join(
    store: Store, stream: Stream, shard: Store, span: tuple[float, float], settings: Settings
) -> None:
    """In one commit. A piece that no longer fits is dropped, and its stretch is ingested later."""
    (piece,), (start, end) = shard.streams.all(), span
    with store.database.transaction():
        stream = store.streams.with_fingerprint(stream.fingerprint or "") or stream
        if not can_join(store, stream, start):
            return
        check_room(store, settings, [stream.name])
        agree_on_models(store, shard)
        hierarchy, joined = store.streams.hierarchy(stream), _longer(store, stream, piece, end)
        store.streams.save(joined)
        store.keyframes.drop_sketch(stream.id, end)
        for origin in "speech", "subtitle", "screen":
            # A thinned stream that is being restored still has some words.
            if not start and any(name == origin for name, *_ in shard.passes.of(piece.id)):
                store.passages.remove(stream.id, origin)
        first_event = hierarchy.event.number + 1
        if piece.frames_seen:
            store.keyframes.hold_last_until(stream.id, piece.first_time)
            store.texts.follow_event((stream.id, first_event - 1))
            hierarchy.abstract.hold_until(piece.first_time)
            earlier, hierarchy = hierarchy, moved_hierarchy(shard, piece, stream)
            tiers = earlier.abstract.slots, hierarchy.abstract.slots
            hierarchy.abstract.slots = fold(tiers, stream.settings.abstract)
            hierarchy.event.number += first_event
        copy_contents(shard, piece, store, joined, first_event)
        gate = {} if joined.complete else ChangeGate(stream.settings.gate).state_dict()
        store.streams.save_state(joined, hierarchy.state_dict() | gate)
        if joined.complete:
            fold_in(store, hierarchy.abstract.slots, settings.abstract)
        for name, how, _ in [*shard.passes.of(piece.id), (PIECES, "", DONE)]:
            if name == "subtitle" or store.passes.position(stream.id, name, how) == start:
                store.passes.advance(stream.id, name, how, end)
        enforce(store)


def _longer(store: Store, stream: Stream, piece: Stream, end: float) -> Stream:
    return replace(
        stream,
        first_time=stream.first_time if stream.frames_seen else piece.first_time,
        last_time=max(stream.last_time, piece.last_time),
        end_time=max(stream.end_time, piece.end_time),
        frames_seen=stream.frames_seen + piece.frames_seen,
        frames_encoded=stream.frames_encoded + piece.frames_encoded,
        complete=end == math.inf,
        last_write=store.streams.next_write(),
    )
