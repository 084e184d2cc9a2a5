"""Spans that neither a limit nor `forget` may take."""

import math
from collections.abc import Sequence

from mmmem.editing.spans import Stretch
from mmmem.errors import InputError
from mmmem.store.contents import pinned_contents
from mmmem.store.store import Store


def pin(store: Store, spans: Sequence[Stretch]) -> None:
    """Pins may hold half of a limit, so that a camera can always go on writing."""
    with store.database.transaction():
        for stream, start, end in spans:
            store.marks.add(stream.id, "pinned", start, end)
        (count, size), limits = pinned_contents(store.database), store.meta.limits()
        has_cameras = any(not span.stream.fingerprint for span in spans)
        budget = limits.budget or (limits.live_budget if has_cameras else None)
        if 2 * size > (budget or math.inf) or 2 * count > (limits.max_keyframes or math.inf):
            raise InputError(
                f"the pins would hold {count} keyframes and {size / 1e6:.2f} MB, over half of this "
                "memory's limit; pin less, or give a larger --budget"
            )


def unpin(store: Store, spans: Sequence[Stretch]) -> None:
    with store.database.transaction():
        removed = [store.marks.remove(each.stream.id, "pinned", *each[1:]) for each in spans]
    if not any(removed):
        raise InputError("nothing is pinned there; `info` lists the pins")
