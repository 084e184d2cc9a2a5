"""The things, the occupancy map and its scans of each world on disk."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.errors import stored_content
from mmmem.geometry import Array, moved_pose
from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.memory.spatial.occupancy import (
    BEARINGS,
    CELL,
    RANGE,
    TILE,
    Cells,
    Scan,
    Tiles,
    redrawn,
    tiles_around,
)
from mmmem.memory.spatial.things import Thing
from mmmem.memory.spatial.world import World
from mmmem.store.compression import IMAGE_LEVELS, SMALLEST
from mmmem.store.embeddings import load_table, packed_embedding, unpacked_embedding
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, as_ids, is_readable
from mmmem.types import Pose

if TYPE_CHECKING:
    from mmmem.store.store import Store

_CROP_SIDE, _CROP_QUALITY = 112, 70
_SMALL_CROP_SIDE, _SMALL_CROP_BYTES = 56, 900
_ORIGIN = Pose((0, 0, 0))
_EVERYWHERE = (-math.inf, -math.inf), (math.inf, math.inf)
# The other fields of a thing are stored as they are, in columns of the same names.
_CONVERTED = "position", "points", "seen_from", "embedding", "crop"
_PLAIN = [field.name for field in fields(Thing) if field.name not in _CONVERTED]
# Things that are gone are evicted first, then those seen once, then the rest by age.
_ROWS = f"""(SELECT 'things' AS name, id AS row,
                    length(key) + length(jpeg) + length(points) AS size,
                    stream, (misses = 0) * (1 + (sightings > 1)) AS rank, last_write FROM things
             UNION ALL
             SELECT 'map_tiles', rowid, length(cells) + 30, stream, 2, last_write FROM map_tiles)
            WHERE {OF_STREAMS}"""
_SCANS = f"length(ranges) + length(pose) FROM scans WHERE {OF_STREAMS}"


class Worlds(Tier):
    """A row counts towards the budget of the last stream that saw it."""

    # It comes first, because forgetting needs the poses of the keyframes that are to go.
    tables, order, share = ("things", "map_tiles", "scans"), 1, 0.8

    def things(self, world: str, box: Sequence[Sequence[float]] = _EVERYWHERE) -> list[Thing]:
        """Returns the things between the box's two corners, least recently seen first."""
        (left, front), (right, back) = box
        rows = self._database.run(
            f"""SELECT x, y, z, points, seen_from, key, {", ".join(_PLAIN)} FROM things
                WHERE world = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ?
                ORDER BY last_write, time, id""",
            *(world, left, right, front, back),
        )
        return [
            Thing(
                position=np.array([x, y, z]),
                points=_as_offsets(points, plain[_PLAIN.index("size")]) + np.array([x, y, z]),
                seen_from=Pose.of(json.loads(seen_from), world),
                embedding=unpacked_embedding(embedding),
                **dict(zip(_PLAIN, plain, strict=True)),
            )
            for x, y, z, points, seen_from, embedding, *plain in rows
        ]

    def has_things(self) -> bool:
        return bool(self._database.value("SELECT 1 FROM things LIMIT 1"))

    def tiles(self, world: str, names: Iterable[tuple[int, int]] | None = None) -> Tiles:
        sql = "SELECT x, y, cells FROM map_tiles WHERE world = ?"
        if names is None:
            rows = self._database.run(sql, world)
        else:
            one = f"{sql} AND x = ? AND y = ?"
            rows = [row for name in names for row in self._database.run(one, world, *name)]
        return {(x, y): _as_cells(cells) for x, y, cells in rows}

    def around(self, world: str, poses: Sequence[Pose]) -> World:
        """Loads the part of a world that frames from these poses could change."""
        visited = np.array([pose.position[:2] for pose in poses])
        box = np.stack([visited.min(axis=0) - 2 * RANGE, visited.max(axis=0) + 2 * RANGE])
        names = {name for pose in poses for name in tiles_around(pose.position, RANGE + CELL)}
        return World(self.things(world, box.tolist()), self.tiles(world, names), scans={})

    def save(self, world: World, stream: Stream) -> None:
        for name, cells in world.tiles.items():
            sql = "INSERT OR REPLACE INTO map_tiles VALUES (?, ?, ?, ?, ?, ?)"
            packed = zlib.compress(cells.tobytes())
            self._database.run(sql, stream.world, *name, stream.id, stream.last_write, packed)
        for time, scan in (world.scans or {}).items():
            ranges = zlib.compress(_packed_metres(scan.nearest, scan.clear, scan.hits))
            sql = "INSERT INTO scans VALUES (NULL, ?, ?, ?, ?, 0, ?)"
            self._database.run(sql, stream.id, time, stream.last_write, _json(scan.pose), ranges)
        for thing in world.changed:
            row = {name: getattr(thing, name) for name in _PLAIN} | _place_of(thing)
            row["world"], row["key"] = thing.seen_from.world, packed_embedding(thing.embedding)
            if not thing.misses or thing.id is None:
                row["last_write"] = stream.last_write
            if thing.crop is not None:
                row["jpeg"] = to_jpeg(shrink(thing.crop, _CROP_SIDE), _CROP_QUALITY)
            if thing.id is None:
                self._database.insert("things", row)
            else:
                self._update(thing, row)

    def poses(self, stream: Stream) -> dict[float, Pose]:
        """The poses that its things and scans were seen from, by time."""
        sql = """SELECT time, pose FROM scans WHERE stream = ?1
                 UNION ALL SELECT crop_time, seen_from FROM things WHERE stream = ?1"""
        return {t: Pose.of(json.loads(pose)) for t, pose in self._database.run(sql, stream.id)}

    def move(self, stream: Stream, correction: Callable[[float], Array]) -> None:
        """Moves all that the stream saw by the transform for its time, and draws the map again."""
        world, run = stream.world or "", self._database.run
        for thing in self.things(world):
            if stream.id in (thing.stream, thing.missed_by):
                thing.correct(stream.id, correction)
                self._update(thing, _place_of(thing) | {"misses": thing.misses})
        sql = """SELECT scans.id, stream, time, pose, turn, ranges
                 FROM scans JOIN streams ON streams.id = stream WHERE world = ?
                 ORDER BY scans.last_write, time"""
        before, after = [], []
        for row, seen_by, time, pose, turn, ranges in run(sql, world):
            before.append(scan := _as_scan(ranges, Pose.of(json.loads(pose)), turn))
            if seen_by == stream.id:
                transform = correction(time)
                turn += math.atan2(transform[1, 0], transform[0, 0])
                scan = replace(scan, pose=moved_pose(scan.pose, transform), turn=turn)
                run("UPDATE scans SET pose = ?, turn = ? WHERE id = ?", _json(scan.pose), turn, row)
            after.append(scan)
        tiles = redrawn(old := self.tiles(world), before, after)
        for name in old.keys() - tiles.keys():
            run("DELETE FROM map_tiles WHERE world = ? AND x = ? AND y = ?", world, *name)
        for name, cells in tiles.items():  # a tile stays with the stream that saw it last
            sql = """INSERT INTO map_tiles VALUES (?, ?, ?, ?, ?, ?)
                     ON CONFLICT DO UPDATE SET cells = excluded.cells"""
            run(sql, world, *name, stream.id, stream.last_write, zlib.compress(cells.tobytes()))

    def jpeg(self, thing: Thing) -> bytes:
        return bytes(self._database.value("SELECT jpeg FROM things WHERE id = ?", thing.id))

    def reencode(self, encoder: Encoder) -> None:
        """A thing's embedding is a sum over crops, but only its clearest crop is stored."""
        for thing, old, jpeg in self._database.run("SELECT id, key, jpeg FROM things"):
            weight = np.linalg.norm(unpacked_embedding(old))
            embedding = encoder.encode_pictures([from_jpeg(jpeg)])[0][0] * weight
            sql = "UPDATE things SET key = ? WHERE id = ?"
            self._database.run(sql, packed_embedding(embedding), thing)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, size FROM {_ROWS}", f"SELECT stream, {_SCANS}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        scans = f"SELECT id, {_SCANS} ORDER BY id"
        yield Loss.CROPS, self._evict_rows(streams, scans, "DELETE FROM scans")
        yield Loss.CROPS, self._lower_crops(streams)
        yield Loss.CONTENT, self._drop(streams)

    def forget(self, span: Stretch) -> None:
        """Things and tiles mix many frames, so all within sight of the range's poses go."""
        stream, run = span.stream, self._database.run
        condition = "stream = ? AND pose IS NOT NULL AND end_time >= ? AND start_time <= ?"
        poses = load_table(self._database, condition, stream.id, span.start, span.end).pose
        # A budget may have evicted those keyframes, and kept what they saw.
        own = (pose for time, pose in self.poses(stream).items() if span.start <= time <= span.end)
        places = {(x, y) for x, y, *_ in [*poses.tolist(), *(pose.position for pose in own)]}
        sql = "DELETE FROM scans WHERE stream = ? AND time BETWEEN ? AND ?"
        run(sql, stream.id, span.start, span.end)
        for x, y in places:
            sql = "DELETE FROM things WHERE world = ? AND max(abs(x - ?), abs(y - ?)) <= ?"
            run(sql, stream.world, x, y, 2 * RANGE)
            sql = "DELETE FROM map_tiles WHERE world = ? AND x = ? AND y = ?"
            for tile in tiles_around((x, y), RANGE + 1):
                run(sql, stream.world, *tile)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        changes = {"stream": ours.id, "world": ours.world, "last_write": ours.last_write}
        changes["missed_by"] = None
        for table in self.tables:
            own = {name: changes[name] for name in changes.keys() & self._database.columns(table)}
            self._database.copy_rows(other.database, table, "stream = ?", theirs.id, **own)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        """Depth images are not stored, so a damaged row can only be removed."""
        run = self._database.run
        for table, column, read, name in (
            ("things", "jpeg", from_jpeg, "the image of a thing"),
            ("map_tiles", "cells", _as_cells, "a tile of the map"),
            ("scans", "ranges", _as_scan, "a scan of the map"),
        ):
            sql = f"SELECT rowid, {column} FROM {table} WHERE stream = ?"
            for row, content in run(sql, stream.id):
                if not is_readable(read, content):
                    problem = f"{name} that {stream.name} saw is damaged, and can only be removed"
                    yield problem, partial(run, f"DELETE FROM {table} WHERE rowid = ?", row)

    def contents(self) -> Counter[str]:
        counts = self._counts({"things": "things", "map tiles": "map_tiles"})
        return counts + self._image_bytes("things")

    def _update(self, thing: Thing, row: dict[str, Any]) -> None:
        sql = f"UPDATE things SET {', '.join(f'{c} = ?' for c in row)} WHERE id = ?"
        self._database.run(sql, *row.values(), thing.id)

    def _lower_crops(self, streams: Sequence[Stream]) -> Iterator[int]:
        sql = f"""SELECT id, jpeg FROM things WHERE {OF_STREAMS} AND length(jpeg) > ?2
                  ORDER BY last_write"""
        for thing, jpeg in self._database.run(sql, as_ids(streams), _SMALL_CROP_BYTES):
            smaller = to_jpeg(shrink(from_jpeg(jpeg), _SMALL_CROP_SIDE), IMAGE_LEVELS[SMALLEST][1])
            if len(smaller) < 0.9 * len(jpeg):
                self._database.run("UPDATE things SET jpeg = ? WHERE id = ?", smaller, thing)
                yield len(jpeg) - len(smaller)

    def _drop(self, streams: Sequence[Stream]) -> Iterator[int]:
        sql = f"SELECT name, row, size FROM {_ROWS} ORDER BY rank, last_write, name DESC"
        for table, row, size in self._database.run(sql, as_ids(streams)):
            self._database.run(f"DELETE FROM {table} WHERE rowid = ?", row)
            yield size


