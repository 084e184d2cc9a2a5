"""Keeps a memory within its limits by eviction, inside the transaction that would exceed them.

Each stream gets an equal share, the files of one camera get one share together, and unused room
goes to the others. So only the largest shares are evicted from, and never below the common level.
Evictions are recorded, so that an ingest restores the data only once the limits allow it.
"""

import json
import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING, TypeVar

from mmmem.config.settings import Settings, StorageSettings
from mmmem.errors import StoreError, UnconfirmedError
from mmmem.io.journal import digest
from mmmem.store.cache import TOKENS_FOLDER
from mmmem.store.streams import Stream
from mmmem.store.tiers import IMAGE_BYTES, Loss, Tier, as_ids
from mmmem.types import Moment

if TYPE_CHECKING:
    from mmmem.store.store import Store

# Evicting a little more than is needed leaves room for the next chunks.
_EVICTED_TO = 0.96
_NEARLY_FULL, _SLOW_TO_EVICT = 0.985, 5_000_000
_SMALLEST_SHARE, _BYTES_OF_A_STREAM = 30_000, 1500
_PAGES_FOR_CONTENT, _GROWTH_BETWEEN_MEASURES = 1.1, 0.005
_BYTES_OF_AN_EVICTED_FILE, _SHARE_OF_EVICTED_FILES = 20, 0.1
Holder = TypeVar("Holder", bound=Hashable)
Shares = dict[Hashable, list[Stream]]
"""The streams of each share, in order of time."""


