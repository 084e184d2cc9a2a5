"""The ways in which words and sightings give up bytes. Notes and pins give up none.

`streams` is a JSON list of ids.
"""

from collections.abc import Callable, Iterator

from mmmem.store.database import Database
from mmmem.store.marks import touches

OF_STREAMS = "stream IN (SELECT value FROM json_each(?1))"
_TEXTS = f"""texts WHERE {OF_STREAMS} AND origin IN ('speech', 'subtitle', 'screen')
             AND NOT {touches("pinned", "texts", "time")}"""
_SIGHTINGS = f"sightings WHERE {OF_STREAMS} AND NOT {touches('pinned', 'sightings')}"
# With its place in the index of words, and its row.
_TEXT_BYTES = "2 * length(CAST(text AS BLOB)) + 100"
_STEPS = [
    (
        f"length(jpeg) FROM {_TEXTS} AND jpeg IS NOT NULL ORDER BY stream, time",
        "UPDATE texts SET jpeg = NULL",
    ),
    (f"length(key) FROM {_SIGHTINGS} ORDER BY looks, stream, start_time", "DELETE FROM sightings"),
    (
        f"length(key) FROM text_keys NATURAL JOIN {_TEXTS} ORDER BY stream, time",
        "DELETE FROM text_keys",
    ),
    (f"{_TEXT_BYTES} FROM {_TEXTS} ORDER BY length(text), stream, time", "DELETE FROM texts"),
]


def word_sizes(database: Database, streams: str) -> list[tuple[int, int]]:
    """The stream and the bytes of each thing that can be given up."""
    return [
        row for chosen, _ in _STEPS for row in database.run(f"SELECT stream, {chosen}", streams)
    ]


def lower_word_pictures(
    database: Database, streams: str, lowered: Callable[[bytes], bytes]
) -> Iterator[int]:
    """Lowers one for each step that the caller takes, oldest first, and gives the bytes saved."""
    pictured = f"SELECT id FROM {_TEXTS} AND jpeg IS NOT NULL ORDER BY stream, time"
    for (row,) in database.run(pictured, streams):
        jpeg = database.value("SELECT jpeg FROM texts WHERE id = ?", row)
        if jpeg and len(smaller := lowered(jpeg)) < len(jpeg):
            database.run("UPDATE texts SET jpeg = ? WHERE id = ? AND jpeg = ?", smaller, row, jpeg)
            yield len(jpeg) - len(smaller)


def thin_words(database: Database, streams: str, wanted: float) -> int:
    """Frees about `wanted` bytes, and returns how many it did. The shortest passages say least."""
    freed = 0
    for chosen, change in _STEPS:
        for row, size in database.run(f"SELECT id, {chosen}", streams) if freed < wanted else ():
            database.run(f"{change} WHERE id = ?", row)
            if (freed := freed + size) >= wanted:
                break
    return freed
