"""A resumable pass over a stream that is already stored."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mmmem.errors import StaleError
from mmmem.io.terminal import Progress
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream


class Commit(NamedTuple):
    save: Callable[[], object] | None
    """Runs inside the transaction. If it is None, only the progress bar moves."""
    position: float
    """The time at which the stage resumes after this commit, or `DONE`."""
    reached: float


class Stage(NamedTuple):
    name: str
    version: str
    """Identifies how its results are made. When this changes, the stage starts again."""
    label: str
    commits: Callable[[float], Iterable[Commit]]
    """Yields commits from the given time on, and does the slow work outside any transaction."""
    reads_keyframes: bool = False
    """If so, its results are refused when anything has been forgotten meanwhile."""

    def position(self, store: Store, stream: Stream) -> float:
        return store.passes.position(stream.id, self.name, self.version)

    def run(self, store: Store, stream: Stream) -> None:
        if (position := self.position(store, stream)) == DONE:
            return
        read = store.revision() if self.reads_keyframes else None
        changed = f"another program has changed {stream.name}; try again"
        with Progress(f"{self.label} {stream.name}", stream.end_time, "s", position) as bar:
            for save, following, reached in self.commits(start := position):
                if save:
                    with store.write(read):
                        if store.streams.with_id(stream.id) is None:  # the budget has evicted it
                            return
                        if position != self.position(store, stream):
                            raise StaleError(changed)
                        save()
                        store.passes.advance(stream.id, self.name, self.version, following)
                    position = following
                bar.advance_to(max(start, min(reached, stream.end_time or reached)))
