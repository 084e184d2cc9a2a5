"""The ways in which a stream's words and sightings give up bytes. Notes and pins give up none."""

from collections.abc import Callable, Iterator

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
    (f"length(key) FROM text_keys NATURAL JOIN {_TEXTS} ORDER BY time", "DELETE FROM text_keys"),
    (f"{_TEXT_BYTES} FROM {_TEXTS} ORDER BY length(text), time", "DELETE FROM texts"),
]


def word_bytes(database: Database, stream: Stream) -> int:
    return sum(
        size for chosen, _ in _STEPS for _, size in database.run(f"SELECT id, {chosen}", stream.id)
    )


def lower_word_pictures(
    database: Database, stream: Stream, lowered: Callable[[bytes], bytes]
) -> Iterator[int]:
    """Lowers one for each step that the caller takes, oldest first, and gives the bytes saved."""
    pictured = f"SELECT id FROM {_TEXTS} AND jpeg IS NOT NULL ORDER BY time"
    for (row,) in database.run(pictured, stream.id):
        jpeg = database.value("SELECT jpeg FROM texts WHERE id = ?", row)
        if jpeg and len(smaller := lowered(jpeg)) < len(jpeg):
            database.run("UPDATE texts SET jpeg = ? WHERE id = ? AND jpeg = ?", smaller, row, jpeg)
            yield len(jpeg) - len(smaller)


def thin_words(database: Database, stream: Stream, wanted: float) -> int:
    """Frees about `wanted` bytes, and returns how many it did. The shortest passages say least."""
    freed = 0
    for chosen, change in _STEPS:
        for row, size in database.run(f"SELECT id, {chosen}", stream.id) if freed < wanted else ():
            database.run(f"{change} WHERE id = ?", row)
            if (freed := freed + size) >= wanted:
                break
    if freed:  # a deletion makes the index of words larger until it is merged
        database.run("INSERT INTO words (words) VALUES ('optimize')")
    return freed
