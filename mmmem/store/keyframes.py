"""The episodic tier on disk: real frames with key, span, picture and pose."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mmmem.backends.protocols import Floats
from mmmem.store.database import Database
from mmmem.values import Frame

_KEY_TYPE = "<f2"
_ROW_TYPE = [("id", "i8"), ("stream", "i8"), ("event", "i8"), ("time", "f8"), ("end", "f8")]


@dataclass(frozen=True, eq=False)
class KeyTable:
    """All keyframes but their pictures, by stream and then by time. A row is an index into each."""

    id: NDArray[np.int64]
    stream: NDArray[np.int64]
    event: NDArray[np.int64]
    time: NDArray[np.float64]
    end: NDArray[np.float64]
    keys: Floats

    def event_rows(self, row: int) -> NDArray[np.intp]:
        return np.flatnonzero((self.stream == self.stream[row]) & (self.event == self.event[row]))

    def most_typical(self, rows: NDArray[np.intp]) -> int:
        """Of `rows`, the real frame that is nearest to their mean over time."""
        seconds = (self.end[rows] - self.time[rows]).clip(1e-3)
        return int(rows[np.argmax(self.keys[rows] @ (seconds @ self.keys[rows]))])


class Keyframes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table: tuple[Any, KeyTable] | None = None

    def add(self, stream: int, event: int, frame: Frame, key: Tensor, jpeg: bytes) -> None:
        self.hold_last_until(stream, frame.time)
        keyframe = self._database.value(
            "INSERT INTO keyframes VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id",
            stream,
            event,
            frame.time,
            frame.time + frame.duration,
            frame.pose and json.dumps(frame.pose.numbers()),
            key.numpy().astype(_KEY_TYPE).tobytes(),
        )
        self._database.run("INSERT INTO pictures VALUES (?, ?)", keyframe, jpeg)

    def hold_last_until(self, stream: int, time: float) -> None:
        self._database.run(
            """UPDATE keyframes SET end_time = ? WHERE id =
               (SELECT id FROM keyframes WHERE stream = ? ORDER BY time DESC LIMIT 1)""",
            time,
            stream,
        )

    def jpeg(self, keyframe: int) -> bytes:
        sql = "SELECT jpeg FROM pictures WHERE keyframe = ?"
        return bytes(self._database.value(sql, int(keyframe)))

    def event_count(self) -> int:
        return int(self._database.value("SELECT count(*) FROM events"))

    def table(self) -> KeyTable:
        version = self._database.version()
        if self._table is None or self._table[0] != version:
            self._table = version, self._load()
        return self._table[1]

    def _load(self) -> KeyTable:
        rows = self._database.run(
            "SELECT id, stream, event, time, end_time, key FROM keyframes ORDER BY stream, time"
        )
        columns = np.array([row[:-1] for row in rows], _ROW_TYPE)
        keys = np.array([np.frombuffer(row[-1], _KEY_TYPE) for row in rows], np.float32)
        return KeyTable(**{name: columns[name] for name, _ in _ROW_TYPE}, keys=keys)
