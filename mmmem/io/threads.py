"""A group of threads that stop together, also when one of them fails."""

import threading
from collections.abc import Callable


class Stopped(Exception):  # noqa: N818
    """Ends work that nobody waits for any more."""


class ThreadGroup:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.failure: BaseException | None = None
        self._threads: list[tuple[threading.Thread, float | None]] = []

    def start(self, name: str, work: Callable[[], None], patience: float | None = None) -> None:
        """Starts a thread. `stop` joins it, for at most `patience` seconds if that is given."""

        def run() -> None:
            try:
                work()
            except Stopped:
                pass
            except BaseException as failure:
                self.failure = self.failure or failure
                self.stopping.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        self._threads.append((thread, patience))
        thread.start()

    def pause(self, seconds: float = 0) -> None:
        """Sleeps, or raises `Stopped`."""
        if self.stopping.wait(max(0, seconds)):
            raise Stopped

    def stop(self) -> None:
        self.stopping.set()
        for thread, patience in self._threads:
            thread.join(patience)
