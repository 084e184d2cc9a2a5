"""Spans that neither a limit nor `forget` may take."""

from collections.abc import Sequence

from mmmem.editing.spans import Stretch
from mmmem.errors import InputError
from mmmem.store.marks import touches
from mmmem.store.store import Store


def pin(store: Store, spans: Sequence[Stretch]) -> None:
    """Pins may hold half of a limit, so that a camera can always go on writing."""
    with store.database.transaction():
        for stream, start, end in spans:
            store.marks.add(stream.id, "pinned", start, end)
        ((count, size),) = store.database.run(
            f"""SELECT count(*), total(length(key) + length(crop_keys) + length(jpeg))
                FROM keyframes JOIN pictures ON keyframe = id
                WHERE {touches("pinned", "keyframes")}"""
        )
        limits = store.meta.limits()
        if 2 * size > (limits.budget or 2 * size) or 2 * count > (
            limits.max_keyframes or 2 * count
        ):
            raise InputError(
                f"the pins would hold {count} keyframes and {size / 1e6:.2f} MB, over half of this "
                "memory's limit; pin less, or give a larger --budget"
            )


def unpin(store: Store, spans: Sequence[Stretch]) -> None:
    with store.database.transaction():
        removed = [store.marks.remove(each.stream.id, "pinned", *each[1:]) for each in spans]
    if not any(removed):
        raise InputError("nothing is pinned there; `info` lists the pins")
