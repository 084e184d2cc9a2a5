"""Work in threads: on every core, and in groups that stop together."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Yields the results in order. Unlike `Executor.map`, it takes only `ahead` items early."""
    pool, started = ThreadPoolExecutor(threads), deque[Future[Result]]()

    def jobs() -> Iterator[Future[Result]]:
        try:
            yield from (pool.submit(work, item) for item in items)
        except Exception as error:  # it arrives in its turn, whatever the number of threads
            failed = Future[Result]()
            failed.set_exception(error)
            yield failed

    try:
        for job in jobs():
            started.append(job)
            if len(started) > ahead:
                yield started.popleft().result()
        yield from (each.result() for each in started)
    finally:
        pool.shutdown(cancel_futures=True)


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
