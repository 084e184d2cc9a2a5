"""Counts of what a memory holds, by which the user is told what a change would remove."""

from typing import NamedTuple, Self

from mmmem.store.database import Database
from mmmem.store.marks import touches

_WORDS = "origin IN ('speech', 'subtitle', 'screen')"
_COUNTS = {
    "sources": "streams",
    "keyframes": "keyframes",
    "captions": "texts WHERE origin = 'caption'",
    "passages": f"texts WHERE {_WORDS}",
    "keys of passages": "text_keys",
    "sightings": "sightings",
    "things": "things",
    "map tiles": "map_tiles",
    "latent slots": "latent_slots",
}
_PICTURE_BYTES = """SELECT (SELECT total(length(jpeg)) FROM pictures)
    + (SELECT total(length(jpeg)) FROM texts) + (SELECT total(length(jpeg)) FROM things)
    + (SELECT total(length(jpeg)) FROM newest_pictures)"""


class Contents(NamedTuple):
    counts: dict[str, int]
    picture_bytes: float

    @classmethod
    def of(cls, database: Database) -> Self:
        counts = {
            name: database.value(f"SELECT count(*) FROM {rows}") for name, rows in _COUNTS.items()
        }
        return cls(counts, database.value(_PICTURE_BYTES))

    def lost_in(self, later: "Contents") -> str:
        """In words, what `later` lacks. It is empty if that is nothing."""
        parts = [
            f"{count - later.counts[name]:,} of {count:,} {name}"
            for name, count in self.counts.items()
            if later.counts[name] < count
        ]
        if (lost := self.picture_bytes - later.picture_bytes) > 0:
            parts.append(f"{lost / 1e6:.3g} of {self.picture_bytes / 1e6:.3g} MB of pictures")
        return listed(parts)


def pinned_contents(database: Database) -> tuple[int, float]:
    """The number of pinned keyframes, and their bytes."""
    ((count, size),) = database.run(
        f"""SELECT count(*), total(length(key) + length(crop_keys) + length(jpeg))
            FROM keyframes JOIN pictures ON keyframe = id
            WHERE stream IN (SELECT stream FROM marks WHERE kind = 'pinned')
            AND {touches("pinned", "keyframes")}"""
    )
    return count, size


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
