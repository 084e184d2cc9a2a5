"""Of a stream that two memories have, keeps the richer pictures and the richer words.

The two are judged apart, since one copy may be thinned and the other may never have been heard.
What was forgotten here stays out, and nothing here is lost to what was forgotten there.
"""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from mmmem.care.copying import copy_pictures, copy_rows_of, copy_text, moved_hierarchy
from mmmem.editing.forgetting import forget_span
from mmmem.editing.spans import Stretch
from mmmem.store.marks import Span
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Origin

# Subtitles take the place of speech, and are worth more than a transcript of the same length.
_RIVALS: list[dict[Origin, int]] = [{"subtitle": 2, "speech": 1}, {"screen": 1}]
_SAME_KEY = 0.98
_OUTSIDE = """stream = ?1 AND time <= ?2 AND NOT EXISTS
    (SELECT 1 FROM json_each(?3) WHERE time <= value ->> 1 AND end_time > value ->> 0)"""
_PICTURES = f"""SELECT count(*), total(length(jpeg)),
        (SELECT count(*) FROM texts WHERE origin = 'caption' AND {_OUTSIDE})
    FROM keyframes JOIN pictures ON keyframe = id WHERE {_OUTSIDE}"""
_WORDS = f"""SELECT total(length(text)), count(key), total(length(jpeg))
    FROM texts LEFT JOIN text_keys USING (id) WHERE {_OUTSIDE} AND origin = ?4"""


def take_what_is_richer(
    other: Store, theirs: Stream, store: Store, ours: Stream, held: ExitStack
) -> bool:
    """Tells whether anything was. The caller has begun a transaction; `held` keeps its locks."""
    if not (ours.fingerprint or keyframes_agree(store, ours, other, theirs)):
        return False  # they may be two cameras
    forgotten = store.marks.of(ours.id, "forgotten")

    def measures(sql: str, until: float, *more: str) -> list[tuple[float, ...]]:
        pairs = (other, theirs), (store, ours)
        outside = until, json.dumps(forgotten), *more
        return [each.database.run(sql, stream.id, *outside)[0] for each, stream in pairs]

    is_changed = False
    its, own = measures(_PICTURES, ours.last_time)
    is_longer = theirs.end_time > ours.end_time
    is_richer = its > own or (is_longer and its[0] >= own[0])
    its_gaps = other.marks.of(theirs.id, "forgotten")
    if is_richer and theirs.end_time >= ours.end_time and _lie_within(its_gaps, forgotten):
        if not ours.fingerprint:
            held.enter_context(store.locks.for_stream(ours.name))
        ours, is_changed = _take_pictures(other, theirs, store, ours), True
    for weights in _RIVALS:
        parts = (weight * np.array(measures(_WORDS, math.inf, e)) for e, weight in weights.items())
        its_words, own_words = np.sum(list(parts), axis=0).tolist()
        if its_words > own_words and _lie_within(its_gaps, forgotten):
            for origin in weights:
                _take_words(other, theirs, store, ours, origin)
            is_changed = True
    if is_changed:
        keep_out(store, ours, forgotten)
        store.meta.count_rewrite()
    return is_changed


def keyframes_agree(store: Store, ours: Stream, other: Store, theirs: Stream) -> bool | None:
    """Whether two streams show the same where both have a keyframe. None if that is nowhere."""
    own, its = store.streams.key_table(ours), other.streams.key_table(theirs)
    _, rows, its_rows = np.intersect1d(own.time, its.time, return_indices=True)
    if not rows.size:
        return None
    return bool((own.keys(rows) * its.keys(its_rows)).sum(axis=1).min() > _SAME_KEY)


def keep_out(store: Store, stream: Stream, spans: Sequence[Span]) -> None:
    """Forgets the spans in rows that were just copied, before they are committed."""
    if spans:
        store.database.run("PRAGMA secure_delete = ON")
        for span in spans:
            forget_span(store, Stretch(stream, *span))
        store.texts.rebuild_index()


def _lie_within(spans: Sequence[Span], others: Sequence[Span]) -> bool:
    return all(any(a <= start and end <= b + 1e-6 for a, b in others) for start, end in spans)


def _take_pictures(other: Store, theirs: Stream, store: Store, ours: Stream) -> Stream:
    taken = replace(
        theirs,
        id=ours.id,
        name=ours.name,
        path=ours.path or theirs.path,
        started_at=ours.started_at or theirs.started_at,
        world=ours.world or theirs.world,
        camera=ours.camera or theirs.camera,
        last_write=store.streams.next_write(),
    )
    if ours.fingerprint and ours.fingerprint != theirs.fingerprint:
        store.passes.note_earlier(ours.id, ours.fingerprint)
    store.streams.remove_pictures(ours)
    store.passes.reset(ours.id, "objects")
    store.streams.save(taken)
    copy_pictures(other, theirs, store, taken)
    for table in "things", "map_tiles":
        changes = {"stream": taken.id, "world": taken.world, "last_write": taken.last_write}
        copy_rows_of(theirs, other.database, store.database, table, **changes)
    hierarchy = moved_hierarchy(other, theirs, taken)
    store.streams.save_state(taken, other.streams.state(theirs) | hierarchy.state_dict())
    store.evictions.note_whole(taken)
    if other.evictions.is_thinned(theirs):
        store.evictions.note_thinned([taken.id], restorable=True)
    store.meta.discard_folded_slots()
    return taken


def _take_words(other: Store, theirs: Stream, store: Store, ours: Stream, origin: Origin) -> None:
    store.passages.remove(ours.id, origin)
    store.passes.reset(ours.id, origin)
    sql = "SELECT id FROM texts WHERE stream = ? AND origin = ? ORDER BY id"
    for (old,) in other.database.run(sql, theirs.id, origin):
        copy_text(other.database, store.database, old, ours, None)
    for name, how, position in other.passes.of(theirs.id):
        if name.split()[0] == origin:
            store.passes.advance(ours.id, name, how, position)
