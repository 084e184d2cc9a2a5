"""The user's own facts, each at a time."""

from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.editing.spans import one_stretch
from mmmem.recall.query import checked_text
from mmmem.store.store import Store
from mmmem.values import Origin, Passage, Query
from mmmem.writing.words import save_passages


def add_note(store: Store, text: str, when: Query, corrects: bool, models: Models) -> Passage:
    """A correction of an instant is one of the whole event that it falls in."""
    stream, start, end = one_stretch(store, when)
    if when.after is None:
        start = end = min(end, stream.end_time)
    if corrects and start == end:
        sql = """SELECT time, end_time FROM events WHERE stream = ? AND ? BETWEEN time AND end_time
                 ORDER BY time DESC LIMIT 1"""
        ((start, end),) = store.database.run(sql, stream.id, start) or [(start, end)]
    origin: Origin = "correction" if corrects else "note"
    note = Passage(start, end, checked_text(text, "note"), origin, source=stream.name)
    (note_id,) = save_passages(store, stream, [(note, None)], "user", models)
    return replace(note, id=note_id)
