"""Moves a memory to another encoder. Its keys change in one commit, when all new ones are ready."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import numpy as np

from mmmem.backends.protocols import Encoder
from mmmem.editing.forgetting import WAITING_KEYS
from mmmem.editing.rebuilding import drop_mixtures, rebuild_state
from mmmem.encoders.streaming import encode
from mmmem.errors import StoreError
from mmmem.journal import digest
from mmmem.paths import private_file, private_folder
from mmmem.pictures import from_jpeg
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.store.budget import enforce
from mmmem.store.database import connect
from mmmem.store.folded import refold
from mmmem.store.key_table import KEY_TYPE
from mmmem.store.keyframes import packed_keys
from mmmem.store.store import Store
from mmmem.values import Frame


def reindex(store: Store, encoder: Encoder, settings: Settings) -> None:
    """Resumes after an interruption. The caller holds the ingest lock."""
    with _waiting_keys(store, encoder) as waiting:
        _encode_missing(store, waiting, encoder, settings.encoder.batch_size)
        with store.database.transaction():
            _encode_missing(store, waiting, encoder, settings.encoder.batch_size)  # a camera's
            for row in waiting.execute("SELECT * FROM keys"):
                store.keyframes.set_keys(*row)
            store.index.shelf.withdraw()
            _reindex_things(store, encoder)
            store.meta.set_encoder(encoder.identity)
            store.meta.set_settings_but_limits(settings)
            _rebuild_tiers(store)
            store.meta.count_erasure()  # of the old keys
            enforce(store)


def keys_of(
    store: Store, keyframes: list[int], encoder: Encoder, batch_size: int
) -> list[tuple[int, bytes, bytes]]:
    """The id, key and crops' keys of each that is still there, from its stored picture."""
    jpegs = ((keyframe, store.keyframes.jpeg(keyframe)) for keyframe in keyframes)
    ids = {Frame(0, from_jpeg(jpeg)): keyframe for keyframe, jpeg in jpegs if jpeg}
    boxes = {frame: store.keyframes.boxes(keyframe) for frame, keyframe in ids.items()}
    encoded = encode(list(ids), encoder, batch_size, boxes)
    return [(ids[each.frame], *packed_keys(each)) for each in encoded]


@contextmanager
def _waiting_keys(store: Store, encoder: Encoder) -> Iterator[apsw.Connection]:
    """Beside the database, whose budget has no room for them."""
    folder, identity = store.database.folder, encoder.identity
    name = digest(identity.backend, identity.revision, identity.preprocessing)
    path = Path(folder, WAITING_KEYS, f"{name}.sqlite") if folder else None
    if path:
        private_folder(path.parent)
    try:
        with closing(connect(private_file(path) if path else ":memory:")) as waiting:
            waiting.execute("CREATE TABLE IF NOT EXISTS keys (id INTEGER PRIMARY KEY, key, crops)")
            yield waiting
    except apsw.Error as error:
        way_out = "check the disk, or delete it" if path and path.exists() else "run it again"
        raise StoreError(f"cannot use {path} ({error}); {way_out}") from error


def _encode_missing(store: Store, waiting: apsw.Connection, encoder: Encoder, size: int) -> None:
    done = waiting.execute("SELECT coalesce(max(id), 0) FROM keys").get
    ids = [each for (each,) in store.database.run("SELECT id FROM keyframes WHERE id > ?", done)]
    with Progress("Encoding", len(ids), "keyframes") as bar:
        for start in range(0, len(ids), size):
            with waiting:
                keys = keys_of(store, ids[start : start + size], encoder, size)
                waiting.executemany("INSERT INTO keys VALUES (?, ?, ?)", keys)
            bar.advance(len(keys))


def _reindex_things(store: Store, encoder: Encoder) -> None:
    """Of the crops whose keys were summed, only the clearest is left."""
    for thing, old, jpeg in store.database.run("SELECT id, key, jpeg FROM things"):
        weight = np.linalg.norm(np.frombuffer(old, KEY_TYPE).astype(np.float32))
        key = encoder.encode_pictures([from_jpeg(jpeg)])[0][0] * weight
        sql = "UPDATE things SET key = ? WHERE id = ?"
        store.database.run(sql, key.astype(KEY_TYPE).tobytes(), thing)


def _rebuild_tiers(store: Store) -> None:
    streams = store.streams.all()
    with Progress("Consolidating", len(streams), "streams") as bar:
        for stream in streams:
            drop_mixtures(store, stream, even_if_open=True)
            rebuild_state(store, stream)
            bar.advance()
    refold(store)
