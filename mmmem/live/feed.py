"""What a watch asks of a live source, and what it gives one."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mmmem.errors import MmmemError
from mmmem.live.addresses import Address
from mmmem.live.crew import Crew
from mmmem.live.inbox import Shot
from mmmem.settings import Settings

if TYPE_CHECKING:
    from mmmem.api import Memory

SHOWN_FPS = 12


@dataclass(frozen=True)
class Glimpse:
    clock: float
    develop: Callable[[], Shot]
    """Most frames are neither sampled nor shown, and need never become a picture."""
    is_needed: bool = False
    """Whatever the sampling rate."""


Feed = Callable[[], Iterator[Glimpse]]
"""One connection. It raises `Interruption` if another is worth trying."""


@dataclass(frozen=True)
class Rig:
    """What a feed has to work with."""

    name: str
    settings: Settings
    speed: float
    loop: bool
    crew: Crew
    open_memory: Callable[[], "Memory"]
    say: Callable[[str], None]
    """Tells the page what the source is doing."""


class Kind(NamedTuple):
    parse: Callable[[str, Path], Address | None]
    """None if the text is another kind's. Paths count from the folder."""
    feed: Callable[[str, Rig], Iterator[Glimpse]] | None = None
    """Connects to an address's target. Without it, frames are pushed."""
    check: Callable[[str], object] = lambda target: None
    """Refuses a target before a memory is made for it."""
    is_patient: Callable[[float], bool] = lambda speed: False
    """Whether it waits for the memory, and sheds nothing."""
    preset: str = "live"


class Interruption(Exception):  # noqa: N818
    """Its text is the cause, and holds nothing of the address."""

    def __init__(self, cause: str, retry_seconds: float = 0) -> None:
        super().__init__(cause)
        self.retry_seconds = retry_seconds

    @classmethod
    def of(cls, error: Exception) -> "Interruption":
        if isinstance(error, Interruption):
            return error
        is_ours = isinstance(error, MmmemError)
        return cls(str(error) if is_ours else f"it failed with {type(error).__name__}")


class Pace:
    """Plays recorded time against the wall's."""

    def __init__(self, crew: Crew, speed: float) -> None:
        self._crew, self._speed = crew, speed
        self._started: tuple[float, float] | None = None

    def wait_for(self, seconds: float) -> float:
        """Returns the clock of that instant, as if it were played in real time."""
        self._started = self._started or (
            time.time() - seconds,
            time.monotonic() - seconds / self._speed,
        )
        clock, started = self._started
        self._crew.pause(started + seconds / self._speed - time.monotonic())
        return clock + seconds
