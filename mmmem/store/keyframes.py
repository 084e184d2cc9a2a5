"""The episodic tier on disk: real frames with key, span, picture, pose and crops."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

from mmmem.pictures import Box, Picture, crop, from_jpeg, is_small
from mmmem.store.database import Database
from mmmem.store.key_table import KEY_TYPE, SKETCHED, KeyTable, key_matrix, load_table
from mmmem.store.texts import EventId
from mmmem.values import Features, Frame


class Keyframes:
    def __init__(self, database: Database, erasures: Callable[[], int]) -> None:
        self._database, self._erasures = database, erasures
        self._table: tuple[Any, int, KeyTable] | None = None

    def add(self, stream: int, event: int, features: Features, jpeg: bytes) -> None:
        frame, crops = features.frame, features.crops
        keyframe = self._database.value(
            "INSERT INTO keyframes VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?) RETURNING id",
            stream,
            event,
            frame.time,
            frame.time,
            frame.time + frame.duration,
            frame.pose and json.dumps(frame.pose.numbers()),
            json.dumps([each.box for each in crops]) if crops else None,
            *packed_keys(features),
        )
        self._database.run("INSERT INTO pictures VALUES (?, 0, ?)", keyframe, jpeg)

    def set_keys(self, keyframe: int, key: bytes, crop_keys: bytes) -> None:
        sql = "UPDATE keyframes SET key = ?, crop_keys = ? WHERE id = ?"
        self._database.run(sql, key, crop_keys, keyframe)

    def hold_last_until(self, stream: int, time: float) -> None:
        self._database.run(
            """UPDATE keyframes SET end_time = coalesce(
                   (SELECT min(start_time) FROM marks WHERE marks.stream = keyframes.stream
                    AND kind = 'forgotten' AND start_time BETWEEN keyframes.time AND ?), ?)
               WHERE id = (SELECT id FROM keyframes WHERE stream = ? AND time <= ? AND +event < ?
                           ORDER BY time DESC LIMIT 1)""",
            *(time, time, stream, time, SKETCHED),
        )

    def drop_sketch(self, stream: int, before: float = math.inf) -> None:
        passed, values = "stream = ? AND event >= ? AND +time < ?", (stream, SKETCHED, before)
        self._database.run(f"DELETE FROM texts WHERE {passed} AND origin = 'caption'", *values)
        self._database.run(f"DELETE FROM keyframes WHERE {passed}", *values)

    def is_taken_at(self, stream: int, time: float) -> bool:
        sql = "SELECT 1 FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?"
        return bool(self._database.value(sql, stream, time - 0.002, time + 0.002))

    def frames(
        self, stream: int, since: float = 0, until: float = math.inf
    ) -> Iterator[tuple[int, int, Frame]]:
        """The id, event and frame of each, read as it is taken."""
        sql = """SELECT id, event, time, end_time FROM keyframes
                 WHERE stream = ? AND time BETWEEN ? AND ? AND +event < ? ORDER BY time"""
        for keyframe, event, time, end in self._database.run(sql, stream, since, until, SKETCHED):
            if jpeg := self.jpeg(keyframe):
                yield keyframe, event, Frame(time, from_jpeg(jpeg), end - time)

    def jpeg(self, keyframe: int) -> bytes:
        """Empty if it has been given up."""
        sql = "SELECT jpeg FROM pictures WHERE keyframe = ?"
        return bytes(self._database.value(sql, int(keyframe)) or b"")

    def boxes(self, keyframe: int) -> list[Box]:
        """Of its crops."""
        boxes = self._database.value("SELECT boxes FROM keyframes WHERE id = ?", int(keyframe))
        return [tuple(box) for box in json.loads(boxes or "[]")]

    def note_use(self, source: str, time: float) -> None:
        self._database.run(
            """UPDATE keyframes SET uses = uses + 1 WHERE id =
               (SELECT keyframes.id FROM keyframes JOIN streams ON streams.id = stream
                WHERE name = ? AND time <= ? + 0.001 ORDER BY time DESC LIMIT 1)""",
            source,
            time,
        )

    def events(self) -> list[EventId]:
        return self._database.run("SELECT DISTINCT stream, event FROM keyframes ORDER BY 1, 2")

    def typical_picture(self, event: EventId) -> Picture | None:
        """The real frame that is nearest to the event's mean over time, or a small thing in it."""
        with self._database.snapshot():
            rows = self._database.run(
                """SELECT id, max(end_time - start_time, 0.001), key, boxes FROM keyframes
                   WHERE stream = ? AND event = ? ORDER BY time""",
                *event,
            )
            if not rows:
                return None
            ids, seconds, keys, boxes = zip(*rows, strict=True)
            matrix = key_matrix(keys)
            best = int(np.argmax(matrix @ (np.array(seconds) @ matrix)))
            picture, box = from_jpeg(self.jpeg(ids[best])), json.loads(boxes[best] or "[null]")[0]
        return crop(picture, box) if is_small(box) else picture

    def table(self) -> KeyTable:
        database, version = self._database, self._database.version()
        if self._table is None or self._table[0] != version:
            erasures = self._erasures()
            known = self._table[2] if self._table and self._table[1] == erasures else None
            table = known.refreshed(database) if known else load_table(database)
            self._table = version, erasures, table
        return self._table[2]


def packed_keys(features: Features) -> tuple[bytes, bytes]:
    """The frame's, and its crops'."""
    assert features.key is not None
    return _as_bytes(features.key), b"".join(_as_bytes(each.key) for each in features.crops)


def _as_bytes(key: Tensor) -> bytes:
    return key.numpy().astype(KEY_TYPE).tobytes()
