"""Keeps the segments up to date with the database, and asks them all."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from mmmem.backends.protocols import Floats
from mmmem.extras import is_installed
from mmmem.progress import Progress
from mmmem.settings import ArchiveSettings
from mmmem.store.database import Database
from mmmem.store.index.entries import FRAMES, PASSAGES, Entries, Filter, Kind, in_range, with_ids
from mmmem.store.index.shelf import Range, Shelf
from mmmem.store.meta import Meta

if TYPE_CHECKING:
    from mmmem.store.index.segment import Segment

_KINDS = {kind.table: kind for kind in (FRAMES, PASSAGES)}
_FROM_ONE_SEGMENT = 8
"""A segment gives at most this part of the candidates, as long as there are enough others."""


class Index:
    def __init__(self, database: Database, meta: Meta) -> None:
        self._database, self._meta = database, meta
        self.shelf = Shelf(database, meta)
        self.rules: ArchiveSettings | None = None
        self._segments: dict[Range, Segment] = {}
        self._tails: dict[str, tuple[int, Segment]] = {}
        """For each table, the keys past its last whole segment, and the last id among them."""
        self._erasures = 0

    def is_in_use(self) -> bool:
        if self.rules is None:
            return False
        if max(map(self._last_id, _KINDS)) <= self.rules.index_above:  # spares the count
            return False
        has_more = "EXISTS (SELECT 1 FROM {} LIMIT 1 OFFSET ?1)"
        tables = "keyframes INDEXED BY keyframes_by_event", "texts INDEXED BY texts_by_origin"
        sql = f"SELECT {' OR '.join(map(has_more.format, tables))}"
        is_large = partial(self._database.value, sql, most := self.rules.index_above)
        if not self._database.until_changed(("is above", most), is_large):
            return False
        return is_installed("archive", "a quick search of this much footage", "faiss")

    def renew(self, damaged: list[Range]) -> None:
        self.shelf.withdraw_ranges(damaged)
        self._segments = {}
        self.update()

    def update(self) -> None:
        """Loads or builds what is not in RAM. Call it outside any transaction."""
        if not self.is_in_use():
            return
        from mmmem.store.index.segment import Segment

        if self._erasures != self._meta.erasures():
            self._erasures, self._segments, self._tails = self._meta.erasures(), {}, {}
        if not (wanted := [each for each in self._whole_ranges() if each not in self._segments]):
            return
        listed, self._tails = self.shelf.listed(), {}
        current = [e for e in wanted if e in listed and not self._is_thinned(e, listed[e][1])]

        def load(range_: Range) -> Segment | None:
            content = self.shelf.read(range_, listed[range_][0])
            return Segment.from_bytes(content) if content else None

        loaded = zip(current, _threads().map(load, current), strict=True)
        self._segments |= {each: segment for each, segment in loaded if segment}
        if unbuilt := [each for each in wanted if each not in self._segments]:
            self._build(unbuilt)

    def nearest(self, kind: Kind, key: Floats, count: int, allowed: Filter) -> Entries:
        """Up to `count` that are still in the database, best first by their exact keys."""
        segments = [each for (table, *_), each in self._segments.items() if table == kind.table]
        segments.append(self._tail(kind))

        def ask(most: int) -> list[tuple[Floats, Entries]]:
            return list(_threads().map(lambda each: each.nearest(key, most, allowed), segments))

        found = ask(share := count // (_FROM_ONE_SEGMENT if segments[_FROM_ONE_SEGMENT:] else 1))
        if share < count and sum(len(scores) for scores, _ in found) < count:  # after a filter
            found = ask(count)
        rough, entries = map(np.concatenate, zip(*found, strict=True))
        best = entries["id"][np.argsort(-rough)[:count]]
        entries, keys = with_ids(self._database, kind, best.tolist())
        return entries[np.argsort(-(keys @ key), kind="stable")] if len(keys) else entries

    def _last_id(self, table: str) -> int:
        return int(
            self._database.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0
        )

    def _whole_ranges(self) -> list[Range]:
        assert self.rules is not None
        size = self.rules.index_segment
        return [
            (table, first, first + size - 1)
            for table in _KINDS
            for first in range(1, self._last_id(table) - size + 2, size)
        ]

    def _is_thinned(self, range_: Range, rows: int) -> bool:
        """By a limit, so that most of what it proposes is gone."""
        limits, (table, first, last) = self._meta.limits(), range_
        sql = f"SELECT count(*) FROM {table} WHERE id BETWEEN ? AND ?"
        return limits.has_any() and self._database.value(sql, first, last) < rows / 2

    def _build(self, ranges: list[Range]) -> None:
        from mmmem.store.index.segment import Segment

        with Progress("Indexing", len(ranges), "segments") as bar:
            for each in ranges:
                entries, keys = in_range(self._database, _KINDS[each[0]], *each[1:])
                self._segments[each] = segment = Segment.compressed(entries, keys)
                self.shelf.write(each, segment.to_bytes(), entries, self._erasures)
                bar.advance()

    def _tail(self, kind: Kind) -> Segment:
        from mmmem.store.index.segment import Segment

        ends = (last for table, _, last in self._segments if table == kind.table)
        read, tail = self._tails.get(kind.table) or (max(ends, default=0), Segment())
        if (last := self._last_id(kind.table)) > read:
            tail.add(*in_range(self._database, kind, read + 1, last))
        self._tails[kind.table] = max(read, last), tail
        return tail


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "index")
