"""The sightings of objects on disk."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from mmmem.memory.tracks import Sighting
from mmmem.store.database import Database
from mmmem.store.key_table import KEY_TYPE

_COLUMNS = [
    f"{each.name}_time" if each.name in ("start", "end") else each.name for each in fields(Sighting)
]


class Sightings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_objects(self, label: str | None = None) -> list[Sighting]:
        return self._where("object IS NOT NULL AND label = coalesce(?, label)", label)

    def between(self, stream: int, first_end: float, last_end: float) -> list[Sighting]:
        return self._where("stream = ? AND end_time BETWEEN ? AND ?", stream, first_end, last_end)

    def save(self, sighting: Sighting) -> None:
        """Gives it an id, if it has none."""
        row = vars(sighting) | {
            "last_box": json.dumps(np.round(sighting.last_box, 3).tolist()),
            "box": json.dumps(np.round(sighting.box, 3).tolist()),
            "key": sighting.key.astype(KEY_TYPE).tobytes(),
        }
        sighting.id = self._database.value(
            f"INSERT OR REPLACE INTO sightings ({', '.join(_COLUMNS)}) "
            f"VALUES ({', '.join('?' * len(row))}) RETURNING id",
            *row.values(),
        )

    def remove(self, stream: int) -> None:
        self._database.run("DELETE FROM sightings WHERE stream = ?", stream)

    def _where(self, condition: str, *values: Any) -> list[Sighting]:
        sql = (
            f"SELECT {', '.join(_COLUMNS)} FROM sightings WHERE {condition} ORDER BY start_time, id"
        )
        found = [Sighting(*row) for row in self._database.run(sql, *values)]
        for each in found:
            stored: Any = vars(each)
            each.last_box, each.box = (tuple(json.loads(stored[n])) for n in ("last_box", "box"))
            each.key = np.frombuffer(stored["key"], KEY_TYPE).astype(np.float32)
        return found
