"""The protocol of a source. Any object with these members can be ingested."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol, runtime_checkable

from mmmem.types import Frame


@dataclass(frozen=True)
class SourceInfo:
    name: str
    path: Path | None = None
    seconds: float | None = None
    """The declared duration, which may be missing or wrong. Only progress bars rely on it."""
    started_at: datetime | None = None
    camera: str | None = None
    """The camera that recorded it. All of a camera's files can be selected by this name."""
    assumed_zone: str | None = None
    """`local` or `UTC` if the time zone of `started_at` was assumed, and otherwise None."""


@runtime_checkable
class Source(Protocol):
    def describe(self, fps: float) -> SourceInfo:
        """Quickly describes it as sampled at `fps`. Raises `SourceError` if it is unreadable."""

    def fingerprint(self) -> str:
        """Returns a text that is the same for the same content, whatever its name."""

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        """Yields frames in time order.

        Args:
            fps: About how many frames to yield for each second.
            longest_side: In pixels. Larger frames are scaled down to it.
            after: In seconds. If given, exactly the frames of a whole run that are later than it.
        """
