"""The keys that are indexed, each with what the filters need to know of it."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.protocols import Floats, unit_length
from mmmem.store.database import Database
from mmmem.store.key_table import KEY_TYPE

ENTRY = np.dtype([("id", "<i8"), ("stream", "<i4"), ("time", "<f8"), ("position", "<f4", 3)])
Entries = NDArray[Any]
_NOWHERE = (np.nan,) * 3


class Kind(NamedTuple):
    table: str
    """Its ids rise, and none is used again."""
    sql: str
    """For a condition on `id`: id, stream, time, pose, the keys' bytes and one key's length."""
    key_type: str


FRAMES = Kind(
    "keyframes",
    """SELECT id, stream, time, pose, CAST(key || crop_keys AS BLOB), length(key) / 2
       FROM keyframes WHERE {}""",
    KEY_TYPE,
)
PASSAGES = Kind(
    "texts",
    """SELECT id, stream, time, NULL, key, length(key)
       FROM text_keys JOIN texts USING (id) WHERE {}""",
    "i1",
)
Filter = Callable[[Entries, NDArray[np.int32]], NDArray[np.bool_] | bool]
"""Which of these entries, of these streams, are in scope; or at once that all or none are."""


def in_range(database: Database, kind: Kind, first: int, last: int) -> tuple[Entries, Floats]:
    return _read(database, kind, "id BETWEEN ? AND ?", first, last)


def with_ids(database: Database, kind: Kind, ids: Iterable[int]) -> tuple[Entries, Floats]:
    return _read(database, kind, "id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))


def _read(database: Database, kind: Kind, where: str, *values: Any) -> tuple[Entries, Floats]:
    """A frame's crops are entries of their own."""
    rows = database.run(kind.sql.format(where), *values)
    if not rows:
        return np.empty(0, ENTRY), np.empty((0, 0), np.float32)
    entries = [(*row[:3], json.loads(row[3])[:3] if row[3] else _NOWHERE) for row in rows]
    keys = np.frombuffer(b"".join(row[4] for row in rows), kind.key_type).reshape(-1, rows[0][5])
    counts = [len(row[4]) // keys[0].nbytes for row in rows]
    return np.array(entries, ENTRY).repeat(counts), unit_length(keys.astype(np.float32))
