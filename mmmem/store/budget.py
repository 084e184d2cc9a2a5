"""Holds a memory to its limits, inside the transaction that would pass them.

Streams get equal shares, and what one does not use goes to the others. So only the largest streams
give anything up, and none is pushed below its share by another.
"""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from mmmem.errors import StoreError
from mmmem.settings import Settings, StorageSettings
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.trimming import drop_keyframes, stream_bytes, trim
from mmmem.store.value_cache import VALUES_FOLDER
from mmmem.values import Moment

# Trimming a little further than it must leaves room for the next chunks.
_TRIMMED_TO = 0.96
_NEARLY_FULL, _SLOW_TO_TRIM = 0.985, 5_000_000
_SMALLEST_SHARE = 30_000


def set_limits(store: Store, limits: StorageSettings) -> None:
    with store.database.transaction():
        store.meta.set_limits(limits)
        enforce(store)
    if limits.budget and store.database.folder:
        store.database.empty_log()
        shutil.rmtree(store.database.folder / VALUES_FOLDER, ignore_errors=True)


def check_room_for_a_stream(store: Store, stream: Stream, settings: Settings) -> None:
    """Before the others are stripped for its sake."""
    budget = store.meta.limits().budget
    count = store.database.value("SELECT count(*) FROM streams WHERE id != ?", stream.id)
    if budget and budget < (needed := settings.smallest_budget() + count * _SMALLEST_SHARE):
        raise StoreError(
            f"a stream beside the {count} in this memory needs a budget of {needed / 1e6:.2f} MB; "
            "give a larger --budget"
        )


def enforce(store: Store) -> None:
    limits = store.meta.limits()
    if limits.max_keyframes:
        _limit_keyframes(store, limits.max_keyframes)
    if limits.budget and store.database.size_bytes() > limits.budget:
        _limit_bytes(store, limits.budget)


def make_room(store: Store) -> None:
    """Before a write has to, and outside any transaction, so that no writer waits for it."""
    database, budget = store.database, store.meta.limits().budget or 0
    if budget >= _SLOW_TO_TRIM and (used := database.used_bytes()) > _NEARLY_FULL * budget:
        streams = {stream.id: stream for stream in store.streams.all()}
        _give_up(store, streams, used - _TRIMMED_TO * budget)


def note_uses(store: Store, moments: Sequence[Moment]) -> None:
    """What was asked for is given up later. A memory without limits has no use for the counts."""
    limits = store.meta.limits()
    if moments and (limits.budget or limits.max_keyframes):
        with suppress(StoreError), store.database.in_a_hurry(), store.database.transaction():
            for moment in moments:
                store.keyframes.note_use(moment.source, moment.time)
            enforce(store)


def surpluses(used: Mapping[int, int], excess: float) -> dict[int, float]:
    """What each stream must give up: all that it has above one common level."""
    largest = sorted(used.values(), reverse=True)
    level = max((sum(largest[:count]) - excess) / count for count in range(1, len(largest) + 1))
    return {stream: amount - level for stream, amount in used.items() if amount > level}


def _limit_keyframes(store: Store, most: int) -> None:
    counts = dict(store.database.run("SELECT stream, count(*) FROM keyframes GROUP BY stream"))
    if (excess := sum(counts.values()) - most) > 0:
        streams = {stream.id: stream for stream in store.streams.all()}
        for stream, surplus in surpluses(counts, excess).items():
            list(islice(drop_keyframes(store.database, streams[stream], 1), math.ceil(surplus)))
        store.database.release_free_pages()


def _limit_bytes(store: Store, budget: int) -> None:
    database = store.database
    streams = {stream.id: stream for stream in store.streams.all()}
    while streams and (excess := database.used_bytes() - _TRIMMED_TO * budget) > 0:
        # Pages come free faster than their contents do, so a large excess goes in steps.
        streams = _give_up(store, streams, min(excess, max(excess / 2, _SMALLEST_SHARE / 2)))
    database.release_free_pages()
    if (size := database.size_bytes()) > budget:
        raise StoreError(
            f"this memory's streams need at least {size / 1e6:.2f} MB, and its budget is "
            f"{budget / 1e6:.2f} MB; give a larger --budget"
        )


def _give_up(store: Store, streams: dict[int, Stream], wanted: float) -> dict[int, Stream]:
    """Returns the streams that have more to give."""
    sizes = {id_: stream_bytes(store.database, stream) for id_, stream in streams.items()}
    shares = surpluses(sizes, wanted)
    spent = {id_ for id_, share in shares.items() if trim(store, streams[id_], share) < share}
    return {id_: stream for id_, stream in streams.items() if id_ not in spent}
