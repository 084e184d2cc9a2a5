"""Things on disk, each in one world."""

import json
import math
from collections.abc import Iterable, Sequence

import numpy as np

from mmmem.memory.things import Thing
from mmmem.pictures import shrink, to_jpeg
from mmmem.store.database import Database
from mmmem.store.key_table import KEY_TYPE
from mmmem.values import Pose

_CROP_SIDE, _CROP_QUALITY = 112, 70
_PLAIN = (
    "id",
    "size",
    "is_furniture",
    "clarity",
    "crop_time",
    "stream",
    "first_time",
    "time",
    "sightings",
    "misses",
)
_EVERYWHERE = (-math.inf, -math.inf), (math.inf, math.inf)


class Things:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_world(self, world: str, box: Sequence[Sequence[float]] = _EVERYWHERE) -> list[Thing]:
        """Those between the box's two corners, the one seen last at the end."""
        (left, front), (right, back) = box
        rows = self._database.run(
            f"""SELECT x, y, z, seen_from, key, {", ".join(_PLAIN)} FROM things
                WHERE world = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ?
                ORDER BY last_write, time, id""",
            *(world, left, right, front, back),
        )
        return [
            Thing(
                position=np.array([x, y, z]),
                seen_from=Pose.of(json.loads(seen_from), world),
                key=np.frombuffer(key, KEY_TYPE).astype(np.float32),
                **dict(zip(_PLAIN, plain, strict=True)),
            )
            for x, y, z, seen_from, key, *plain in rows
        ]

    def save(self, things: Iterable[Thing], write: int) -> None:
        for thing in things:
            row = {name: getattr(thing, name) for name in _PLAIN}
            row |= dict(zip("xyz", thing.position.tolist(), strict=True))
            row |= {
                "world": thing.seen_from.world,
                "seen_from": json.dumps(np.round(thing.seen_from.numbers(), 6).tolist()),
                "key": thing.key.astype(KEY_TYPE).tobytes(),
            }
            if not thing.misses or thing.id is None:
                row["last_write"] = write
            if thing.crop is not None:
                row["jpeg"] = to_jpeg(shrink(thing.crop, _CROP_SIDE), _CROP_QUALITY)
            if thing.id is None:
                sql = f"INSERT INTO things ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            else:
                sql = (
                    f"UPDATE things SET {', '.join(f'{c} = ?' for c in row)} WHERE id = {thing.id}"
                )
            self._database.run(sql, *row.values())

    def jpeg(self, thing: Thing) -> bytes:
        return bytes(self._database.value("SELECT jpeg FROM things WHERE id = ?", thing.id))
