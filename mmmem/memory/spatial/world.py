"""The things and the occupancy map of one coordinate frame, in RAM."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch

from mmmem.config.settings import MapSettings
from mmmem.memory.spatial.occupancy import Tiles, integrate
from mmmem.memory.spatial.things import Encode, Thing, track
from mmmem.memory.tokens import Row
from mmmem.perception.regions import find_regions
from mmmem.types import Frame, unit_length


@dataclass
class World:
    things: list[Thing] = field(default_factory=list)
    tiles: Tiles = field(default_factory=dict)
    changed: dict[Thing, None] = field(default_factory=dict)
    """The things that were added or changed, in order."""

    def write(self, frame: Frame, stream: int, settings: MapSettings, encode: Encode) -> None:
        """Takes a frame, which adds nothing unless it has depth and a pose."""
        if frame.depth and frame.pose:
            integrate(self.tiles, frame.depth, frame.pose, settings)
            regions = find_regions(frame.depth, frame.pose)
            self.changed |= dict.fromkeys(track(self.things, regions, frame, stream, encode))


def thing_rows(things: Iterable[Thing]) -> list[Row]:
    """Those that are still there, as rows of `Tokens`."""
    return [
        (
            torch.from_numpy(unit_length(thing.embedding)),
            thing.time,
            (*thing.position.tolist(), 0, 0, 0, 0),
        )
        for thing in things
        if not thing.is_gone
    ]
