"""The slots of a latent method, one row each, so that a commit writes only those that changed."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import safetensors.torch
import torch

from mmmem.backends.models import Models
from mmmem.backends.protocols import LatentLLM
from mmmem.errors import stored_content
from mmmem.io.images import from_jpeg
from mmmem.io.terminal import Progress
from mmmem.memory.latent.methods import named_method
from mmmem.memory.latent.tiers import Tiers, pooled, segments
from mmmem.memory.slots import NO_POSE, Slot, Span, in_stream, merge
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, as_ids, is_readable
from mmmem.types import Features

if TYPE_CHECKING:
    from mmmem.store.store import Store

_PASS, _DUE = "latent", -1
_ARCHIVED = f"latent_slots WHERE {OF_STREAMS} AND archived = 1"


class StoredTiers(Tiers):
    """The tiers of a latent method, whose archive stays on disk until a slot is retrieved."""

    def __init__(self, stored: "LatentSlots", stream: Stream, model: LatentLLM) -> None:
        super().__init__(stream.settings.latent, model)
        self._stored, self._stream = stored, stream
        self._loaded = {
            name: {stored.get(id_): id_ for id_ in ids}
            for name, ids in stored.tiers(stream).items()
        }
        self.update((name, list(slots)) for name, slots in self._loaded.items())

    def last_archived(self, count: int) -> list[Slot]:
        rows = self._stored.archive(self._stream, max(0, count - len(self.archived)))
        return [*(self._stored.get(row[0]) for row in rows), *super().last_archived(count)]

    def save(self) -> None:
        """Call it once, inside the transaction that stores the frames."""
        stored, stream = self._stored, self._stream
        for name in self | self._loaded:
            slots, known = self[name], self._loaded.get(name, {})
            for gone in set(known.values()) - set(map(known.get, slots)):
                stored.remove(gone)
            ids = [known.get(slot) or stored.add(stream, slot, archived=False) for slot in slots]
            stored.set_tier(stream, name, ids)
        for slot in self.archived:
            stored.add(stream, slot, archived=True)


class LatentSlots(Tier):
    """A slot depends on all earlier frames, so forgetting rebuilds all slots of the stream."""

    tables, order = ("latent_slots", "latent_tiers"), 5

    def tiers(self, stream: Stream) -> dict[str, list[int]]:
        """Returns the ids of each tier's slots, in order."""
        sql = "SELECT name, slots FROM latent_tiers WHERE stream = ?"
        return {name: json.loads(ids) for name, ids in self._database.run(sql, stream.id)}

    def set_tier(self, stream: Stream, name: str, ids: Sequence[int]) -> None:
        sql = "INSERT OR REPLACE INTO latent_tiers VALUES (?, ?, ?)"
        self._database.run(sql, stream.id, name, json.dumps(ids))

    def archive(self, stream: Stream, newest: int = -1) -> list[tuple[int, float, float]]:
        """Returns the id, start and end of each archived slot, oldest first."""
        sql = """SELECT id, start_time, end_time FROM latent_slots
                 WHERE stream = ? AND archived = 1 ORDER BY id DESC LIMIT ?"""
        return self._database.run(sql, stream.id, newest)[::-1]

    def get(self, slot_id: int) -> Slot:
        sql = "SELECT tensors FROM latent_slots WHERE id = ?"
        return _unpack(self._database.value(sql, slot_id))

    def add(self, stream: Stream, slot: Slot, archived: bool) -> int:
        times = slot.spans[0].start, slot.spans[-1].end
        packed = _pack(slot, stream.settings.latent.kv_precision)
        sql = "INSERT INTO latent_slots VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
        return int(self._database.value(sql, stream.id, archived, *times, packed))

    def remove(self, slot_id: int) -> int:
        """Returns the bytes that it has freed."""
        sql = "DELETE FROM latent_slots WHERE id = ? RETURNING length(tensors)"
        return int(self._database.value(sql, slot_id) or 0)

    def total_bytes(self) -> int:
        return int(self._database.value("SELECT total(length(tensors)) FROM latent_slots"))

    def loaded(self, stream: Stream, models: Models) -> StoredTiers:
        return StoredTiers(self, stream, models.latent_llm(self._store.meta.latent_model()))

    @torch.no_grad()
    def written(
        self, stream: Stream, jpegs: Mapping[Features, bytes], models: Models
    ) -> Callable[[], None]:
        """Runs the latent method on these keyframes, and returns a function that saves them."""
        if not (stream.settings.latent.method and jpegs):
            return lambda: None
        method, tiers = named_method(stream.settings.latent.method), self.loaded(stream, models)
        method.write(tiers, list(_as_slots(stream, jpegs, tiers.model)))

        def save() -> None:
            self._store.meta.set_latent_model(f"{tiers.model.name}@{tiers.model.revision}")
            tiers.save()

        return save

    def discard(self, stream: Stream) -> None:
        """Removes a stream's slots, and records that they must be rebuilt."""
        self.clear(stream)
        if stream.settings.latent.method:
            self._store.passes.advance(stream.id, _PASS, "", _DUE)

    def rebuild_due(self, models: Models) -> None:
        for stream in filter(self._is_due, self._store.streams.all()):
            self._rebuild(stream, models)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, length(tensors) FROM {_ARCHIVED}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        sql = f"SELECT id FROM {_ARCHIVED} ORDER BY id"
        oldest_first = self._database.run(sql, as_ids(streams))
        yield Loss.ARCHIVE, (self.remove(each) for (each,) in oldest_first)

    def forget(self, span: Stretch) -> None:
        """An open stream is locked by its writer, so its slots start again from the next frame."""
        (self.discard if span.stream.complete else self.clear)(span.stream)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        def copied(slot_id: int, archived: bool) -> int:
            return self.add(ours, in_stream([other.latent.get(slot_id)], ours.id)[0], archived)

        for slot_id, _, _ in other.latent.archive(theirs):
            copied(slot_id, archived=True)
        for name, ids in other.latent.tiers(theirs).items():
            self.set_tier(ours, name, [copied(each, archived=False) for each in ids])

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        with self._database.snapshot():
            slots = self._database.run("SELECT id FROM latent_slots WHERE stream = ?", stream.id)
            are_sound = all(is_readable(self.get, each) for (each,) in slots)
        if self._is_due(stream) or not are_sound:
            repair = partial(self._rebuild, stream, models)
            yield f"the latent slots of {stream.name} are unfinished or damaged", repair

    def _is_due(self, stream: Stream) -> bool:
        return self._store.passes.position(stream.id, _PASS, "") == _DUE

    def _rebuild(self, stream: Stream, models: Models) -> None:
        """Always starts from the first keyframe, so that an interrupted call can be repeated."""
        store, seconds = self._store, stream.settings.sampling.chunk_seconds
        table = store.keyframes.of_stream(stream)
        with (
            store.locks.for_stream(stream.name),
            Progress(f"Rewriting the slots of {stream.name}", len(table.id), "frames") as bar,
        ):
            with self._database.transaction():
                self.discard(stream)
            for _, rows in groupby(range(len(table.id)), lambda row: table.time[row] // seconds):
                jpegs = {}
                for row in rows:
                    jpeg = store.keyframes.jpeg(table.id[row])
                    features = table.features(row, stream.world)
                    frame = replace(features.frame, picture=from_jpeg(jpeg))
                    jpegs[replace(features, frame=frame)] = jpeg
                save = self.written(replace(stream, last_time=frame.time), jpegs, models)
                with self._database.transaction():
                    save()
                bar.advance(len(jpegs))
            store.passes.reset(stream.id, _PASS)


def _pack(slot: Slot, kv_precision: str) -> bytes:
    tensors = {
        "mean": slot.mean.half(),
        "facts": torch.tensor([slot.weight, slot.time, *slot.pose], dtype=torch.float64),
        "spans": torch.tensor(slot.spans, dtype=torch.float64),
        "key": None if slot.key is None else slot.key.half(),
        "per_token": slot.per_token,
    }
    if slot.is_kv and kv_precision == "int8":
        scale = (slot.mean.abs().amax(dim=-1, keepdim=True) / 127).clamp(min=1e-6).half()
        tensors |= {"mean": (slot.mean / scale).round().clamp(-127, 127).char(), "scale": scale}
    given = {name: each.contiguous() for name, each in tensors.items() if each is not None}
    return safetensors.torch.save(given)


@stored_content("a latent slot")
def _unpack(content: bytes) -> Slot:
    tensors = safetensors.torch.load(content)
    weight, time, *pose = tensors["facts"].tolist()
    return Slot(
        tensors["mean"].float().mul_(tensors.get("scale", 1)),
        weight,
        tuple(Span(int(stream), start, end) for stream, start, end in tensors["spans"].tolist()),
        time,
        tuple(pose),
        tensors["key"].float() if "key" in tensors else None,
        tensors.get("per_token"),
    )


def _as_slots(stream: Stream, jpegs: Mapping[Features, bytes], model: LatentLLM) -> Iterator[Slot]:
    frames, settings = list(jpegs), stream.settings
    times = [*(each.frame.time for each in frames), stream.last_time + 1 / settings.sampling.fps]
    spans = dict(zip(frames, pairwise(times), strict=True))
    for group in _groups(frames, model.frames_per_grid):
        # Encoding the stored JPEG lets a question that retrieves it reuse the cached tokens.
        images = [from_jpeg(jpegs[each]) for each in group]
        visual, parts = model.visual_tokens(images, [each.frame.time for each in group]), []
        for each in group:
            span = Span(stream.id, *spans[each])
            pose = tuple(each.frame.pose.numbers()) if each.frame.pose else NO_POSE
            seconds = span.end - span.start
            parts.append(Slot(visual.tokens.float(), seconds, (span,), visual.time, pose, each.key))
        yield pooled(merge(parts), settings.latent.frame_side)


def _groups(frames: list[Features], most: int) -> Iterator[Sequence[Features]]:
    """Groups frames of equal size, which a model that encodes frames in pairs requires."""
    for _, alike in groupby(frames, lambda each: each.frame.picture.shape):
        yield from segments(list(alike), most)


TIER = LatentSlots
