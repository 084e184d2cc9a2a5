"""The memory-wide abstract tier, which holds the streams that have ended.

A stream cannot be taken out of it, and folding all again takes long. So a change only discards it,
and it is folded again outside that transaction. Until then, a reader folds it for itself.
"""

from collections.abc import Sequence

from mmmem.memory.folding import fold
from mmmem.memory.slots import Slot
from mmmem.presets import load_settings
from mmmem.settings import AbstractSettings
from mmmem.store.store import Store

_ENDED = "SELECT count(*), total(last_write) FROM streams WHERE complete"


def folded_slots(store: Store) -> list[Slot]:
    if store.meta.is_folded():
        return store.meta.folded_slots()
    return store.database.until_changed("folded", lambda: _fold_all(store))


def fold_in(store: Store, slots: Sequence[Slot], rules: AbstractSettings) -> None:
    if store.meta.is_folded():
        store.meta.set_folded_slots(fold([store.meta.folded_slots(), slots], rules))


def refold(store: Store) -> None:
    store.meta.set_folded_slots(_fold_all(store))


def refold_if_discarded(store: Store) -> None:
    """Call it outside any transaction. After another program's change, it is left for later."""
    if store.meta.is_folded():
        return
    with store.database.snapshot():
        before, slots = (store.meta.erasures(), store.database.run(_ENDED)), _fold_all(store)
    with store.database.transaction():
        if before == (store.meta.erasures(), store.database.run(_ENDED)):
            store.meta.set_folded_slots(slots)


def _fold_all(store: Store) -> list[Slot]:
    ended = (stream for stream in store.streams.all() if stream.complete)
    tiers = (store.streams.hierarchy(stream).abstract.slots for stream in ended)
    return fold(tiers, load_settings(remembered=store.meta.settings()).abstract)
