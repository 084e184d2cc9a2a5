"""What frames with depth and poses have shown of one world: its things and its occupancy map."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mmmem.config.settings import MapSettings
from mmmem.memory.spatial.occupancy import Scan, Tiles, integrate, scan_of
from mmmem.memory.spatial.things import Encode, Thing, track
from mmmem.perception.depth_regions import find_regions
from mmmem.perception.regions import regions_in
from mmmem.types import Frame

if TYPE_CHECKING:
    from mmmem.backends.protocols import Proposer

_CELLS_WORTH_A_SCAN = 2


@dataclass
class World:
    things: list[Thing] = field(default_factory=list)
    tiles: Tiles = field(default_factory=dict)
    changed: dict[Thing, None] = field(default_factory=dict)
    """The things that were added or changed, in order."""
    scans: dict[float, Scan] | None = None
    """If it is set, it gets those that changed the map, by time. They can draw the map again."""
    proposer: "Proposer | None" = None
    """Without one, a thing is what stands out in depth."""

    def write(
        self, frame: Frame, stream: int, settings: MapSettings, encode: Encode, is_new_view: bool
    ) -> None:
        """Takes a frame, which adds nothing unless it has depth and a pose."""
        if not (frame.depth and frame.pose):
            return
        scan = scan_of(frame.depth, frame.pose, settings)
        if integrate(self.tiles, scan) >= _CELLS_WORTH_A_SCAN and self.scans is not None:
            self.scans[frame.time] = scan
        if not self.proposer:
            regions = find_regions(frame.depth, frame.pose)
        elif is_new_view:
            boxes = self.proposer.propose(frame.picture)
            regions = regions_in(boxes, frame.depth, frame.pose, settings.floor)
        else:
            regions = []
        self.changed |= dict.fromkeys(track(self.things, regions, frame, stream, encode))
