"""Opens a media file and finds its video streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from mmmem.errors import DriveError, SourceError

# PyAV 18 refuses tags that are not UTF-8 unless told otherwise; 19 drops the argument.
LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
MAX_PIXELS = 16_384 * 8_640
CUT_TAG, CUT_ORIGIN = "MMMEM_CUT", 3600.0
"""A file with this tag may lack its first frames, so its time 0 is at that timestamp."""
# A playlist must not make a local file reach for the network.
_FILES_ONLY = {"protocol_whitelist": "file"}
# FFmpeg will draw a text file as a video.
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}
_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails


@contextmanager
def open_media(path: Path, hardware: HWAccel | None = None) -> Iterator[InputContainer]:
    try:
        # The prefix keeps a name with a colon from being read as a protocol.
        container = av.open(
            f"file:{path}", "r", container_options=_FILES_ONLY, hwaccel=hardware, **LENIENT
        )
    except (av.FFmpegError, OSError) as error:
        raise SourceError(_why_unreadable(path, error)) from None
    with container:
        yield container


@contextmanager
def open_video(
    path: Path, track: int | None = None, hardware: HWAccel | None = None
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Opens the file with its first video stream, or with the one whose index is `track`."""
    with open_media(path, hardware) as container:
        tracks = video_tracks(path, container)
        stream = next((each for each in tracks if each.index == track), tracks[0])
        if stream.width * stream.height > MAX_PIXELS:
            size = f"{stream.width} x {stream.height}"
            raise SourceError(f"{path} has frames of {size}, above 16K; scale it down")
        yield container, stream


def check_is_still_there(name: str | Path) -> None:
    """FFmpeg reports a drive that has gone as it does a damaged file, which counts as complete."""
    try:
        with (path := Path(str(name).removeprefix("file:"))).open("rb") as file:
            file.seek(max(0, path.stat().st_size - 1))
            file.read(1)
    except OSError as error:
        problem = f"{path} can no longer be read ({error.strerror})"
        raise DriveError(f"{problem}; ingest it again when its drive is back") from None


def moving_streams(container: InputContainer) -> list[VideoStream]:
    return [each for each in container.streams.video if not each.disposition & _STILLS]


def video_tracks(path: Path, container: InputContainer) -> list[VideoStream]:
    """Returns the decodable video streams, without cover art and thumbnails, or raises if none."""
    if not (streams := moving_streams(container)):
        raise SourceError(f"{path} has no video stream; give a video or a folder of images")
    streams = [each for each in streams if each.codec_context is not None]
    if not streams:
        raise SourceError(f"{path} uses a codec that FFmpeg cannot decode; convert it to H.264")
    if streams[0].codec_context.name in _TEXT_CODECS:
        raise SourceError(f"{path} is text, not a video; give a video or a folder of images")
    if len(streams) == 1:
        return streams
    with av.open(container.name, "r", container_options=_FILES_ONLY, **LENIENT) as again:
        # A thumbnail need not be marked as one, but it has a single packet.
        packets = dict.fromkeys((each.index for each in streams), 0)
        for packet in again.demux(list(packets)):
            packets[packet.stream.index] += packet.size > 0
            if sum(packets.values()) >= 64 * len(streams):
                break
    return [each for each in streams if packets[each.index] > 1] or streams[:1]


def _why_unreadable(path: Path, error: av.FFmpegError | OSError) -> str:
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"cannot read {path} ({error.strerror}); check the path and its permissions"
    with path.open("rb") as file:
        head = file.read(8)
    if not head:
        return f"{path} is empty; copy or record it again"
    if head.endswith(b"ftyp"):
        return (
            f"{path} has no usable index, as when a recording or copy never finished; "
            "copy it again or repair it"
        )
    return f"{path} is not a video that FFmpeg can read; give a video or a folder of images"
