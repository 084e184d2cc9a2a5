"""Recordings as sources: what video and audio files share, and the audio file itself."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from os import stat_result
from pathlib import Path

import av

from mmmem.errors import SourceError
from mmmem.sources import fingerprints
from mmmem.sources.container import CUT_ORIGIN, CUT_TAG, moving_streams, open_media
from mmmem.sources.dates import Stamp, Start, contradicts, read_stamp, start_of
from mmmem.sources.library import Library
from mmmem.sources.sound import Samples, main_sound, sound_of, sound_tracks
from mmmem.sources.source import SourceInfo
from mmmem.sources.subtitles import Subtitles, embedded_subtitles, subtitles_in
from mmmem.types import Frame


class MediaFile:
    def __init__(self, path: Path, library: Library | None = None) -> None:
        self.path, self._library = path, library or Library()

    def describe(self, fps: float) -> SourceInfo:
        return self._info

    def fingerprint(self) -> str:
        return self._digest

    @cached_property
    def status(self) -> stat_result:
        """It is read once, so that its size is the number of bytes that the fingerprint covers."""
        return self.path.stat()

    @cached_property
    def packets(self) -> str:
        return fingerprints.of_packets(self.path)

    def known_fingerprint(self) -> str | None:
        """Returns the fingerprint if it is cached or the file is small, and otherwise None."""
        return self.fingerprint() if fingerprints.is_quick(self.path) else None

    def extends(self, fingerprint: str | None, size: int | None) -> bool:
        """Whether it begins with all of an earlier file, as a recording that kept growing does."""
        return (
            size is not None
            and size < self.status.st_size
            and fingerprints.of_first_bytes(self.path, size) == fingerprint
        )

    def origin(self) -> float | None:
        """Returns the timestamp that counts as time 0, or None if the audio sets it."""
        with open_media(self.path) as container:
            return CUT_ORIGIN if CUT_TAG in container.metadata else None

    def sound_tracks(self) -> list[int]:
        """Returns the indices of the audio tracks to transcribe, the main one first."""
        return self._sound_tracks

    def sound(self, track: int | None = None) -> Iterator[tuple[int, Samples]]:
        return sound_of(self.path, self.origin(), track=track)

    def subtitle_files(self) -> dict[Path, list[str]]:
        return self._library.subtitle_files(self.path)

    def subtitles_beside(self) -> Subtitles:
        return subtitles_in(self.subtitle_files())

    def subtitles_inside(self) -> Subtitles:
        return embedded_subtitles(self.path, self.origin)

    def tags_and_seconds(self) -> tuple[Mapping[str, str], float | None]:
        """Raises `SourceError` if the file cannot be read."""
        raise NotImplementedError

    def path_as_named(self) -> Path:
        """Returns the path in which to look for a start date."""
        return self.path.absolute()

    @cached_property
    def _info(self) -> SourceInfo:
        start, seconds, stamp = self._own_start()
        if start:
            chapters = self._library.earlier_chapters(self.path, start.date, self._of_chapter)
            start = start._replace(date=start.date + chapters)
        name, camera = (stamp.name, stamp.camera) if stamp else (self.path.name, None)
        date, assumed = start or (None, None)
        return SourceInfo(name, self.path.resolve(), seconds, date, camera, assumed)

    def _own_start(self) -> tuple[Start | None, float | None, Stamp | None]:
        (tags, seconds), stamp = self.tags_and_seconds(), read_stamp(self.path_as_named())
        if stamp and stamp.may_be_a_count and contradicts(tags, stamp.date, seconds):
            stamp = None
        return start_of(tags, stamp and stamp.date, seconds, self._library.zone), seconds, stamp

    def _of_chapter(self, path: Path) -> tuple[datetime | None, float]:
        try:
            start, seconds, _ = type(self)(path, self._library)._own_start()
        except SourceError:
            return None, 0
        return start and start.date, seconds or 0

    @cached_property
    def _sound_tracks(self) -> list[int]:
        return sound_tracks(self.path)

    @cached_property
    def _digest(self) -> str:
        return fingerprints.of_file(self.path, self.status.st_size)


def modified_of(status: stat_result) -> int:
    """In nanoseconds, within SQLite's integers. A drive may give the year 1601 or 2286."""
    return max(-(2**63), min(status.st_mtime_ns, 2**63 - 1))


def is_audio_only(path: Path) -> bool:
    try:
        with open_media(path) as container:
            return not moving_streams(container) and main_sound(container) is not None
    except SourceError:
        return False


class AudioFile(MediaFile):
    def tags_and_seconds(self) -> tuple[Mapping[str, str], float | None]:
        with open_media(self.path) as container:
            return container.metadata, container.duration and container.duration / av.time_base

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        return iter(())
