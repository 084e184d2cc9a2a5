"""A recording without a moving picture as a source."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import av

from mmmem.errors import SourceError
from mmmem.sources.container import moving_streams, open_media
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sound import main_sound
from mmmem.values import Frame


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
