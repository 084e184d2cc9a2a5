"""What limits have taken, so that an ingest restores it once they allow that, and not before."""

import json
from collections.abc import Iterable

from mmmem.journal import digest
from mmmem.store.database import Database
from mmmem.store.streams import Stream

_BYTES_OF_AN_ENTRY, _SHARE_OF_THE_BUDGET = 20, 0.1


class Evictions:
    def __init__(self, database: Database) -> None:
        self._database = database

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

    def note_evicted(self, fingerprint: str) -> None:
        self._database.run("INSERT OR IGNORE INTO evicted VALUES (?)", _number(fingerprint))

    def is_evicted(self, fingerprint: str) -> bool:
        sql = "SELECT 1 FROM evicted WHERE fingerprint = ?"
        return bool(self._database.run(sql, _number(fingerprint)))

    def count(self) -> int:
        """Of the sources that are thinned or gone."""
        sql = "SELECT (SELECT count(*) FROM thinned) + (SELECT count(*) FROM evicted)"
        return int(self._database.value(sql))

    def fit_into(self, budget: int) -> None:
        """The list must not fill the budget itself. A file that leaves it is merely read again."""
        sql = """DELETE FROM evicted WHERE fingerprint >=
                 (SELECT fingerprint FROM evicted ORDER BY 1 LIMIT 1 OFFSET ?)"""
        self._database.run(sql, int(budget * _SHARE_OF_THE_BUDGET / _BYTES_OF_AN_ENTRY))

    def allow_restoring(self) -> None:
        self._database.run("UPDATE thinned SET restorable = true; DELETE FROM evicted")


def _number(fingerprint: str) -> int:
    return int(digest(fingerprint)[:15], 16)
