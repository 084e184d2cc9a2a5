"""The memory-wide abstract tier, which holds the streams that have ended."""

from collections.abc import Sequence

from mmmem.memory.folding import fold
from mmmem.memory.slots import Slot
from mmmem.presets import load_settings
from mmmem.settings import AbstractSettings
from mmmem.store.store import Store


def fold_in(store: Store, slots: Sequence[Slot], rules: AbstractSettings) -> None:
    store.meta.set_folded_slots(fold([store.meta.folded_slots(), slots], rules))


def refold(store: Store) -> None:
    ended = (stream for stream in store.streams.all() if stream.complete)
    tiers = (store.streams.hierarchy(stream).abstract.slots for stream in ended)
    rules = load_settings(remembered=store.meta.settings()).abstract
    store.meta.set_folded_slots(fold(tiers, rules))
