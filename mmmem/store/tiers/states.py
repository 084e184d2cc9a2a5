"""The short-term FIFO and long-term slots of each stream, and the slots of the whole memory.

The whole memory's slots are those of the ended streams, consolidated once more. A stream cannot be
taken out of them, and consolidating everything is slow. So a change only discards them, and they
are rebuilt outside that transaction. Until then, each reader computes them for itself.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor

from mmmem.backends.models import Models
from mmmem.config.presets import load_settings
from mmmem.config.settings import AbstractSettings
from mmmem.errors import stored_content
from mmmem.io.images import from_jpeg
from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.policies import consolidate_streams
from mmmem.memory.slots import Slot, in_stream, slots_from_tensors, slots_to_tensors
from mmmem.store.compression import SMALLEST, no_larger_than, pack, unpack
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, as_ids, is_readable
from mmmem.types import Pose

if TYPE_CHECKING:
    from mmmem.store.store import Store

_ENDED = "SELECT count(*), total(last_write) FROM streams WHERE complete"
_KEYFRAMES = "(SELECT count(*) FROM keyframes WHERE keyframes.stream = streams.id)"
_FEW_KEYFRAMES = 32
"""With at most this many keyframes, an ended stream's state is quickly rebuilt when it is read."""
_TIME_COLUMNS = {"spatial.entries": 0, "abstract.slots": 1, "places.nodes": 0}
"""The tensors of a state whose rows end in a pose, each with the column of that pose's time."""
_COLUMNS = ("stream_states", "tensors"), ("newest_pictures", "jpeg")


