"""Copies the rows of one stream from another memory, under the number that it has here."""

from dataclasses import replace
from functools import partial

from mmmem.memory.hierarchy import Hierarchy
from mmmem.memory.slots import Slot
from mmmem.store.database import Database
from mmmem.store.store import Store
from mmmem.store.streams import Stream


def copy_row(source: Database, target: Database, table: str, row_id: int, **changes: object) -> int:
    """Returns its new id."""
    columns = source.until_changed(("columns", table), partial(_columns_but_id, source, table))
    names, marks = ", ".join(columns), ", ".join("?" * len(columns))
    (row,) = source.run(f"SELECT {names} FROM {table} WHERE rowid = ?", row_id)
    changed = dict(zip(columns, row, strict=True)) | changes
    insert = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks}) RETURNING rowid"
    return int(target.value(insert, *changed.values()))


def copy_rows_of(
    theirs: Stream, source: Database, target: Database, table: str, **changes: object
) -> None:
    for (row_id,) in source.run(f"SELECT rowid FROM {table} WHERE stream = ?", theirs.id):
        copy_row(source, target, table, row_id, **changes)


def copy_contents(
    other: Store, theirs: Stream, store: Store, ours: Stream, first_event: int = 0
) -> None:
    """All but the stream's row, its state and its passes. Objects are found again on demand."""
    copy_pictures(other, theirs, store, ours, first_event)
    sql = "SELECT id FROM texts WHERE stream = ? AND origin != 'caption' ORDER BY id"
    for (old,) in other.database.run(sql, theirs.id):
        copy_text(other.database, store.database, old, ours, None)
    copy_rows_of(theirs, other.database, store.database, "marks", stream=ours.id)


def copy_pictures(
    other: Store, theirs: Stream, store: Store, ours: Stream, first_event: int = 0
) -> None:
    """With their captions, gaps and latent slots."""
    source, target = other.database, store.database
    sql = "SELECT id, event FROM keyframes WHERE stream = ? ORDER BY time"
    for old, event in source.run(sql, theirs.id):
        changes = {"stream": ours.id, "event": event + first_event}
        new = copy_row(source, target, "keyframes", old, **changes)
        copy_row(source, target, "pictures", old, keyframe=new)
    sql = "SELECT id, event FROM texts WHERE stream = ? AND origin = 'caption' ORDER BY id"
    for old, event in source.run(sql, theirs.id):
        copy_text(source, target, old, ours, event + first_event)
    copy_rows_of(theirs, source, target, "gaps", stream=ours.id)
    if jpeg := other.streams.newest_jpeg(theirs):
        store.streams.save_newest_jpeg(ours, jpeg)
    for slot_id, _, _ in other.latent.archive(theirs):
        store.latent.add(ours, _moved(other.latent.get(slot_id), ours), archived=True)
    for tier, ids in other.latent.tiers(theirs).items():
        slots = (_moved(other.latent.get(each), ours) for each in ids)
        store.latent.set_tier(ours, tier, [store.latent.add(ours, each, False) for each in slots])


def copy_text(
    source: Database, target: Database, old: int, ours: Stream, event: int | None
) -> None:
    new = copy_row(source, target, "texts", old, stream=ours.id, event=event)
    if key := source.value("SELECT key FROM text_keys WHERE id = ?", old):
        target.run("INSERT INTO text_keys VALUES (?, ?)", new, key)


def moved_hierarchy(other: Store, theirs: Stream, ours: Stream) -> Hierarchy:
    hierarchy = other.streams.hierarchy(theirs)
    hierarchy.abstract.slots = [_moved(slot, ours) for slot in hierarchy.abstract.slots]
    return hierarchy


def _columns_but_id(database: Database, table: str) -> list[str]:
    return [row[1] for row in database.run(f"PRAGMA table_info({table})") if row[1] != "id"]


def _moved(slot: Slot, stream: Stream) -> Slot:
    return replace(slot, spans=tuple(span._replace(stream=stream.id) for span in slot.spans))