def _json(pose: Pose) -> str:
    return json.dumps(np.round(pose.numbers(), 6).tolist())


def _place_of(thing: Thing) -> dict[str, Any]:
    points = _packed_metres(thing.points - thing.position)
    position = dict(zip("xyz", thing.position.tolist(), strict=True))
    return position | {"points": points, "seen_from": _json(thing.seen_from)}


def _packed_metres(*arrays: Array) -> bytes:
    return b"".join(np.round(each * 1000).astype("<i2").tobytes() for each in arrays)


def _as_metres(content: bytes) -> Array:
    return np.asarray(np.frombuffer(content, "<i2") / 1000)


def _as_offsets(content: bytes, size: float) -> Array:
    """A thing from before format 4 has no points, and is taken for a ball."""
    ball = np.vstack([np.eye(3), -np.eye(3)]) * size / 2
    return _as_metres(content).reshape(-1, 3) if content else ball


@stored_content("the map")
def _as_scan(content: bytes, pose: Pose = _ORIGIN, turn: float = 0) -> Scan:
    nearest, clear, hits = np.split(_as_metres(zlib.decompress(content)), [BEARINGS, 2 * BEARINGS])
    return Scan(pose, nearest, clear, hits.reshape(-1, 2), turn)


@stored_content("the map")
def _as_cells(content: bytes) -> Cells:
    return np.frombuffer(zlib.decompress(content), np.int8).reshape(TILE, TILE)


TIER = Worlds
