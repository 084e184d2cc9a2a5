"""A video file, or a piece of one, as a source."""

import logging
import math
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream

from mmmem.errors import SourceError
from mmmem.io.images import shrink
from mmmem.io.times import format_seconds
from mmmem.sources.container import check_is_still_there, open_video, video_tracks
from mmmem.sources.decoding import SLACK_SECONDS, Damage, Decoder, frame_seconds, sample
from mmmem.sources.display import Display
from mmmem.sources.gop_decoding import IrregularError, sampled_frames, suits
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sound import Samples
from mmmem.sources.subtitles import Subtitles
from mmmem.types import SAMPLE_RATE, Frame, RGBImage

log = logging.getLogger(__name__)

_SHORTFALL_SECONDS = 1.0
_MOST_LENSES, _LENS_SLACK_SECONDS = 4, 0.05
# Their lengths include the sound, or come from a clock that may jump.
_ESTIMATED_LENGTHS = {"asf", "mpeg", "mpegts", "ogg"}


class VideoFile(MediaFile):
    end = math.inf
    losses = ""
    """What could not be decoded, in words, once the frames have been read."""

    def tags_and_seconds(self) -> tuple[Mapping[str, str], float | None]:
        with open_video(self.path) as (container, stream):
            whole = container.duration and container.duration / av.time_base
            return stream.metadata | container.metadata, _declared_seconds(stream) or whole

    def origin(self) -> float | None:
        return Decoder(self.path, 1).first_stamp()

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        """Yields the frame on screen at each tick, or in a large video a key frame close by."""
        with open_video(self.path) as (_, stream):
            is_large = suits(stream, fps) and not self._other_lenses
            declared = _declared_seconds(stream)
        if is_large and (origin := self.origin()) is not None:
            since, damage, end = -math.inf if after is None else after, Damage(), None
            with suppress(IrregularError):
                for frame in sampled_frames(self.path, origin, fps, longest_side, since, damage):
                    if frame.time >= self.end:
                        return
                    after = damage.now = frame.time
                    end = frame.time + frame.duration
                    yield frame
                if end is not None:
                    self._warn_of_losses(damage, end, declared)
                    return
        yield from self.frames_at_ticks(fps, longest_side, after)

    def frames_at_ticks(
        self, fps: float, longest_side: int, after: float | None = None
    ) -> Iterator[Frame]:
        with open_video(self.path) as (_, stream):
            step, unit = frame_seconds(stream), float(stream.time_base or 0)
            is_estimate = stream.container.format.name in _ESTIMATED_LENGTHS
            declared = None if is_estimate else _declared_seconds(stream)
            display = Display(stream, longest_side)
        decoder, end = Decoder(self.path, fps), None
        lenses = [self._shown(track, fps, display, after) for track in self._other_lenses]
        for lens in lenses:
            next(lens)
        for time, frame in sample(decoder.frames(after), fps):
            if time >= self.end:
                end, declared = time, None
                break
            duration = frame.duration * unit or step
            end = time + duration
            if after is None or time > after:
                image = display.image(frame)
                others = [each for lens in lenses if (each := lens.send(time)) is not None]
                yield Frame(time, _side_by_side(image, others, longest_side), duration)
        if end is None:
            raise SourceError(f"no frame of {self.path} can be decoded; copy or repair it")
        self._warn_of_losses(decoder.damage, end, declared)

    def frame_at(self, time: float, longest_side: int) -> Frame | None:
        """The frame with this time, however it was sampled."""
        after = time - SLACK_SECONDS if time else None
        return next(self.frames_at_ticks(1 / SLACK_SECONDS, longest_side, after), None)

    def sparse_frames(self, seconds: float, longest_side: int) -> Iterator[Frame]:
        """Yields the codec's key frames, at least `seconds` apart, for the preview pass."""
        with open_video(self.path) as (_, stream):
            display = Display(stream, longest_side)
        for time, frame in Decoder(self.path, 1).key_frames(seconds):
            yield Frame(time, display.image(frame), 1)

    @cached_property
    def _other_lenses(self) -> list[int]:
        """The other tracks of the first one's size, such as a 360° camera's second lens."""
        with open_video(self.path) as (container, first):
            others = video_tracks(self.path, container)[1:]
            alike = [e for e in others if (e.width, e.height) == (first.width, first.height)]
            lenses = [each.index for each in alike[: _MOST_LENSES - 1]]
            left = [f"{e.index} ({e.width} x {e.height})" for e in others if e.index not in lenses]
        if left:
            log.warning("%s: its video track %s is left out", self.path, ", ".join(left))
        return lenses

    def _shown(
        self, track: int, fps: float, display: Display, after: float | None
    ) -> Generator[RGBImage | None, float, None]:
        """A coroutine that is sent times, and answers each with the track's frame at that time."""
        shown, due = None, (yield None)
        for time, frame in sample(Decoder(self.path, fps, track).frames(after), fps):
            while shown is not None and time > due + _LENS_SLACK_SECONDS:
                due = yield display.image(shown)
            shown = frame
        while True:
            yield None if shown is None else display.image(shown)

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
        if losses and not self.losses:
            check_is_still_there(self.path)
            self.losses = "; ".join(losses)
            log.warning("%s: %s; all that decodes is kept", self.path, self.losses)


def _side_by_side(image: RGBImage, others: list[RGBImage], longest_side: int) -> RGBImage:
    if not (alike := [each for each in others if each.shape == image.shape]):
        return image
    is_wide = image.shape[1] > image.shape[0]  # the encoder stretches it to a square
    return shrink(np.concatenate([image, *alike], axis=0 if is_wide else 1), longest_side)


def _declared_seconds(stream: VideoStream) -> float | None:
    """Returns the duration of the video stream alone, since the audio may be longer."""
    if stream.container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)  # FFmpeg fits `duration` to what is left
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]) - start
    return None


class VideoPiece(VideoFile):
    """A time range of a video, for distributed ingest. The last piece has all the subtitles."""

    def __init__(self, path: Path, fingerprint: str, start: float, end: float) -> None:
        super().__init__(path)
        self._fingerprint, self.start, self.end = fingerprint, start, end

    def fingerprint(self) -> str:
        return self._fingerprint

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        if self.start:
            after = max(after or 0, math.nextafter(self.start, 0))
        return super().frames(fps, longest_side, after)

    def sound(self, track: int | None = None) -> Iterator[tuple[int, Samples]]:
        rest = dropwhile(lambda part: part[0] < self.start * SAMPLE_RATE, super().sound(track))
        return takewhile(lambda part: part[0] < self.end * SAMPLE_RATE, rest)

    def subtitles_inside(self) -> Subtitles:
        return self._if_last(super().subtitles_inside())

    def subtitles_beside(self) -> Subtitles:
        return self._if_last(super().subtitles_beside())

    def _if_last(self, whole: Subtitles) -> Subtitles:
        return whole if self.end == math.inf else Subtitles([], whole.are_whole)
