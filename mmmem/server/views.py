"""The JSON that the web page draws: tiers, timeline, moments and map. It needs no model."""

import math
from base64 import b64encode
from dataclasses import asdict
from typing import Any

import numpy as np

from mmmem.errors import InputError
from mmmem.memory.spatial.occupancy import as_map, tiles_around
from mmmem.retrieval.view import View
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.keyframes import Keyframe
from mmmem.types import Query

Json = dict[str, Any]
MOST_PATH_POINTS, MOST_MARKS, MAP_METRES = 600, 400, 30


def tiers(store: Store, source: str) -> Json:
    with store.snapshot():
        stream = store.streams.named(source)
        recent = store.keyframes.before(stream.id, count=stream.settings.spatial.frames)
        keyframes, events = store.keyframes.counts(stream.id)
        slots = [
            {"start": slot.spans[0].start, "end": slot.spans[-1].end, "time": slot.time}
            | {"weight": slot.weight, "keyframe": _id_at(store, stream, slot.time)}
            for slot in store.states.slots(stream)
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
            "fifo": [{"keyframe": each.id, "time": each.time} for each in recent[::-1]],
            "slot_count": stream.settings.abstract.slots,
            "slots": slots,
            "gaps": [asdict(gap) for gap in store.keyframes.gaps(stream.id)],
        }


def timeline(store: Store, source: str, count: int, before: float) -> list[Json]:
    """Returns the last `count` events that began before `before` seconds, newest first."""
    with store.snapshot():
        stream = store.streams.named(source)
        last = _keyframe_at(store, stream, math.nextafter(before, -math.inf))
        if last is None or last.start >= before:
            return []
        numbers = store.keyframes.events_up_to((stream.id, last.event), count)
        return [_event(store, stream, number) for number in numbers]


def _event(store: Store, stream: Stream, number: int) -> Json:
    keyframes = store.keyframes.of_event((stream.id, number))
    # The first frame is often a cut or a thing half in view.
    settled = min(keyframes[0].start + 2, (keyframes[0].start + keyframes[-1].end) / 2)
    shown = next(each for each in reversed(keyframes) if each.start <= settled)
    span = {"start": keyframes[0].start, "end": keyframes[-1].end, "time": shown.time}
    text = store.texts.description((stream.id, number))[0]
    return {"event": number, "keyframe": shown.id, "text": text} | span


def moment_at(store: Store, source: str, time: float) -> Json:
    """Returns the keyframe that covers `time`, and the times of its two neighbours."""
    with store.snapshot():
        stream, keyframes = store.streams.named(source), store.keyframes
        if (shown := _keyframe_at(store, stream, time + 0.001)) is None:
            raise InputError(f"{stream.name} has no frames")
        view = View.of(store, Query(sources=(source,)), keyframes.with_id(shown.id))
        earlier = keyframes.before(stream.id, math.nextafter(shown.time, -math.inf))
        return {
            "moment": view.moment(0, 0).to_json(),
            "previous": next((each.time for each in earlier), None),
            "next": next((each.time for each in keyframes.after(stream.id, shown.time)), None),
        }


def top_down_map(store: Store, source: str) -> Json:
    """Returns the camera's path, and the occupancy map and located things around its end."""
    stream = store.streams.named(source)
    world, recent = stream.world or "", store.states.hierarchy(stream).recent
    pose = recent[-1].pose if recent else ()
    path = [numbers[:2] for numbers in store.keyframes.path(stream.id, MOST_PATH_POINTS)]
    tiles = store.worlds.tiles(world, tiles_around(path[-1], MAP_METRES) if path else ())
    known = as_map(tiles, world) if tiles else None
    things = [each for each in store.worlds.things(world) if each.is_confirmed]
    return {
        "world": stream.world,
        "path": np.round(path, 2).tolist(),
        "pose": list(pose) if any(pose) else None,
        "things": [each.position[:2].round(2).tolist() for each in things[-MOST_MARKS:]],
        "map": known
        and {"corner": known.corner, "cell": known.cell, "shape": known.cells.shape}
        | {"cells": b64encode(known.cells.tobytes()).decode()},
    }


def _keyframe_at(store: Store, stream: Stream, time: float) -> Keyframe | None:
    """Returns the last keyframe up to `time`, or else the stream's first."""
    keyframes = store.keyframes
    return next(iter(keyframes.before(stream.id, time) or keyframes.after(stream.id, time)), None)


def _id_at(store: Store, stream: Stream, time: float) -> int:
    return keyframe.id if (keyframe := _keyframe_at(store, stream, time)) else 0