class Budget:
    def __init__(self, store: "Store") -> None:
        self._store, self._database = store, store.database
        self._live_measured_at = 0
        """The size of the database when the bytes of the live streams were last added up."""

    def set_limits(
        self, settings: Settings, confirm: Callable[[str], bool], writing: Collection[str] = ()
    ) -> None:
        """Applies the limits of `settings` to the memory, or changes nothing.

        If they would remove anything, `confirm` is told what, and must agree. `writing` names the
        streams that must still have room afterwards.
        """
        limits, database = settings.storage, self._database

        def apply() -> str:
            earlier, before = self._store.meta.limits(), self._contents()
            self._store.meta.set_limits(limits)
            if earlier.is_below(limits):
                database.run("UPDATE thinned SET restorable = true; DELETE FROM evicted")
            self.check_room(settings, writing)
            self._live_measured_at = 0
            self.enforce()
            return _lost(before, self._contents()) if limits.is_below(earlier) else ""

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
            shutil.rmtree(database.folder / TOKENS_FOLDER, ignore_errors=True)

    def check_room(self, settings: Settings, writing: Collection[str]) -> None:
        """Refuses streams that cannot fit, before anything is evicted for their sake.

        An ended file can always be evicted, so only open streams and pins count.
        """
        if not (budget := self._store.meta.limits().budget) or not writing:
            return
        sql = """SELECT name, (SELECT length(tensors) FROM stream_states WHERE stream = id)
                 FROM streams WHERE NOT complete AND frames_seen"""
        states = [size or 0 for name, size in self._database.run(sql) if name not in writing]
        needed = settings.smallest_budget() + self._store.keyframes.pinned()[1] + sum(states)
        if budget < (needed := needed + _SMALLEST_SHARE * (len(states) + len(writing) - 1)):
            raise StoreError(
                f"another stream beside this memory's open streams and pins needs a budget of "
                f"{needed / 1e6:.2f} MB; give a larger --budget"
            )

    def enforce(self) -> None:
        limits = self._store.meta.limits()
        if limits.max_keyframes:
            self._limit_keyframes(limits.max_keyframes)
        if limits.live_budget and self._limit_live(limits.live_budget, 1):
            self._database.release_free_pages()
        if limits.budget and self._database.size_bytes() > limits.budget:
            self._limit_bytes(limits.budget)

    def make_room(self) -> None:
        """Evicts ahead of need, outside any transaction, so that no writer has to wait for it."""
        limits = self._store.meta.limits()
        if limits.live_budget:
            self._limit_live(limits.live_budget, _NEARLY_FULL)
        if (budget := limits.budget or 0) < _SLOW_TO_EVICT:
            return
        if (used := self._database.used_bytes()) > _NEARLY_FULL * budget:
            self._evict_shares(_shares(self._store.streams.all()), used - _EVICTED_TO * budget)

    def note_uses(self, moments: Sequence[Moment]) -> None:
        """Counts retrievals, so that retrieved keyframes are evicted later. It needs a limit."""
        if moments and self._store.meta.limits().has_any():
            with suppress(StoreError), self._database.in_a_hurry(), self._store.write():
                for moment in moments:
                    self._store.keyframes.note_use(moment.source, moment.time)

    def note_thinned(self, streams: Iterable[int], restorable: bool = False) -> None:
        sql = """INSERT OR REPLACE INTO thinned
                 SELECT id, ? FROM streams WHERE id IN (SELECT value FROM json_each(?))"""
        self._database.run(sql, restorable, json.dumps(list(streams)))

    def is_thinned(self, stream: Stream) -> bool:
        return bool(self._database.run("SELECT 1 FROM thinned WHERE stream = ?", stream.id))

    def is_restorable(self, stream: Stream) -> bool:
        sql = "SELECT restorable FROM thinned WHERE stream = ?"
        return bool(self._database.value(sql, stream.id))

    def note_whole(self, stream: Stream) -> None:
        self._database.run("DELETE FROM thinned WHERE stream = ?", stream.id)

    def is_evicted(self, fingerprint: str) -> bool:
        sql = "SELECT 1 FROM evicted WHERE fingerprint = ?"
        return bool(self._database.run(sql, _number(fingerprint)))

    def losses(self) -> int:
        """Counts the sources that have been partly or wholly evicted."""
        sql = "SELECT (SELECT count(*) FROM thinned) + (SELECT count(*) FROM evicted)"
        return int(self._database.value(sql))

    def _contents(self) -> Counter[str]:
        contents = Counter(sources=self._database.value("SELECT count(*) FROM streams"))
        return sum((tier.contents() for tier in self._store.tiers), contents)

    def _sizes(self, streams: Sequence[Stream]) -> Counter[int]:
        return sum((tier.size(streams) for tier in self._store.tiers), Counter[int]())

    @contextmanager
    def _noting_losses(self, streams: Sequence[Stream]) -> Iterator[Mapping[int, int]]:
        """Yields the streams' sizes, and afterwards records which of them have become smaller."""
        yield (before := self._sizes(streams))
        self.note_thinned(before - self._sizes(streams))

    def _limit_keyframes(self, most: int) -> None:
        database = self._database
        if (excess := database.value("SELECT count(*) FROM keyframes") - most) <= 0:
            return
        counts = dict(database.run("SELECT stream, count(*) FROM keyframes GROUP BY stream"))
        streams = [stream for stream in map(self._store.streams.with_id, counts) if stream]
        shares = _shares(streams)
        used = {name: sum(counts[each.id] for each in own) for name, own in shares.items()}
        with self._noting_losses(streams):
            for name, surplus in surpluses(used, excess).items():
                list(islice(self._store.keyframes.drop(shares[name], 1), math.ceil(surplus)))
        database.release_free_pages()

    def _limit_live(self, budget: int, from_share: float) -> bool:
        """Returns whether it evicted. Adding up the live streams is too slow for every commit."""
        used = self._database.used_bytes()
        has_grown = abs(used - self._live_measured_at) > _GROWTH_BETWEEN_MEASURES * budget
        if used <= from_share * budget or not has_grown:
            return False
        self._live_measured_at = used
        live = self._store.streams.observed()
        size = used
        if self._database.run("SELECT 1 FROM streams WHERE fingerprint IS NOT NULL LIMIT 1"):
            size = int(self._sizes(live).total() * _PAGES_FOR_CONTENT)
        if is_full := bool(live) and size > from_share * budget:
            self._evict_shares(_shares(live), (size - _EVICTED_TO * budget) / _PAGES_FOR_CONTENT)
        return is_full

    def _limit_bytes(self, budget: int) -> None:
        database, streams = self._database, self._store.streams.all()

        def excess() -> float:
            return database.used_bytes() - _EVICTED_TO * budget

        # When no share can shrink further, the files compete as one stream, and some go whole.
        ended = _in_order([stream for stream in streams if stream.complete])
        together: Shares = {"files": ended} if ended[1:] else {}
        for shares in _shares(streams), together:
            while shares and (wanted := excess()) > 0:
                # Pages come free faster than their contents do, so a large excess goes in steps.
                step = min(wanted, max(wanted / 2, _SMALLEST_SHARE / 2))
                shares = self._evict_shares(shares, step)
        # The list of evicted files must not fill the budget. One that leaves it is read again.
        sql = """DELETE FROM evicted WHERE fingerprint >=
                 (SELECT fingerprint FROM evicted ORDER BY 1 LIMIT 1 OFFSET ?)"""
        database.run(sql, int(budget * _SHARE_OF_EVICTED_FILES / _BYTES_OF_AN_EVICTED_FILE))
        oldest = self._evict_files(ended, only_empty=False)
        while database.used_bytes() > budget and next(oldest, 0):
            pass
        database.release_free_pages()
        if (size := database.size_bytes()) > budget:
            raise StoreError(
                f"this memory's streams need at least {size / 1e6:.2f} MB, and its budget is "
                f"{budget / 1e6:.2f} MB; give a larger --budget"
            )

    def _evict_shares(self, shares: Shares, wanted: float) -> Shares:
        """Frees about `wanted` bytes, and returns the shares that can still shrink."""
        passages = self._store.texts.counts()
        with self._noting_losses([each for own in shares.values() for each in own]) as sizes:
            used = {name: sum(sizes[each.id] for each in own) for name, own in shares.items()}
            owed = surpluses(used, wanted)
            empty = {name for name, size in owed.items() if self._evict(shares[name], size) < size}
        # Deleting texts enlarges the full-text index until it is optimised.
        if passages != self._store.texts.counts():
            self._database.run("INSERT INTO words (words) VALUES ('optimize')")
        return {name: own for name, own in shares.items() if name not in empty}

    def _evict(self, streams: Sequence[Stream], wanted: float) -> int:
        """Frees about `wanted` bytes of one share in the order of `Loss`, and returns how many."""
        ways: dict[Loss, list[tuple[Tier, Iterator[int]]]] = defaultdict(list)
        for tier in self._store.tiers:
            for loss, steps in tier.evict(streams):
                ways[loss].append((tier, steps))
        freed = 0
        for _, steps in chain(*(ways[loss] for loss in Loss if loss < Loss.CONTENT)):
            freed += _take(steps, wanted - freed)
        if freed >= wanted:
            return freed
        for tier, steps in ways[Loss.CONTENT]:
            if size := tier.size(streams).total():
                left = self._sizes(streams).total() - (wanted - freed)
                freed += _take(steps, min(size - tier.share * left, wanted - freed))
        for _, steps in [*ways[Loss.KEYFRAMES], *reversed(ways[Loss.CONTENT])]:
            freed += _take(steps, wanted - freed)
        freed += sum(self._evict_files(streams, only_empty=True))
        for _, steps in ways[Loss.LAST_IMAGE]:
            freed += _take(steps, wanted - freed)
        return freed

    def _evict_files(self, streams: Sequence[Stream], only_empty: bool) -> Iterator[int]:
        """Removes ended files, oldest first, except those with notes, examples or marked ranges."""
        is_empty = """frames_seen AND NOT EXISTS (SELECT 1 FROM keyframes WHERE stream = streams.id)
                       AND NOT EXISTS (SELECT 1 FROM texts WHERE stream = streams.id)"""
        rows = self._database.run(
            f"""SELECT streams.id, fingerprint FROM json_each(?) AS place CROSS JOIN streams
                WHERE streams.id = place.value
                AND complete AND fingerprint IS NOT NULL AND {is_empty if only_empty else "true"}
                AND NOT EXISTS (SELECT 1 FROM marks WHERE stream = streams.id)
                AND NOT EXISTS (SELECT 1 FROM examples WHERE stream = streams.id)
                AND NOT EXISTS (SELECT 1 FROM texts
                                WHERE stream = streams.id AND origin IN ('note', 'correction'))
                ORDER BY place.key""",
            as_ids(streams),
        )
        for stream, fingerprint in rows:
            before = self._database.used_bytes()
            self._database.run("DELETE FROM streams WHERE id = ?", stream)
            self._database.run("INSERT OR IGNORE INTO evicted VALUES (?)", _number(fingerprint))
            yield max(_BYTES_OF_A_STREAM, before - self._database.used_bytes())


def surpluses(used: Mapping[Holder, int], excess: float) -> dict[Holder, float]:
    """Returns what each must free to remove `excess`: all that it has above one common level."""
    totals = accumulate(sorted(used.values(), reverse=True))
    level = max((total - excess) / count for count, total in enumerate(totals, 1))
    return {holder: amount - level for holder, amount in used.items() if amount > level}


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _take(steps: Iterator[int], wanted: float) -> int:
    freed = 0
    while freed < wanted and (size := next(steps, None)) is not None:
        freed += size
    return freed


def _lost(before: Counter[str], after: Counter[str]) -> str:
    """Describes the difference in words, or returns an empty string if nothing was lost."""
    lost = before - after
    size, whole = lost.pop(IMAGE_BYTES, 0) / 1e6, before[IMAGE_BYTES] / 1e6
    parts = [f"{count:,} of {before[name]:,} {name}" for name, count in lost.items()]
    return listed(parts + [f"{size:.3g} of {whole:.3g} MB of images"] * bool(size))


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


def _number(fingerprint: str) -> int:
    return int(digest(fingerprint)[:15], 16)
