"""What mmmem asks of a source. Any object with these members can be ingested."""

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
    """The length it declares, which may be missing or wrong. Only progress bars rely on it."""
    started_at: datetime | None = None
    camera: str | None = None
    """For the files of a recorder, the name by which they are chosen together."""
    assumed_zone: str | None = None
    """If the zone of the start date is a guess: `local` or `UTC`."""


@runtime_checkable
class Source(Protocol):
    def describe(self, fps: float) -> SourceInfo:
        """Quick. Raises `SourceError` if there is nothing to read."""

    def fingerprint(self) -> str:
        """The same for the same content, whatever its name."""

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        """About `fps` frames a second, in time order.

        With `after`, exactly those frames of the whole run that are later than it.
        """
