"""The slots of a latent method, one row each, so that a commit writes only those that changed."""

import json
from collections.abc import Sequence

import safetensors.torch
import torch

from mmmem.errors import stored_content
from mmmem.memory.slots import Slot, Span
from mmmem.store.database import Database
from mmmem.store.streams import Stream


class LatentSlots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def tiers(self, stream: Stream) -> dict[str, list[int]]:
        """The ids of each tier's slots, in its order."""
        sql = "SELECT name, slots FROM latent_tiers WHERE stream = ?"
        return {name: json.loads(ids) for name, ids in self._database.run(sql, stream.id)}

    def set_tier(self, stream: Stream, name: str, ids: Sequence[int]) -> None:
        sql = "INSERT OR REPLACE INTO latent_tiers VALUES (?, ?, ?)"
        self._database.run(sql, stream.id, name, json.dumps(ids))

    def archive(self, stream: Stream, newest: int = -1) -> list[tuple[int, float, float]]:
        """The id, start and end of each archived slot, oldest first."""
        sql = """SELECT id, start_time, end_time FROM latent_slots
                 WHERE stream = ? AND archived = 1 ORDER BY id DESC LIMIT ?"""
        return self._database.run(sql, stream.id, newest)[::-1]

    def get(self, slot_id: int) -> Slot:
        return _unpack(
            self._database.value("SELECT tensors FROM latent_slots WHERE id = ?", slot_id)
        )

    def add(self, stream: Stream, slot: Slot, archived: bool) -> int:
        times = slot.spans[0].start, slot.spans[-1].end
        packed = _pack(slot, stream.settings.latent.kv_precision)
        sql = "INSERT INTO latent_slots VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
        return int(self._database.value(sql, stream.id, archived, *times, packed))

    def remove(self, slot_id: int) -> int:
        """Returns its bytes."""
        sql = "DELETE FROM latent_slots WHERE id = ? RETURNING length(tensors)"
        return int(self._database.value(sql, slot_id) or 0)

    def total_bytes(self) -> int:
        return int(self._database.value("SELECT total(length(tensors)) FROM latent_slots"))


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
