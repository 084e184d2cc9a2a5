"""The parts of a memory's database under one handle."""

from pathlib import Path

from mmmem.store.database import Database
from mmmem.store.evictions import Evictions
from mmmem.store.gaps import Gaps
from mmmem.store.index.index import Index
from mmmem.store.keyframes import Keyframes
from mmmem.store.latent import LatentSlots
from mmmem.store.lock import WriteLocks
from mmmem.store.maps import Maps
from mmmem.store.marks import Marks
from mmmem.store.meta import Meta
from mmmem.store.passages import Passages
from mmmem.store.passes import Passes
from mmmem.store.sightings import Sightings
from mmmem.store.streams import Stream, Streams
from mmmem.store.texts import Texts
from mmmem.store.things import Things


class Store:
    def __init__(self, folder: Path | None, create: bool = True, migrate: bool = True) -> None:
        self.database = Database(folder, create, migrate)
        self.locks = WriteLocks(folder)
        self.meta = Meta(self.database)
        self.index = Index(self.database, self.meta)
        self.streams = Streams(self.database)
        self.keyframes = Keyframes(self.database, self.meta.erasures)
        self.latent = LatentSlots(self.database)
        self.gaps = Gaps(self.database)
        self.texts = Texts(self.database)
        self.passages = Passages(self.database)
        self.passes = Passes(self.database)
        self.marks = Marks(self.database)
        self.sightings = Sightings(self.database)
        self.things = Things(self.database)
        self.maps = Maps(self.database)
        self.evictions = Evictions(self.database)
        self.live_measured_at = 0
        """The size of the database when this handle last added up its cameras' bytes."""

    def fingerprints(self, stream: Stream) -> set[str]:
        """Of its file as it is, and as it was before it grew or was tagged anew."""
        return (
            {stream.fingerprint, *self.passes.earlier(stream.id)} if stream.fingerprint else set()
        )

    def stream_with_any(self, fingerprints: set[str]) -> Stream | None:
        known = next(filter(None, map(self.streams.with_fingerprint, fingerprints)), None)
        ids = {stream for each in fingerprints for stream in self.passes.streams_that_were(each)}
        return known or next(map(self.streams.with_id, ids), None)

    def versions_of(self, stream: Stream, fingerprints: set[str]) -> list[Stream]:
        """Its streams of the recording that `stream`, which has had these fingerprints, is of."""
        found = [self.stream_with_any(fingerprints), *self.streams.versions_of(stream)]
        return list({each.id: each for each in found if each}.values())
