"""A recording without a moving picture as a source."""

from collections.abc import Iterator
from pathlib import Path

import av

from mmmem.errors import SourceError
from mmmem.sources.container import moving_streams, open_media
from mmmem.sources.dates import start_date
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sound import main_sound
from mmmem.sources.source import SourceInfo
from mmmem.values import Frame


def is_audio_only(path: Path) -> bool:
    try:
        with open_media(path) as container:
            return not moving_streams(container) and main_sound(container) is not None
    except SourceError:
        return False


class AudioFile(MediaFile):
    def describe(self, fps: float) -> SourceInfo:
        with open_media(self.path) as container:
            seconds = container.duration and container.duration / av.time_base
            started_at = start_date(container.metadata, self.path.name)
        return SourceInfo(self.path.name, self.path.resolve(), seconds, started_at)

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        return iter(())
