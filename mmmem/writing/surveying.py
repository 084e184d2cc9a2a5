"""What a chunk's depth and poses add to the things and the map of its world."""

from collections.abc import Sequence

import numpy as np

from mmmem.backends.protocols import Encoder, Floats
from mmmem.encoders.regions import find_regions
from mmmem.memory.occupancy import RANGE, Tiles, integrate, tiles_around
from mmmem.memory.things import Thing, track
from mmmem.pictures import Picture
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Frame


class Survey:
    """Starts from the store each time, since other streams may share the world."""

    def __init__(
        self, store: Store, stream: Stream, chunk: Sequence[Frame], encoder: Encoder
    ) -> None:
        self._store, self._stream = store, stream
        self._changed: dict[Thing, None] = {}
        self._tiles: Tiles = {}
        views = [(frame, frame.depth, frame.pose) for frame in chunk if frame.depth and frame.pose]
        if not (views and stream.world):
            return

        def encode(crops: Sequence[Picture]) -> Floats:
            return encoder.encode_pictures(crops)[0]

        visited = np.array([pose.position[:2] for _, _, pose in views])
        box = np.stack([visited.min(axis=0) - 2 * RANGE, visited.max(axis=0) + 2 * RANGE])
        things = store.things.of_world(stream.world, box.tolist())
        names = {name for _, _, pose in views for name in tiles_around(pose.position)}
        self._tiles = store.maps.tiles(stream.world, names)
        for frame, depth, pose in views:
            integrate(self._tiles, depth, pose, stream.settings.map)
            regions = find_regions(depth, pose)
            self._changed |= dict.fromkeys(track(things, regions, frame, stream.id, encode))

    def save(self) -> None:
        stream = self._stream
        self._store.things.save(self._changed, stream.last_write)
        self._store.maps.save(stream.world or "", self._tiles, stream.id, stream.last_write)
