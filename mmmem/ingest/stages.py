"""A pass over a stream that is already stored, which goes on from its last commit."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mmmem.errors import StaleError
from mmmem.io.terminal import Progress
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream


class Commit(NamedTuple):
    save: Callable[[], object] | None
    """Runs inside the transaction. Without it, only the progress is shown."""
    position: float
    """The time from which the stage goes on after it, or `DONE`."""
    reached: float


class Stage(NamedTuple):
    name: str
    version: str
    """How its results are made. When this changes, it starts again."""
    label: str
    commits: Callable[[float], Iterable[Commit]]
    """From that time on. The slow work is done here, outside any transaction."""
    reads_keyframes: bool = False
    """Then its results are refused if anything has been forgotten meanwhile."""

    def position(self, store: Store, stream: Stream) -> float:
        return store.passes.position(stream.id, self.name, self.version)

    def run(self, store: Store, stream: Stream) -> None:
        if (position := self.position(store, stream)) == DONE:
            return
        read = store.revision() if self.reads_keyframes else None
        with Progress(f"{self.label} {stream.name}", stream.end_time, "s", position) as bar:
            for save, following, reached in self.commits(start := position):
                if save:
                    with store.write(read):
                        if store.streams.with_id(stream.id) is None:  # the budget has evicted it
                            return
                        if position != self.position(store, stream):
                            raise StaleError(
                                f"another program has changed {stream.name}; try again"
                            )
                        save()
                        store.passes.advance(stream.id, self.name, self.version, following)
                    position = following
                bar.advance_to(max(start, min(reached, stream.end_time or reached)))
