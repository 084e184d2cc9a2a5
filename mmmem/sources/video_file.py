"""A video file as a source."""

import logging
import math
import re
from collections.abc import Iterator

import av
from av.video.stream import VideoStream

from mmmem.clock import format_seconds
from mmmem.errors import SourceError
from mmmem.sources.container import open_video
from mmmem.sources.damage import Damage
from mmmem.sources.dates import start_date
from mmmem.sources.decoding import Decoder, frame_seconds
from mmmem.sources.display import Display
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sampling import sample
from mmmem.sources.source import SourceInfo
from mmmem.values import Frame

log = logging.getLogger(__name__)

_SHORTFALL_SECONDS = 1.0
# Their lengths include the sound, or come from a clock that may jump.
_ESTIMATED_LENGTHS = {"asf", "mpeg", "mpegts", "ogg"}


class VideoFile(MediaFile):
    end = math.inf
    _has_warned = False

    def describe(self, fps: float) -> SourceInfo:
        with open_video(self.path) as (container, stream):
            whole = container.duration and container.duration / av.time_base
            seconds = _declared_seconds(stream) or whole
            started_at = start_date(stream.metadata | container.metadata, self.path.name)
        return SourceInfo(self.path.name, self.path.resolve(), seconds, started_at)

    def origin(self) -> float | None:
        return Decoder(self.path, 1).first_stamp()

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        with open_video(self.path) as (_, stream):
            step = frame_seconds(stream)
            is_estimate = stream.container.format.name in _ESTIMATED_LENGTHS
            declared = None if is_estimate else _declared_seconds(stream)
            display = Display(float(stream.sample_aspect_ratio or 1), longest_side)
            unit = float(stream.time_base or 0)
        decoder, end = Decoder(self.path, fps), None
        for time, frame in sample(decoder.frames(after), fps):
            if time >= self.end:
                end, declared = time, None
                break
            duration = frame.duration * unit or step
            end = time + duration
            if after is None or time > after:
                yield Frame(time, display.picture(frame), duration)
        if end is None:
            raise SourceError(f"no frame of {self.path} can be decoded; copy or repair it")
        self._warn_of_losses(decoder.damage, end, declared)

    def sparse_frames(self, seconds: float, longest_side: int) -> Iterator[Frame]:
        """Frames that decode alone, at least so many seconds apart."""
        with open_video(self.path) as (_, stream):
            display = Display(float(stream.sample_aspect_ratio or 1), longest_side)
        for time, frame in Decoder(self.path, 1).entry_points(seconds):
            yield Frame(time, display.picture(frame), 1)

    def _warn_of_losses(self, damage: Damage, end: float, declared: float | None) -> None:
        losses = []
        cut_short = declared is not None and end < declared - _SHORTFALL_SECONDS
        first = damage.first_seconds
        if first is not None and not (cut_short and first > end - _SHORTFALL_SECONDS):
            span = dict.fromkeys(map(format_seconds, (first, damage.last_seconds)))
            losses.append(f"frames are damaged or lost near {' to '.join(span)}")
        if declared is not None and cut_short:
            losses.append(
                f"it ends early, and {format_seconds(end)} to {format_seconds(declared)} is lost"
            )
        if losses and not self._has_warned:
            self._has_warned = True
            log.warning("%s: %s; all that decodes is kept", self.path, "; ".join(losses))


def _declared_seconds(stream: VideoStream) -> float | None:
    """The length of the picture alone, since the sound may run on."""
    if stream.container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)  # FFmpeg fits `duration` to what is left
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]) - start
    return None
