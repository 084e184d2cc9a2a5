"""A file of the library as a source, which reports how far it has been read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mmmem.errors import SourceError
from mmmem.sources.library import Library
from mmmem.sources.media_file import AudioFile, MediaFile, is_audio_only
from mmmem.sources.sound import Samples
from mmmem.sources.source import SourceInfo
from mmmem.sources.video_file import VideoFile
from mmmem.types import SAMPLE_RATE, Frame

STEPS = "looking", "listening", "reading"
Report = Callable[[str, float], None]
"""Takes the step and the seconds that it has reached. It may raise, to break the ingest off."""


class _Queued(MediaFile):
    def __init__(
        self, path: Path, upload_name: str | None, report: Report, library: Library | None
    ) -> None:
        super().__init__(path, library)
        self._upload_name, self._report = upload_name, report

    def describe(self, fps: float) -> SourceInfo:
        with self._naming_errors():
            info = super().describe(fps)
        if self._upload_name is None:
            return info
        return replace(info, name=self._upload_name, path=None, assumed_zone=None)

    def path_as_named(self) -> Path:
        return Path(self._upload_name) if self._upload_name else super().path_as_named()

    def sound(self, track: int | None = None) -> Iterator[tuple[int, Samples]]:
        for piece in super().sound(track):
            self._report("listening", piece[0] / SAMPLE_RATE)
            yield piece

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            name = self._upload_name or self.path.name
            raise type(error)(str(error).replace(str(self.path), name)) from None


class _QueuedAudio(_Queued, AudioFile):
    pass


class _QueuedVideo(_Queued, VideoFile):
    _step = "looking"

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        with self._naming_errors():
            for frame in super().frames(fps, longest_side, after):
                self._report(self._step, frame.time)
                yield frame
        self._step = "reading"


def queued_file(
    path: Path,
    upload_name: str | None,
    report: Report = lambda *_: None,
    library: Library | None = None,
) -> VideoFile | AudioFile:
    kind = _QueuedAudio if is_audio_only(path) else _QueuedVideo
    return kind(path, upload_name, report, library)


def share_done(step: str, reached: float, seconds: float | None, steps: int = len(STEPS)) -> float:
    """From 0 to 1, for a report on a file of that length which takes the first `steps`."""
    return (STEPS.index(step) + min(1, reached / (seconds or 1e9))) / steps
