"""What the page shows of a memory. Nothing here needs a model."""

import json
from base64 import b64encode
from dataclasses import asdict
from typing import Any

import numpy as np

from mmmem.errors import InputError
from mmmem.memory.occupancy import as_map, tiles_around
from mmmem.recall.scope import Scope
from mmmem.store.key_table import load_table
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Query

Json = dict[str, Any]
MOST_PATH_POINTS, MOST_MARKS, MAP_METRES = 600, 400, 30


def tiers(store: Store, source: str) -> Json:
    with store.database.snapshot():
        stream, run = store.streams.named(source), store.database.run
        recent = run(
            "SELECT id, time FROM keyframes WHERE stream = ? ORDER BY time DESC LIMIT ?",
            *(stream.id, stream.settings.spatial.frames),
        )
        keyframes, events = run(
            "SELECT count(*), count(DISTINCT event) FROM keyframes WHERE stream = ?", stream.id
        )[0]
        slots = [
            {"start": slot.spans[0].start, "end": slot.spans[-1].end, "time": slot.time}
            | {"weight": slot.weight, "keyframe": _keyframe_at(store, stream, slot.time)}
            for slot in store.streams.hierarchy(stream).abstract.slots
        ]
        return {
            "source": stream.name,
            "started_at": stream.date_of(0),
            "start": stream.first_time,
            "end": stream.end_time,
            "has_poses": stream.world is not None,
            "frames_seen": stream.frames_seen,
            "keyframes": keyframes,
            "events": events,
            "captions": len(store.texts.captions(stream.id)),
            "fifo_size": stream.settings.spatial.frames,
            "fifo": [{"keyframe": keyframe, "time": time} for keyframe, time in recent[::-1]],
            "slot_count": stream.settings.abstract.slots,
            "slots": slots,
            "gaps": [asdict(gap) for gap in store.gaps.of(stream.id)],
        }


def timeline(store: Store, source: str, count: int, before: float) -> list[Json]:
    """The last events that began before that time, newest first."""
    with store.database.snapshot():
        stream, run = store.streams.named(source), store.database.run
        last = _keyframe_at(store, stream, np.nextafter(before, -np.inf))
        numbers = run(
            """SELECT DISTINCT event FROM keyframes WHERE stream = ? AND event <=
               (SELECT event FROM keyframes WHERE id = ? AND start_time < ?)
               ORDER BY event DESC LIMIT ?""",
            *(stream.id, last, before, count),
        )
        return [_event(store, stream, number) for (number,) in numbers]


def _event(store: Store, stream: Stream, number: int) -> Json:
    rows = store.database.run(
        """SELECT id, time, start_time, end_time FROM keyframes INDEXED BY keyframes_by_event
           WHERE stream = ? AND event = ? ORDER BY time""",
        *(stream.id, number),
    )
    # The first frame is often a cut or a thing half in view.
    keyframe, time, *_ = rows[min(2, len(rows) // 2)]
    span = {"start": rows[0][2], "end": rows[-1][3], "time": time}
    text = store.texts.description((stream.id, number))[0]
    return {"event": number, "keyframe": keyframe, "text": text} | span


def moment_at(store: Store, source: str, time: float) -> Json:
    """The keyframe that stands for that time, and the times of those on either side."""
    with store.database.snapshot():
        stream, value = store.streams.named(source), store.database.value
        table = load_table(store.database, "id = ?", _keyframe_at(store, stream, time + 0.001))
        if not table.id.size:
            raise InputError(f"{stream.name} has no pictures")
        at = stream.id, float(table.time[0])
        return {
            "moment": Scope(store, Query(sources=(source,)), table).moment(0, 0).to_json(),
            "previous": value("SELECT max(time) FROM keyframes WHERE stream = ? AND time < ?", *at),
            "next": value("SELECT min(time) FROM keyframes WHERE stream = ? AND time > ?", *at),
        }


def chart(store: Store, source: str) -> Json:
    """The camera's way, and what depth has added around it: the occupancy map and the things."""
    stream = store.streams.named(source)
    world, recent = stream.world or "", store.streams.hierarchy(stream).spatial.entries
    pose = recent[-1].pose if recent else ()
    rows = store.database.run(
        """SELECT pose FROM keyframes WHERE stream = ? AND pose IS NOT NULL
           ORDER BY time DESC LIMIT ?""",
        *(stream.id, MOST_PATH_POINTS),
    )
    path = [json.loads(numbers)[:2] for (numbers,) in rows[::-1]]
    tiles = store.maps.tiles(world, tiles_around(path[-1], MAP_METRES) if path else ())
    known = as_map(tiles, world) if tiles else None
    things = [each for each in store.things.of_world(world) if not each.is_gone]
    return {
        "world": stream.world,
        "path": np.round(path, 2).tolist(),
        "pose": list(pose) if any(pose) else None,
        "things": [each.position[:2].round(2).tolist() for each in things[-MOST_MARKS:]],
        "map": known
        and {"corner": known.corner, "cell": known.cell, "shape": known.cells.shape}
        | {"cells": b64encode(known.cells.tobytes()).decode()},
    }


def _keyframe_at(store: Store, stream: Stream, time: float) -> int:
    """The last one up to that time, or else the first."""
    sql = "SELECT id FROM keyframes WHERE stream = ? AND time <= ? ORDER BY time DESC LIMIT 1"
    first = "SELECT id FROM keyframes WHERE stream = ? ORDER BY time LIMIT 1"
    value = store.database.value
    return int(value(sql, stream.id, float(time)) or value(first, stream.id) or 0)