class States(Tier):
    tables, order = ("stream_states", "newest_pictures"), 6

    def save(self, stream: Stream, tensors: dict[str, Tensor]) -> None:
        sql = """INSERT INTO stream_states VALUES (?, ?)
                 ON CONFLICT DO UPDATE SET tensors = excluded.tensors"""
        self._database.run(sql, stream.id, pack(tensors, final=stream.complete))

    def save_newest_jpeg(self, stream: Stream, jpeg: bytes) -> None:
        self._database.run("INSERT OR REPLACE INTO newest_pictures VALUES (?, ?)", stream.id, jpeg)

    def get(self, stream: Stream) -> dict[str, Tensor]:
        sql = "SELECT tensors FROM stream_states WHERE stream = ?"
        if (stored := self._database.value(sql, stream.id)) is None:
            return self._rebuilt(stream)
        return unpack(stored)

    def hierarchy(self, stream: Stream) -> Hierarchy:
        hierarchy = Hierarchy(stream.settings, stream.id)
        if stream.frames_seen:
            with stored_content(f"the state of {stream.name}"):
                hierarchy.load_state_dict(self.get(stream))
        return hierarchy

    def newest_jpeg(self, stream: Stream) -> bytes:
        sql = "SELECT jpeg FROM newest_pictures WHERE stream = ?"
        return bytes(self._database.value(sql, stream.id) or b"")

    def slots(self, stream: Stream) -> list[Slot]:
        with stored_content(f"the state of {stream.name}"):
            return slots_from_tensors(self.get(stream)) if stream.frames_seen else []

    def rebuild(self, stream: Stream) -> None:
        if not stream.frames_seen:
            return
        self.save(stream, self._rebuilt(stream))
        if self._store.marks.is_forgotten(stream.id, stream.last_time):
            self._renew_newest(stream)

    def move(self, stream: Stream, moved: Callable[[float, Pose], Pose]) -> None:
        """Replaces every pose in the stream's state by `moved(time, pose)`."""
        state = {name: tensor.clone() for name, tensor in self.get(stream).items()}
        for name, column in _TIME_COLUMNS.items():
            for row in state.get(name, ()):
                if row[-7:].any():
                    pose = moved(float(row[column]), Pose.of(row[-7:].tolist()))
                    row[-7:] = row.new_tensor(pose.numbers())
        state.pop("things.view", None)
        self.save(stream, state)
        if stream.complete:
            self._store.meta.discard_consolidated_slots()

    def consolidated(self) -> list[Slot]:
        """Returns the slots of all streams that have ended."""
        if self._store.meta.is_consolidated():
            return self._store.meta.consolidated_slots()
        return self._database.until_changed("consolidated", self._consolidate_all)

    def consolidate(self, slots: Sequence[Slot], settings: AbstractSettings) -> None:
        """Adds the slots of a stream that has just ended."""
        if (meta := self._store.meta).is_consolidated():
            merged = consolidate_streams([meta.consolidated_slots(), slots], settings)
            meta.set_consolidated_slots(merged)

    def reconsolidate(self) -> None:
        self._store.meta.set_consolidated_slots(self._consolidate_all())

    def consolidate_if_discarded(self) -> None:
        """Call it outside any transaction. It saves nothing if another program writes meanwhile."""
        if self._store.meta.is_consolidated():
            return
        with self._database.snapshot():
            read, ended = self._store.revision(), self._database.run(_ENDED)
            slots = self._consolidate_all()
        with self._database.transaction():
            if not read.is_stale() and ended == self._database.run(_ENDED):
                self._store.meta.set_consolidated_slots(slots)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        ended = f"JOIN streams ON id = stream WHERE {OF_STREAMS} AND complete"
        queries = (f"SELECT stream, length({column}) FROM {t} {ended}" for t, column in _COLUMNS)
        return self._sizes(streams, *queries)

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        yield Loss.DUPLICATES, self._drop_for_short_files(streams)
        yield Loss.SLOTS, self._shrink(streams)
        yield Loss.LAST_IMAGE, self._lower_newest(streams)

    def forget(self, span: Stretch) -> None:
        self.rebuild(self._store.streams.named(span.stream.name))

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        if theirs.frames_seen:
            with stored_content(f"the state of {theirs.name}"):
                slots = slots_from_tensors(state := other.states.get(theirs))
            self.save(ours, state | slots_to_tensors(in_stream(slots, ours.id)))
        if jpeg := other.states.newest_jpeg(theirs):
            self.save_newest_jpeg(ours, jpeg)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        if not is_readable(self.hierarchy, stream):
            repair = partial(self._store.repair, self.rebuild, stream)
            yield f"the tiers of {stream.name} are damaged", repair
        if (newest := self.newest_jpeg(stream)) and not is_readable(from_jpeg, newest):
            yield f"the last frame of {stream.name} is damaged", partial(self._renew_newest, stream)

    def contents(self) -> Counter[str]:
        return self._image_bytes("newest_pictures")

    def _rebuilt(self, stream: Stream) -> dict[str, Tensor]:
        """Replays the stream's keyframes. It has no gate state, which would hold image data."""
        table = self._store.keyframes.of_stream(stream)
        hierarchy = Hierarchy(stream.settings, stream.id)
        for row in range(len(table.id)):
            hierarchy.write(table.features(row, stream.world))
        # Captions refer to event numbers, so the next event must get an unused one.
        hierarchy.event.number = max(stream.frames_encoded - 1, int(table.event.max(initial=0)))
        return hierarchy.state_dict()

    def _renew_newest(self, stream: Stream) -> None:
        last = (keyframes := self._store.keyframes).before(stream.id, stream.last_time)
        self.save_newest_jpeg(stream, keyframes.jpeg(last[0].id) if last else b"")

    def _consolidate_all(self) -> list[Slot]:
        ended = (stream for stream in self._store.streams.all() if stream.complete)
        settings = load_settings(remembered=self._store.meta.settings()).abstract
        return consolidate_streams(map(self.slots, ended), settings)

    def _drop_for_short_files(self, streams: Sequence[Stream]) -> Iterator[int]:
        """A short file's state and last frame take more room than its recompressed keyframes."""
        for table, column in _COLUMNS:
            sql = f"""SELECT stream, length({column}) FROM {table} JOIN streams ON id = stream
                      WHERE {OF_STREAMS} AND complete AND {_KEYFRAMES} <= ?2 ORDER BY stream"""
            for stream, size in self._database.run(sql, as_ids(streams), _FEW_KEYFRAMES):
                self._database.run(f"DELETE FROM {table} WHERE stream = ?", stream)
                yield size

    def _shrink(self, streams: Sequence[Stream]) -> Iterator[int]:
        """Consolidates each ended stream to one slot for every four of its keyframes."""
        size = "SELECT length(tensors) FROM stream_states WHERE stream = ?"
        sql = f"""SELECT stream, length(tensors), {_KEYFRAMES}
                  FROM stream_states JOIN streams ON id = stream
                  WHERE {OF_STREAMS} AND complete AND frames_seen ORDER BY stream"""
        for stream_id, before, keyframes in self._database.run(sql, as_ids(streams)):
            stream = self._store.streams.with_id(stream_id)
            if stream and (hierarchy := self.hierarchy(stream)).shrink(max(1, keyframes // 4)):
                self.save(stream, hierarchy.state_dict())
                yield before - self._database.value(size, stream_id)

    def _lower_newest(self, streams: Sequence[Stream]) -> Iterator[int]:
        sql = f"SELECT stream, jpeg FROM newest_pictures WHERE {OF_STREAMS} AND length(jpeg)"
        for stream, jpeg in self._database.run(sql, as_ids(streams)):
            if (smaller := no_larger_than(jpeg, SMALLEST)) != jpeg:
                sql = "UPDATE newest_pictures SET jpeg = ? WHERE stream = ?"
                self._database.run(sql, smaller, stream)
                yield len(jpeg) - len(smaller)


TIER = States
