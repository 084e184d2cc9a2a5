"""Holds a memory to its limits, inside the transaction that would pass them.

Each stream gets an equal share, the files of one camera get one together, and what a share does not
use goes to the others. So only the largest give anything up, and none is pushed below its share.
"""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, islice
from typing import TypeVar

from mmmem.errors import StoreError, UnconfirmedError
from mmmem.settings import Settings, StorageSettings
from mmmem.store.contents import Contents, pinned_contents
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.trimming import as_ids, drop_keyframes, evict_files, sizes_of, trim
from mmmem.store.value_cache import VALUES_FOLDER
from mmmem.values import Moment

# Trimming a little further than it must leaves room for the next chunks.
_TRIMMED_TO = 0.96
_NEARLY_FULL, _SLOW_TO_TRIM = 0.985, 5_000_000
_SMALLEST_SHARE = 30_000
_PAGES_FOR_CONTENT, _GROWTH_BETWEEN_MEASURES = 1.1, 0.005

Holder = TypeVar("Holder", bound=Hashable)
Shares = dict[Hashable, list[Stream]]
"""The streams of each share, in order of time."""


def set_limits(
    store: Store, settings: Settings, confirm: Callable[[str], bool], writing: Collection[str] = ()
) -> None:
    """Makes the limits of `settings` the memory's, or changes nothing.

    If they would remove anything, `confirm` is told what, and must agree. `writing` names the
    streams that must still have room afterwards.
    """
    limits, database = settings.storage, store.database

    def apply() -> str:
        earlier, before = store.meta.limits(), Contents.of(database)
        store.meta.set_limits(limits)
        if earlier.is_below(limits):
            store.evictions.allow_restoring()
        check_room(store, settings, writing)
        store.live_measured_at = 0
        enforce(store)
        return before.lost_in(Contents.of(database)) if limits.is_below(earlier) else ""

    try:
        with database.transaction():
            if loss := apply():  # this is rolled back, so that no writer waits for the user
                raise UnconfirmedError(f"{_in_words(limits)} would remove {loss}")
    except UnconfirmedError as removal:
        if not confirm(str(removal)):
            raise UnconfirmedError(f"{removal}; pass shrink=True to allow it") from None
        with database.transaction():
            apply()
    if limits.budget and database.folder:
        database.empty_log()
        shutil.rmtree(database.folder / VALUES_FOLDER, ignore_errors=True)


def check_room(store: Store, settings: Settings, writing: Collection[str]) -> None:
    """Refuses streams that cannot fit, before others are stripped for their sake.

    An ended file can always make way. Only open streams and pins cannot.
    """
    if not (budget := store.meta.limits().budget) or not writing:
        return
    sql = """SELECT name, (SELECT length(tensors) FROM stream_states WHERE stream = id)
             FROM streams WHERE NOT complete AND frames_seen"""
    states = [size or 0 for name, size in store.database.run(sql) if name not in writing]
    needed = settings.smallest_budget() + pinned_contents(store.database)[1] + sum(states)
    if budget < (needed := needed + _SMALLEST_SHARE * (len(states) + len(writing) - 1)):
        raise StoreError(
            f"another stream beside this memory's open streams and pins needs a budget of "
            f"{needed / 1e6:.2f} MB; give a larger --budget"
        )


def enforce(store: Store) -> None:
    limits = store.meta.limits()
    if limits.max_keyframes:
        _limit_keyframes(store, limits.max_keyframes)
    if limits.live_budget and _limit_live(store, limits.live_budget, 1):
        store.database.release_free_pages()
    if limits.budget and store.database.size_bytes() > limits.budget:
        _limit_bytes(store, limits.budget)


def make_room(store: Store) -> None:
    """Before a write has to, and outside any transaction, so that no writer waits for it."""
    limits = store.meta.limits()
    if limits.live_budget:
        _limit_live(store, limits.live_budget, _NEARLY_FULL)
    budget = limits.budget or 0
    if budget >= _SLOW_TO_TRIM and (used := store.database.used_bytes()) > _NEARLY_FULL * budget:
        _give_up(store, _shares(store.streams.all()), used - _TRIMMED_TO * budget)


def note_uses(store: Store, moments: Sequence[Moment]) -> None:
    """What was asked for is given up later. A memory without limits has no use for the counts."""
    if moments and store.meta.limits().has_any():
        with suppress(StoreError), store.database.in_a_hurry(), store.database.transaction():
            for moment in moments:
                store.keyframes.note_use(moment.source, moment.time)
            enforce(store)


