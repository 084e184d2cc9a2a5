"""The embeddings of a memory's keyframes in RAM, kept up to date with the database.

A camera writes every second, so embeddings are only appended to a pool, and rows point into it.
"""

import json
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mmmem.io.images import NO_IMAGE
from mmmem.memory.slots import NO_POSE
from mmmem.store.database import Database
from mmmem.types import Features, Floats, Frame, Pose

EMBEDDING_TYPE = "<f2"
PREVIEW = 1 << 40
"""Events from this number on are single frames of the preview pass."""
_SPAN_TYPE = [("id", "i8"), ("start", "f8"), ("end", "f8")]
_ROW_TYPE = [
    *_SPAN_TYPE,
    *[("stream", "i8"), ("event", "i8"), ("time", "f8")],
    *[("pose", "f8", 7), ("place", "i8"), ("crops", "i8")],
]
_ROOM = 1.5
"""The capacity of the pool, as a multiple of the number of embeddings that were loaded."""


class EmbeddingTable:
    """Keyframes without their images, sorted by stream and time, with one array per column."""

    def __init__(self, rows: NDArray[Any], pool: Floats, filled: int) -> None:
        self._rows, self._pool = rows, pool
        self.id: NDArray[np.int64] = rows["id"].copy()
        self.stream: NDArray[np.int64] = rows["stream"].copy()
        self.event: NDArray[np.int64] = rows["event"].copy()
        self.time: NDArray[np.float64] = rows["time"]
        self.start: NDArray[np.float64] = rows["start"]
        """Earlier than `time` if an evicted keyframe was merged into this one."""
        self.end: NDArray[np.float64] = rows["end"]
        self.pose: NDArray[np.float64] = rows["pose"]
        """[rows, 7], with zeros for a keyframe that has no pose."""
        self.pooled: Floats = pool[:filled]
        """The embeddings of frames and crops in any order, including some evicted ones."""

    def embeddings(self, rows: Any) -> Floats:
        return np.asarray(self.pooled[self._rows["place"][rows]])

    def crop_embeddings(self, row: int) -> Floats:
        first = self._rows["place"][row] + 1
        return self.pooled[first : first + self._rows["crops"][row]]

    def features(self, row: int, world: str | None) -> Features:
        """Returns a keyframe as `Hierarchy.write` takes it. The table must hold one stream."""
        time, is_after_a_gap = float(self.time[row]), row and self.start[row] > self.end[row - 1]
        frame = Frame(
            time,
            NO_IMAGE,
            float(self.end[row]) - time,
            Pose.of(self.pose[row], world) if world and self.pose[row].any() else None,
            gap="forgotten" if is_after_a_gap else None,
        )
        return Features(frame, torch.tensor(self.embeddings(row)))

    def event_rows(self, row: int) -> NDArray[np.intp]:
        return np.flatnonzero((self.stream == self.stream[row]) & (self.event == self.event[row]))

    def best(self, scores: Floats) -> Floats:
        """Turns a score for each of `pooled` into each row's maximum over its frame and crops."""
        place, crops = self._rows["place"], self._rows["crops"]
        own = [scores[place + crops.clip(max=number)] for number in range(crops.max(initial=0) + 1)]
        return np.asarray(np.max(own, axis=0))

    def refreshed(self, database: Database) -> "EmbeddingTable":
        """Returns an up-to-date table, and reads only the new rows where that is possible."""
        if (self.event >= PREVIEW).any():  # then new rows are not the last of their streams
            return load_table(database)
        newest = int(self.id.max(initial=0))
        rows = self._still_there(database, newest)
        added = load_table(database, "id IN (SELECT id FROM keyframes WHERE id > ?)", newest)
        filled, coming = len(self.pooled), len(added.pooled)
        if not newest or filled + coming > len(self._pool):
            return load_table(database) if newest else added
        if coming:
            self._pool[filled : filled + coming] = added.pooled
            added._rows["place"] += filled
            rows = np.insert(
                rows, np.searchsorted(rows["stream"], added.stream, "right"), added._rows
            )
        return EmbeddingTable(rows, self._pool, filled + coming)

    def _still_there(self, database: Database, newest: int) -> NDArray[Any]:
        """Returns the remaining rows. Without evictions, only each stream's last one can grow."""
        sql = "SELECT count(*) FROM keyframes INDEXED BY keyframes_by_event WHERE id <= ?"
        is_whole = database.value(sql, newest) == len(self.id)
        last = json.dumps(self.id[np.diff(self.stream, append=-1) != 0].tolist())
        condition = "id IN (SELECT value FROM json_each(?))" if is_whole else "id <= ?"
        sql = f"SELECT id, start_time, end_time FROM keyframes WHERE {condition}"
        spans = np.array(database.run(sql, last if is_whole else newest), _SPAN_TYPE)
        rows = self._rows.copy()
        _, known, read = np.intersect1d(self.id, spans["id"], True, return_indices=True)
        rows["start"][known], rows["end"][known] = spans["start"][read], spans["end"][read]
        return rows if is_whole else rows[np.sort(known)]


def load_table(database: Database, condition: str = "true", *values: Any) -> EmbeddingTable:
    found = database.run(
        f"""SELECT id, start_time, end_time, stream, event, time, pose, key, crop_keys
            FROM keyframes WHERE {condition} ORDER BY stream, time""",
        *values,
    )
    rows, filled = [], 0
    for *plain, pose, embedding, crop_embeddings in found:
        crops = len(crop_embeddings) // len(embedding)
        rows.append((*plain, json.loads(pose) if pose else NO_POSE, filled, crops))
        filled += 1 + crops
    embeddings = np.frombuffer(b"".join(part for row in found for part in row[-2:]), EMBEDDING_TYPE)
    # Pages that nothing has been written to take no RAM.
    pool = np.empty((int(filled * _ROOM), len(embeddings) // max(filled, 1)), np.float32)
    pool[:filled] = embeddings.reshape(filled, pool.shape[1])
    return EmbeddingTable(np.array(rows, _ROW_TYPE), pool, filled)


def packed_embedding(embedding: NDArray[Any]) -> bytes:
    return embedding.astype(EMBEDDING_TYPE).tobytes()


def unpacked_embedding(content: bytes) -> Floats:
    return np.frombuffer(content, EMBEDDING_TYPE).astype(np.float32)
