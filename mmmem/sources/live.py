"""The interface of a live feed: its address, the frames that it yields, and their pacing."""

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
from mmmem.types import Floats, Pose, RGBImage

if TYPE_CHECKING:
    from mmmem.api import Memory

MAX_NAME_CHARACTERS = 200
DISPLAY_FPS = 12
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Address:
    kind: str
    """The name of its file in `feeds/`."""
    target: str = field(repr=False)
    """A URL, a path, or the number of a camera or house."""
    shown: str
    default_name: str


def split_name(text: str) -> tuple[str | None, str]:
    """Splits `door=rtsp://host` into name and address, but not a URL's query or a file's name."""
    named = re.fullmatch(r"([^=:/\\@]+)=(.+)", text)
    return (named[1], named[2]) if named and not os.path.exists(text) else (None, text)  # noqa: PTH110


def checked_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable() and name.strip()):
        raise InputError(f"a source's name takes 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name


def number_in(text: str, word: str) -> str | None:
    """Returns "3" for `word:3`, "0" for `word`, and None for any other text."""
    found = re.fullmatch(rf"{word}(?::(\d{{1,6}}))?", text)
    return found and str(int(found[1] or 0))


def checked_url(url: str, schemes: tuple[str, ...]) -> tuple[str, str]:
    """Returns the URL, and its scheme and host for display. The rest may hold a password."""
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
    """Substitutes each `${NAME}` from the environment, escaped where it is part of a login."""

    def value(variable: re.Match[str]) -> str:
        if (found := os.environ.get(variable[1])) is None:
            raise InputError(f"the environment has no {variable[1]}; set it")
        return quote(found, safe="") if "@" in text[variable.end() :] else found

    return _VARIABLE.sub(value, text)


@dataclass(eq=False)
class PendingFrame:
    image: RGBImage = field(repr=False)
    clock: float = field(default_factory=time.time)
    """The capture time, in seconds since 1970."""
    stream_time: float | None = None
    """Its time in the stream, if the sender gives one. It then replaces `clock`."""
    pose: Pose | None = None
    depth: Any = None
    intrinsics: Any = None
    gap: str | None = None
    gap_if_late: str | None = None
    """The cause to record if it comes long after the frame before it."""
    written: Future[float] = field(default_factory=Future)
    """Resolves to its time in the stream once it can be searched."""
    waiting_since: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class RawFrame:
    clock: float
    decode: Callable[[], PendingFrame]
    """Converts it to RGB on demand, since most frames are neither sampled nor shown."""
    is_needed: bool = False
    """Whether it must be kept, whatever the sampling rate."""


Feed = Callable[[], Iterator[RawFrame]]
"""One connection. It raises `Interruption` if another is worth trying."""


@dataclass(frozen=True)
class FeedContext:
    name: str
    settings: Settings
    speed: float
    loop: bool
    threads: ThreadGroup
    open_memory: Callable[[], "Memory"]
    say: Callable[[str], None]
    """Tells the page what the source is doing."""
    hear: Callable[[float, Floats], None] | None = None
    """If sound is wanted, it takes a Unix time and the mono samples at 16 kHz from then on."""
    verify: bool = True


class Kind(NamedTuple):
    parse: Callable[[str, Path], Address | None]
    """Returns None for another kind's address. Paths are relative to the given folder."""
    feed: Callable[[str, FeedContext], Iterator[RawFrame]] | None = None
    """Connects to an address's target. Without it, frames are pushed."""
    check: Callable[[str], object] = lambda target: None
    """Refuses a target before a memory is made for it."""
    is_patient: Callable[[float], bool] = lambda speed: False
    """Whether, at this playback speed, it waits for the memory instead of dropping frames."""
    preset: str = "live"


class Interruption(Exception):  # noqa: N818
    """A lost connection. Its message is the cause, without the address, which may be secret."""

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
    """Paces recorded frames by the wall clock, at a playback `speed`."""

    def __init__(self, threads: ThreadGroup, speed: float) -> None:
        self._threads, self._speed = threads, speed
        self._started: tuple[float, float] | None = None

    def wait_for(self, seconds: float) -> float:
        """Sleeps until that instant is due, and returns its Unix time as if played at speed 1."""
        if not self._started:
            self._started = time.time() - seconds, time.monotonic() - seconds / self._speed
        clock, started = self._started
        self._threads.pause(started + seconds / self._speed - time.monotonic())
        return clock + seconds
