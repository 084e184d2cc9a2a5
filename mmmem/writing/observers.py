"""The streams that one memory is observing, by name."""

from contextlib import ExitStack
from datetime import datetime

from mmmem.backends.models import Models
from mmmem.clock import parse_date
from mmmem.memory.hierarchy import Hierarchy
from mmmem.pictures import Picture
from mmmem.settings import Settings
from mmmem.store.store import Store
from mmmem.values import Depth, Pose
from mmmem.writing.observer import Observer


class Observers:
    def __init__(self, store: Store, models: Models, settings: Settings) -> None:
        self._store, self._models, self._settings = store, models, settings
        self._open: dict[str, Observer] = {}

    def hierarchy(self, name: str) -> Hierarchy | None:
        """The tiers in RAM, while that stream is open."""
        if (observer := self._open.get(name)) is None or observer.failed:
            return None
        observer.writer.refresh()
        return observer.writer.hierarchy

    def begin(self, name: str, start: str | datetime | None) -> None:
        started_at = parse_date(start) if start else None
        self._open[name] = Observer(self._store, name, self._models, self._settings, started_at)

    def observe(
        self,
        name: str,
        picture: Picture,
        time: float | None,
        pose: Pose | None,
        depth: Depth | None,
        gap: str | None,
    ) -> None:
        for other_name, other in self._open.items():
            if pose and other_name != name and other.world == pose.world:
                other.flush()  # of two sightings, the one written last wins
        try:
            self._open[name].observe(picture, time, pose, depth, gap)
        finally:
            if not self._open[name].writer.stream.frames_seen:
                self.close(name)

    def flush(self) -> None:
        for observer in self._open.values():
            observer.flush()

    def close(self, name: str) -> None:
        if observer := self._open.pop(name, None):
            observer.close()

    def close_all(self) -> None:
        with ExitStack() as closing:
            for name in self._open:
                closing.callback(self.close, name)
