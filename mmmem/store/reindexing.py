"""Moves a memory to another encoder. The embeddings change in one commit, once all are ready."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from mmmem.backends.protocols import Encoder
from mmmem.config.settings import Settings
from mmmem.errors import InputError, StoreError
from mmmem.io.journal import digest
from mmmem.io.paths import private_file, private_folder
from mmmem.io.terminal import Progress
from mmmem.store.database import connect
from mmmem.store.forgetting import WAITING_EMBEDDINGS
from mmmem.store.store import Store


def reindex(store: Store, encoder: Encoder, settings: Settings) -> None:
    """Resumes after an interruption. The caller holds the ingest lock."""
    if not store.keyframes.have_images():
        raise InputError(
            "features that came without images cannot be encoded anew; observe them again"
        )
    batch_size = settings.encoder.batch_size
    with _waiting_embeddings(store, encoder) as waiting:
        _encode_missing(store, waiting, encoder, batch_size)
        with store.write():
            _encode_missing(store, waiting, encoder, batch_size)  # added meanwhile
            for row in waiting.execute("SELECT * FROM keys"):
                store.keyframes.set_embeddings(*row)
            store.index.files.withdraw()
            store.worlds.reencode(encoder)
            store.names.reencode(encoder)
            store.meta.set_encoder(encoder.identity)
            store.meta.set_settings_but_limits(settings)
            _rebuild_tiers(store)
            store.meta.count_erasure()  # the old embeddings must be scrubbed


@contextmanager
def _waiting_embeddings(store: Store, encoder: Encoder) -> Iterator[apsw.Connection]:
    """Opens a separate database for the new embeddings, since the budget has no room for them."""
    folder, identity = store.folder, encoder.identity
    name = digest(identity.backend, identity.revision, identity.preprocessing)
    path = Path(folder, WAITING_EMBEDDINGS, f"{name}.sqlite") if folder else None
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
                embeddings = store.keyframes.reencoded(ids[start : start + size], encoder, size)
                waiting.executemany("INSERT INTO keys VALUES (?, ?, ?)", embeddings)
            bar.advance(len(embeddings))


def _rebuild_tiers(store: Store) -> None:
    streams = store.streams.all()
    with Progress("Consolidating", len(streams), "streams") as bar:
        for stream in streams:
            store.tracks.clear(stream)
            store.latent.discard(stream)
            store.states.rebuild(stream)
            bar.advance()
    store.states.reconsolidate()
