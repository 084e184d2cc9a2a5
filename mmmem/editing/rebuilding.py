"""Makes the consolidated tiers again from the keyframes that are left."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import torch

from mmmem.backends.models import Models
from mmmem.encoders.gate import ChangeGate
from mmmem.memory.hierarchy import Hierarchy
from mmmem.pictures import from_jpeg
from mmmem.progress import Progress
from mmmem.store.key_table import SKETCHED, KeyTable, load_table
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Features, Frame, Pose
from mmmem.writing.latent import LatentWrite

_NO_PICTURE = np.zeros((1, 1, 3), np.uint8)
_LATENT, _WANTED = "latent", -1


def rebuild_state(store: Store, stream: Stream) -> None:
    """The gate starts afresh, since its thumbnail and background are pictures."""
    if not stream.frames_seen:
        return
    table, hierarchy = _table(store, stream), Hierarchy(stream.settings, stream.id)
    for row in range(len(table.id)):
        hierarchy.write(_features(table, row, stream))
    # Captions go by event numbers, so the next event must get a new one.
    hierarchy.event.number = max(stream.frames_encoded - 1, int(table.event.max(initial=0)))
    gate = ChangeGate(stream.settings.gate)
    store.streams.save_state(stream, hierarchy.state_dict() | gate.state_dict())
    if store.marks.is_forgotten(stream.id, stream.last_time):
        jpeg = store.keyframes.jpeg(table.id[-1]) if table.id.size else b""
        store.streams.save_newest_jpeg(stream, jpeg)


def drop_mixtures(store: Store, stream: Stream, even_if_open: bool = False) -> None:
    """Latent slots, KV blocks and identities carry what came before them, and cannot be unmixed."""
    for table in "latent_slots", "latent_tiers", "sightings":
        store.database.run(f"DELETE FROM {table} WHERE stream = ?", stream.id)
    store.passes.reset(stream.id, "objects")
    if stream.settings.latent.method and (stream.complete or even_if_open):
        store.passes.advance(stream.id, _LATENT, "", _WANTED)


def finish_latent(store: Store, models: Models) -> None:
    for stream in store.streams.all():
        if lacks_latent(store, stream):
            rebuild_latent(store, stream, models)


def lacks_latent(store: Store, stream: Stream) -> bool:
    return store.passes.position(stream.id, _LATENT, "") == _WANTED


def rebuild_latent(store: Store, stream: Stream, models: Models) -> None:
    """From the start, so that an interrupted call can be made again."""
    with store.locks.for_stream(stream.name):
        with store.database.transaction():
            drop_mixtures(store, stream, even_if_open=True)
        _write_latent(store, stream, models)
        store.passes.reset(stream.id, _LATENT)


def _write_latent(store: Store, stream: Stream, models: Models) -> None:
    table, seconds = _table(store, stream), stream.settings.sampling.chunk_seconds
    with Progress(f"Rewriting the slots of {stream.name}", len(table.id), "frames") as bar:
        for _, rows in groupby(range(len(table.id)), lambda row: table.time[row] // seconds):
            jpegs = {}
            for row in rows:
                jpeg, features = store.keyframes.jpeg(table.id[row]), _features(table, row, stream)
                frame = replace(features.frame, picture=from_jpeg(jpeg))
                jpegs[replace(features, frame=frame)] = jpeg
            write = LatentWrite(store, replace(stream, last_time=frame.time), jpegs, models)
            with store.database.transaction():
                write.save()
            bar.advance(len(jpegs))


def _table(store: Store, stream: Stream) -> KeyTable:
    return load_table(store.database, "stream = ? AND event < ?", stream.id, SKETCHED)


def _features(table: KeyTable, row: int, stream: Stream) -> Features:
    time, has_pose = float(table.time[row]), stream.world and table.pose[row].any()
    frame = Frame(
        time,
        _NO_PICTURE,
        float(table.end[row]) - time,
        Pose.of(table.pose[row], stream.world or "") if has_pose else None,
        gap="forgotten" if row and table.start[row] > table.end[row - 1] else None,
    )
    return Features(frame, torch.tensor(table.keys(row)))
