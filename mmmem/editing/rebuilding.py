"""Makes the consolidated tiers again from the keyframes that are left."""

from dataclasses import replace
from itertools import groupby

from mmmem.backends.models import Models
from mmmem.pictures import from_jpeg
from mmmem.progress import Progress
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.writing.latent import LatentWrite

_LATENT, _WANTED = "latent", -1


def rebuild_state(store: Store, stream: Stream) -> None:
    if not stream.frames_seen:
        return
    store.streams.save_state(stream, store.streams.rebuilt_state(stream))
    if store.marks.is_forgotten(stream.id, stream.last_time):
        keyframes = store.streams.key_table(stream).id
        jpeg = store.keyframes.jpeg(keyframes[-1]) if keyframes.size else b""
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
    table, seconds = store.streams.key_table(stream), stream.settings.sampling.chunk_seconds
    with Progress(f"Rewriting the slots of {stream.name}", len(table.id), "frames") as bar:
        for _, rows in groupby(range(len(table.id)), lambda row: table.time[row] // seconds):
            jpegs = {}
            for row in rows:
                jpeg = store.keyframes.jpeg(table.id[row])
                features = table.features(row, stream.world)
                frame = replace(features.frame, picture=from_jpeg(jpeg))
                jpegs[replace(features, frame=frame)] = jpeg
            write = LatentWrite(store, replace(stream, last_time=frame.time), jpegs, models)
            with store.database.transaction():
                write.save()
            bar.advance(len(jpegs))
