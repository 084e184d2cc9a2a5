"""The ways in which a stream's words and sightings give up bytes. Notes and pins give up none."""

from collections.abc import Iterator

from mmmem.store.database import Database
from mmmem.store.marks import touches
from mmmem.store.streams import Stream

_TEXTS = f"""texts WHERE stream = ? AND origin IN ('speech', 'subtitle', 'screen')
             AND NOT {touches("pinned", "texts", "time")}"""
_SIGHTINGS = f"sightings WHERE stream = ? AND NOT {touches('pinned', 'sightings')}"
# With its place in the index of words, and its row.
_TEXT_BYTES = "2 * length(CAST(text AS BLOB)) + 100"
_STEPS = [
    (
        f"length(jpeg) FROM {_TEXTS} AND jpeg IS NOT NULL ORDER BY time",
        "UPDATE texts SET jpeg = NULL",
    ),
    (f"length(key) FROM {_SIGHTINGS} ORDER BY looks, start_time", "DELETE FROM sightings"),
    (
        f"length(key) FROM {_TEXTS} AND length(key) ORDER BY length(text)",
        "UPDATE texts SET key = x''",
    ),
    (f"{_TEXT_BYTES} FROM {_TEXTS} ORDER BY length(text), time", "DELETE FROM texts"),
]


def word_bytes(database: Database, stream: Stream) -> int:
    return sum(
        size for chosen, _ in _STEPS for _, size in database.run(f"SELECT id, {chosen}", stream.id)
    )


def thin_words(database: Database, stream: Stream) -> Iterator[int]:
    """Gives up one thing for each step that the caller takes. The shortest passages say least."""
    for chosen, change in _STEPS:
        for row, size in database.run(f"SELECT id, {chosen}", stream.id):
            database.run(f"{change} WHERE id = ?", row)
            yield size