def surpluses(used: Mapping[Holder, int], excess: float) -> dict[Holder, float]:
    """What each must give up: all that it has above one common level."""
    totals = accumulate(sorted(used.values(), reverse=True))
    level = max((total - excess) / count for count, total in enumerate(totals, 1))
    return {holder: amount - level for holder, amount in used.items() if amount > level}


def _in_words(limits: StorageSettings) -> str:
    parts = [
        limits.budget and f"a budget of {limits.budget / 1e6:g} MB",
        limits.live_budget and f"a budget of {limits.live_budget / 1e6:g} MB for cameras",
        limits.max_keyframes and f"a limit of {limits.max_keyframes} keyframes",
    ]
    return " with ".join(part for part in parts if part)


def _shares(streams: Sequence[Stream]) -> Shares:
    shares: Shares = defaultdict(list)
    for stream in _in_order(streams):
        shares[stream.camera or stream.id].append(stream)
    return shares


def _in_order(streams: Sequence[Stream]) -> list[Stream]:
    return sorted(streams, key=lambda each: each.started_at.timestamp() if each.started_at else 0)


@contextmanager
def _noting_losses(store: Store, streams: Sequence[Stream]) -> Iterator[Mapping[int, int]]:
    """Gives the streams' sizes, and afterwards records which of them have become smaller."""
    yield (before := sizes_of(store.database, streams))
    store.evictions.note_thinned(before - sizes_of(store.database, streams))


def _limit_keyframes(store: Store, most: int) -> None:
    database = store.database
    if (excess := database.value("SELECT count(*) FROM keyframes") - most) <= 0:
        return
    counts = dict(database.run("SELECT stream, count(*) FROM keyframes GROUP BY stream"))
    streams = [stream for stream in map(store.streams.with_id, counts) if stream]
    shares = _shares(streams)
    used = {name: sum(counts[each.id] for each in own) for name, own in shares.items()}
    with _noting_losses(store, streams):
        for name, surplus in surpluses(used, excess).items():
            list(islice(drop_keyframes(database, shares[name], 1), math.ceil(surplus)))
    database.release_free_pages()


def _limit_live(store: Store, budget: int, from_share: float) -> bool:
    """Tells whether it trimmed. Adding up the cameras' rows is too slow for every commit."""
    used = store.database.used_bytes()
    has_grown = abs(used - store.live_measured_at) > _GROWTH_BETWEEN_MEASURES * budget
    if used <= from_share * budget or not has_grown:
        return False
    store.live_measured_at = used
    live = store.streams.observed()
    size = used
    if store.database.run("SELECT 1 FROM streams WHERE fingerprint IS NOT NULL LIMIT 1"):
        size = int(sizes_of(store.database, live).total() * _PAGES_FOR_CONTENT)
    if is_full := bool(live) and size > from_share * budget:
        _give_up(store, _shares(live), (size - _TRIMMED_TO * budget) / _PAGES_FOR_CONTENT)
    return is_full


def _limit_bytes(store: Store, budget: int) -> None:
    database, streams = store.database, store.streams.all()

    def excess() -> float:
        return database.used_bytes() - _TRIMMED_TO * budget

    # When no share has more to give, the files compete as one stream, and some go altogether.
    ended = _in_order([stream for stream in streams if stream.complete])
    together: Shares = {"files": ended} if ended[1:] else {}
    for shares in _shares(streams), together:
        while shares and (wanted := excess()) > 0:
            # Pages come free faster than their contents do, so a large excess goes in steps.
            shares = _give_up(store, shares, min(wanted, max(wanted / 2, _SMALLEST_SHARE / 2)))
    store.evictions.fit_into(budget)
    oldest = evict_files(store, as_ids(ended), only_empty=False)
    while database.used_bytes() > budget and next(oldest, 0):
        pass
    database.release_free_pages()
    if (size := database.size_bytes()) > budget:
        raise StoreError(
            f"this memory's streams need at least {size / 1e6:.2f} MB, and its budget is "
            f"{budget / 1e6:.2f} MB; give a larger --budget"
        )


def _give_up(store: Store, shares: Shares, wanted: float) -> Shares:
    """Returns the shares that have more to give."""
    passages = store.passages.counts()
    with _noting_losses(store, [each for own in shares.values() for each in own]) as sizes:
        used = {name: sum(sizes[each.id] for each in own) for name, own in shares.items()}
        owed = surpluses(used, wanted)
        spent = {name for name, size in owed.items() if trim(store, shares[name], size) < size}
    if passages != store.passages.counts():  # a deletion enlarges their index until it is merged
        store.database.run("INSERT INTO words (words) VALUES ('optimize')")
    return {name: own for name, own in shares.items() if name not in spent}
