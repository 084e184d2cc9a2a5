"""Lists the streams a page at a time, with a picture and a line for each. It reads no others."""

from typing import Any, Literal

from mmmem.store.store import Store
from mmmem.store.streams import Stream

Order = Literal["added", "date", "name"]
_ORDERS: dict[Order, str] = {
    "added": "id DESC",
    "date": "unixepoch(started_at) DESC, id DESC",
    "name": "name COLLATE NOCASE",
}
# Openings are often black, or a logo.
_PICTURE_AT = 0.2


def page_of(
    store: Store, name: str, order: Order, offset: int, count: int
) -> tuple[int, list[Stream]]:
    """The number of streams with `name` in their names, and those on one page."""
    having = "FROM streams WHERE instr(lower(name), lower(?))"
    sql = f"SELECT id {having} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
    ids = [each for (each,) in store.database.run(sql, name, count, offset)]
    streams = [stream for stream in map(store.streams.with_id, ids) if stream]
    return store.database.value(f"SELECT count(*) {having}", name), streams


def entry_of(store: Store, stream: Stream) -> dict[str, Any]:
    is_camera, keyframes = stream.fingerprint is None, store.keyframes
    time = stream.end_time * (1 if is_camera else _PICTURE_AT)
    shown = keyframes.before(stream.id, time) or keyframes.after(stream.id, time)
    files = [each for each in store.files.of(stream) if each.state != "duplicate"]
    states = {each.state for each in files}
    if is_camera:
        state = "camera"
    elif "waiting" in states or not stream.complete:
        state = "adding" if "waiting" in states else "unfinished"
    else:
        state = "missing" if states == {"missing"} else "ready"
    return {
        "source": stream.name,
        "seconds": round(stream.expected_end - stream.first_time, 3),
        "started_at": stream.date_of(0),
        "keyframe": shown[0].id if shown else None,
        "summary": _line(store, stream),
        "state": state,
        "detail": " ".join(dict.fromkeys(each.detail for each in files if each.detail)),
        "is_upload": any(each.is_upload for each in files),
    }


def _line(store: Store, stream: Stream) -> str:
    """Until the summary is made, the first sentence or caption stands in."""
    if (outline := store.summaries.of(stream, may_be_outdated=True)) and outline.line:
        return outline.line
    sql = "SELECT text FROM texts WHERE stream = ? AND origin = ? ORDER BY time LIMIT 1"
    texts = (store.database.value(sql, stream.id, o) for o in ("subtitle", "speech", "caption"))
    return str(next(filter(None, texts), ""))[:200]
