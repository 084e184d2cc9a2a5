"""The state of the stream that is the present: its tokens, its places and its map."""

import numpy as np

from mmmem.backends.models import Models
from mmmem.memory.occupancy import Map, as_map
from mmmem.memory.tokens import Tokens, as_tokens
from mmmem.recall.abstract import abstract_slots, in_world
from mmmem.recall.fifo import present_stream
from mmmem.recall.locating import thing_rows
from mmmem.recall.scope import Scope
from mmmem.recall.shortlist import at_its_end
from mmmem.settings import Settings
from mmmem.store.store import Store
from mmmem.values import Place


def tokens_of(scope: Scope, models: Models, settings: Settings) -> Tokens:
    if (stream := present_stream(at_its_end(scope))) is None:
        keys, _ = models.encoder.encode_pictures([np.zeros((8, 8, 3), np.uint8)])
        return as_tokens([], [], settings, keys.shape[1])
    tiers = scope.store.streams.hierarchy(stream)
    recent, places = tiers.spatial.entries, tiers.places.features()
    slots = in_world(scope, abstract_slots(scope, settings.abstract), stream.world)
    things = thing_rows(scope.store, stream.world if settings.things.tokens else None)
    return as_tokens(recent, slots, settings, scope.table.pooled.shape[1], places, things)


def places_of(scope: Scope) -> list[Place]:
    if (stream := present_stream(at_its_end(scope))) is None:
        return []
    return scope.store.streams.hierarchy(stream).places.places(stream.name, stream.world)


def map_of(store: Store, source: str | None) -> Map | None:
    streams = [store.streams.named(source)] if source else store.streams.all()
    posed = (stream for stream in streams if stream.world)
    last = max(posed, key=lambda stream: stream.last_write, default=None)
    world = last and last.world
    return as_map(tiles, world) if world and (tiles := store.maps.tiles(world)) else None
