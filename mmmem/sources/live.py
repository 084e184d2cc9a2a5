"""A live source's address, and what a watch asks of it and gives it."""

import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

from mmmem.config.settings import Settings
from mmmem.errors import InputError, MmmemError
from mmmem.io.threads import ThreadGroup
from mmmem.types import Pose, RGBImage

if TYPE_CHECKING:
    from mmmem.api import Memory


MAX_NAME_CHARACTERS = 200
_VARIABLE = re.compile(r"\$\{(\w+)\}")

SHOWN_FPS = 12


@dataclass(frozen=True)
class Address:
    kind: str
    """The name of its file in `feeds/`."""
    target: str = field(repr=False)
    """A URL, a path, or the number of a camera or house."""
    shown: str
    default_name: str


def split_name(text: str) -> tuple[str | None, str]:
    """`door=rtsp://…` has a name. A URL's query, or a file that is called so, has none."""
    named = re.fullmatch(r"([^=:/\\@]+)=(.+)", text)
    return (named[1], named[2]) if named and not os.path.exists(text) else (None, text)  # noqa: PTH110


def checked_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable() and name.strip()):
        raise InputError(f"a source's name takes 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name


def number_in(text: str, word: str) -> str | None:
    """3 in `word:3`, and 0 in `word`."""
    found = re.fullmatch(rf"{word}(?::(\d{{1,6}}))?", text)
    return found and str(int(found[1] or 0))


def checked_url(url: str, schemes: tuple[str, ...]) -> tuple[str, str]:
    """The URL, and its scheme and host. Cameras also take passwords in the path and the query."""
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in schemes:
        raise InputError(f"an address must begin with one of {':// '.join(schemes)}://")
    if re.search(r"[/?#].*@", rest):
        raise InputError(
            "an address has / ? or # before an @; in a password write them as %2F %3F %23, "
            "and after the host write @ as %40"
        )
    try:
        parts = urlsplit(f"{scheme}://{rest.rpartition('@')[2]}")
        is_valid = parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"an address has no valid host and port; write {scheme}://host:port/path")
    return f"{scheme}://{rest}", f"{scheme}://{parts.netloc}"


def expanded(text: str) -> str:
    """With the environment's value for each `${NAME}`, escaped where it is part of a login."""

    def value(variable: re.Match[str]) -> str:
        if (found := os.environ.get(variable[1])) is None:
            raise InputError(f"the environment has no {variable[1]}; set it")
        return quote(found, safe="") if "@" in text[variable.end() :] else found

    return _VARIABLE.sub(value, text)


@dataclass(eq=False)
class PendingFrame:
    image: RGBImage = field(repr=False)
    clock: float = field(default_factory=time.time)
    """When it was taken, in seconds since 1970."""
    stream_time: float | None = None
    """In place of the clock."""
    pose: Pose | None = None
    depth: Any = None
    intrinsics: Any = None
    gap: str | None = None
    gap_if_late: str | None = None
    """The cause to record if it comes long after the frame before it."""
    written: Future[float] = field(default_factory=Future)
    """Gives its time in the stream once it can be searched."""
    waiting_since: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class RawFrame:
    clock: float
    develop: Callable[[], PendingFrame]
    """Most frames are neither sampled nor shown, and need never become a picture."""
    is_needed: bool = False
    """Whatever the sampling rate."""


Feed = Callable[[], Iterator[RawFrame]]
"""One connection. It raises `Interruption` if another is worth trying."""


@dataclass(frozen=True)
class FeedContext:
    """What a feed has to work with."""

    name: str
    settings: Settings
    speed: float
    loop: bool
    threads: ThreadGroup
    open_memory: Callable[[], "Memory"]
    say: Callable[[str], None]
    """Tells the page what the source is doing."""


class Kind(NamedTuple):
    parse: Callable[[str, Path], Address | None]
    """None if the text is another kind's. Paths count from the folder."""
    feed: Callable[[str, FeedContext], Iterator[RawFrame]] | None = None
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

    def __init__(self, threads: ThreadGroup, speed: float) -> None:
        self._group, self._speed = threads, speed
        self._started: tuple[float, float] | None = None

    def wait_for(self, seconds: float) -> float:
        """Returns the clock of that instant, as if it were played in real time."""
        self._started = self._started or (
            time.time() - seconds,
            time.monotonic() - seconds / self._speed,
        )
        clock, started = self._started
        self._group.pause(started + seconds / self._speed - time.monotonic())
        return clock + seconds
