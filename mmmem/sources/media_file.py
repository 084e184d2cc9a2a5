"""What video and audio files have in common: a fingerprint, sound and subtitles."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mmmem.sources import fingerprints
from mmmem.sources.sound import Samples, sound_of
from mmmem.sources.subtitles import Subtitles, subtitles_of


class MediaFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def fingerprint(self) -> str:
        return self._digest

    @cached_property
    def size(self) -> int:
        """The bytes that the fingerprint is of."""
        return self.path.stat().st_size

    def known_fingerprint(self) -> str | None:
        """If it can be had without reading much."""
        return self.fingerprint() if fingerprints.is_quick(self.path) else None

    def extends(self, fingerprint: str | None, size: int | None) -> bool:
        """Whether it begins with all of an earlier file, as a recording does that went on."""
        return (
            size is not None
            and size < self.size
            and fingerprints.of_first_bytes(self.path, size) == fingerprint
        )

    def origin(self) -> float | None:
        """The stamp of time 0, if something other than the sound sets it."""
        return None

    def sound(self) -> Iterator[tuple[int, Samples]]:
        return sound_of(self.path, self.origin())

    def subtitles(self) -> Subtitles:
        return subtitles_of(self.path, self.origin())

    @cached_property
    def _digest(self) -> str:
        return fingerprints.of_file(self.path, self.size)
