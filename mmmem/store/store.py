"""One handle on a memory's database: its tables, its locks and its transactions."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import Timeout

from mmmem.config import plugins
from mmmem.errors import LockedError, StaleError, StoreError
from mmmem.io.journal import digest
from mmmem.io.paths import file_lock
from mmmem.store.budget import Budget
from mmmem.store.database import Database
from mmmem.store.files import Files
from mmmem.store.index.index import Index
from mmmem.store.marks import Marks
from mmmem.store.meta import Meta
from mmmem.store.passes import Passes
from mmmem.store.streams import Stream, Streams
from mmmem.store.tiers import Tier
from mmmem.store.tiers.alert_clips import AlertClips
from mmmem.store.tiers.experiences import Experiences
from mmmem.store.tiers.keyframes import Keyframes
from mmmem.store.tiers.latent import LatentSlots
from mmmem.store.tiers.names import Names
from mmmem.store.tiers.sounds import Sounds
from mmmem.store.tiers.states import States
from mmmem.store.tiers.summaries import Summaries
from mmmem.store.tiers.texts import Texts
from mmmem.store.tiers.tracks import Tracks
from mmmem.store.tiers.worlds import Worlds

_TIERS = "store/tiers"
AnyTier = TypeVar("AnyTier", bound=Tier)


class WriteLocks:
    """File locks between programs. The system releases those of a process that dies."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def for_files(self) -> AbstractContextManager[None]:
        return self._held("ingest", f"another ingester is writing to {self._folder}")

    def for_stream(self, name: str) -> AbstractContextManager[None]:
        return self._held(digest(name), f"another program is writing {name!r} to {self._folder}")

    def for_erasing(self, wait: bool = True) -> AbstractContextManager[None]:
        """Forgetting and backups take turns, since each would leave the other unfinished."""
        return self._held("erase", f"another program is rewriting {self._folder}", wait)

    @contextmanager
    def _held(self, name: str, refusal: str, wait: bool = False) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        try:
            lock = file_lock(self._folder / f".{name}.lock", -1 if wait else 0)
            lock.acquire()
        except Timeout:
            raise LockedError(f"{refusal}; wait for it to finish, or stop it") from None
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder} ({error.strerror}); check its permissions"
            ) from None
        try:
            yield
        finally:
            lock.release()


class Revision:
    """The version of the memory that was read. Forgetting or rewriting makes it stale."""

    def __init__(self, meta: Meta) -> None:
        self._meta, self.number = meta, meta.erasures()

    def is_stale(self) -> bool:
        return self.number != self._meta.erasures()


class Store:
    def __init__(self, folder: Path | None, create: bool = True, migrate: bool = True) -> None:
        """Without a `folder` it is in RAM. Without `migrate`, an older file is left unchanged."""
        self.folder, self.database = folder, Database(folder, create, migrate)
        self.locks = WriteLocks(folder)
        self.meta = Meta(self.database)
        self.streams = Streams(self.database)
        self.marks = Marks(self.database)
        self.passes = Passes(self.database)
        self.files = Files(self.database)
        self.index = Index(self.database, self.meta)
        self.budget = Budget(self)
        kinds = [plugins.module_in(_TIERS, name).TIER for name in plugins.names_in(_TIERS)]
        self.tiers: list[Tier] = [kind(self) for kind in sorted(kinds, key=attrgetter("order"))]
        self.keyframes, self.states = self.tier(Keyframes), self.tier(States)
        self.texts, self.tracks = self.tier(Texts), self.tier(Tracks)
        self.worlds, self.latent = self.tier(Worlds), self.tier(LatentSlots)
        self.summaries, self.alert_clips = self.tier(Summaries), self.tier(AlertClips)
        self.experiences = self.tier(Experiences)
        self.sounds, self.names = self.tier(Sounds), self.tier(Names)
        for tier in self.tiers:
            if tier.schema and not all(map(self.database.columns, tier.tables)):
                self.database.add_tables(tier.schema)

    def tier(self, kind: type[AnyTier]) -> AnyTier:
        return next(tier for tier in self.tiers if isinstance(tier, kind))

    def snapshot(self) -> AbstractContextManager[None]:
        """Gives a consistent view while other programs write."""
        return self.database.snapshot()

    def revision(self) -> Revision:
        return Revision(self.meta)

    @contextmanager
    def write(self, read: Revision | None = None) -> Iterator[None]:
        """A transaction that enforces the budget before it commits.

        If the revision `read` is stale, it raises `StaleError` and writes nothing, because results
        that were computed from it could bring back forgotten data.
        """
        with self.database.transaction():
            if read and read.is_stale():
                raise StaleError("another program has changed the memory; try again")
            yield
            self.budget.enforce()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """A transaction that overwrites what it deletes, and makes every revision stale."""
        self.database.run("PRAGMA secure_delete = ON")
        with self.database.transaction():
            yield
            self.meta.set_listed("alerts", self.remembered_alerts(self.meta.listed("alerts")))
            self.texts.rebuild_index()
            self.meta.count_erasure()

    def repair(self, change: Callable[..., object], *arguments: object) -> None:
        """Commits a change, and makes other programs reload what they hold in RAM."""
        with self.database.transaction():
            change(*arguments)
            self.meta.count_rewrite()

    def copy_stream(
        self, other: "Store", theirs: Stream, ours: Stream, first_event: int = 0
    ) -> None:
        """Copies every tier, the marks and the earlier fingerprints of another memory's stream."""
        for tier in self.tiers:
            tier.copy(other, theirs, ours, first_event)
        self.database.copy_rows(other.database, "marks", "stream = ?", theirs.id, stream=ours.id)
        for fingerprint in other.streams.fingerprints(theirs) - {theirs.fingerprint}:
            self.streams.add_earlier_fingerprint(ours.id, fingerprint)

    def clear_frames(self, stream: Stream) -> None:
        """Removes a stream's keyframes and all derived data. Passages, notes and marks stay."""
        for tier in self.tiers:
            if tier.follows_frames:
                tier.clear(stream)

    def remembered_alerts(self, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Drops the alerts whose moments are forgotten, and blanks quoted text that is gone."""
        kept = []
        for alert in alerts:
            moment = alert["moment"]
            stream = self.streams.with_name(moment["source"])
            if stream and not self.marks.is_forgotten(stream.id, moment["time"]):
                is_quotable = not moment.get("text") or self.texts.has(stream.id, moment["text"])
                is_quotable = is_quotable or moment["text"] in self.names.kinds()
                kept.append(alert if is_quotable else alert | {"moment": moment | {"text": ""}})
        return kept

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
