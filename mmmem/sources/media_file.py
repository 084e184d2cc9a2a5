"""What video and audio files have in common: a fingerprint, sound and subtitles."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mmmem.sources.sound import Samples, sound_of
from mmmem.sources.subtitles import Subtitles, subtitles_of


class MediaFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def fingerprint(self) -> str:
        return self._digest

    def origin(self) -> float | None:
        """The stamp of time 0, if something other than the sound sets it."""
        return None

    def sound(self) -> Iterator[tuple[int, Samples]]:
        return sound_of(self.path, self.origin())

    def subtitles(self) -> Subtitles:
        return subtitles_of(self.path, self.origin())

    @cached_property
    def _digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
