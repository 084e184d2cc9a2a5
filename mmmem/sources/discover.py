"""What the user names, as sources."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, cast

from mmmem.errors import InputError, SourceError
from mmmem.sources.audio_file import AudioFile, is_audio_only
from mmmem.sources.formats import format_of
from mmmem.sources.image_sequence import ImageSequence, natural_order
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.posed_video import PosedVideo
from mmmem.sources.logs.stamped_images import posed_pictures
from mmmem.sources.source import Source
from mmmem.sources.subtitles import is_subtitle_file, subtitle_files
from mmmem.sources.video_file import VideoFile

log = logging.getLogger(__name__)

SourceLike: TypeAlias = Any
"""The path of a video, picture, log or folder, a `decord.VideoReader`, or a `Source`."""

_NO_OPTIONS = LogOptions()
_PICTURE_SUFFIXES = ".avif .bmp .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
# Only folders are searched by suffix. A file that is named is judged by its content.
_MEDIA_SUFFIXES = (  # noqa: SIM905
    ".264 .265 .3g2 .3gp .asf .avi .dav .dv .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v .mjpeg "
    ".mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .ogv .rm .rmvb .ts .vob .webm .wmv .y4m "
    ".aac .aif .aiff .amr .flac .m4a .m4b .mka .mp3 .oga .ogg .opus .wav .wma"
).split()


def readable_sources(
    named: Iterable[SourceLike], fps: float, options: LogOptions = _NO_OPTIONS, hears: bool = True
) -> tuple[list[Source], list[SourceError]]:
    """Looks into each source, so that bad ones are known before any long work.

    Unless the preset `hears`, an audio file is refused, or passed over if it lies in a folder.
    """
    readable, failures = [], []
    for each in _without_subtitles(list(named)):
        try:
            found = discover(each, options)
        except SourceError as failure:
            found = []
            failures.append(failure)
        if not hears and any(isinstance(source, AudioFile) for source in found):
            found = [source for source in found if not isinstance(source, AudioFile)]
            if not found:
                failures.append(
                    SourceError(
                        f"{getattr(each, 'path', each)} has no moving picture, and this preset "
                        "reads no speech; use --preset default"
                    )
                )
        for source in found:
            try:
                source.describe(fps)
                readable.append(source)
            except SourceError as failure:
                failures.append(failure)
    if options.poses and len(readable) > 1:
        raise InputError("a pose file fits one video or folder of pictures; ingest them one by one")
    return readable, failures


def _without_subtitles(named: list[SourceLike]) -> list[SourceLike]:
    """`videos/*` names them too, and they are read with their recordings."""
    paths = [Path(each) for each in named if isinstance(each, str | os.PathLike)]
    if not any(map(is_subtitle_file, paths)):
        return named
    beside = {file for path in paths if not is_subtitle_file(path) for file in subtitle_files(path)}
    return [
        each for each in named if not (isinstance(each, str | os.PathLike) and Path(each) in beside)
    ]


def discover(named: SourceLike, options: LogOptions = _NO_OPTIONS) -> list[Source]:
    if isinstance(named, Source):
        return [named]
    if not isinstance(named, str | os.PathLike):
        if special := format_of(named):
            return [special.as_source(named, options)]
        raise InputError(
            f"cannot ingest a {type(named).__name__}; give a path or an object with describe, "
            "fingerprint and frames, or call observe"
        )
    path = Path(named).expanduser()
    if path.is_dir():
        if sources := list(_in_folder(path, options)):
            return sources
        raise SourceError(f"{path} holds no videos or pictures; name a file or another folder")
    if not path.exists():
        raise SourceError(f"{path} does not exist; check the path")
    if not path.is_file():
        raise SourceError(f"{path} is a pipe or a device; save the video to a file first")
    return [_of_file(path, options)]


def _of_file(path: Path, options: LogOptions) -> Source:
    if special := format_of(path):
        return cast(Source, special.as_source(path, options))
    if _is_picture(path):
        return _of_pictures(path, [path], options)
    if options.poses:
        return PosedVideo(VideoFile(path), Path(options.poses), options)
    return AudioFile(path) if is_audio_only(path) else VideoFile(path)


def _of_pictures(path: Path, files: list[Path], options: LogOptions) -> Source:
    if options.poses:
        return posed_pictures(path, files, Path(options.poses), options)
    return ImageSequence(path, files)


def _in_folder(folder: Path, options: LogOptions) -> Iterator[Source]:
    """Each recording or log is a stream, and so are the pictures of each folder taken together."""
    try:
        if special := format_of(folder):
            yield special.as_source(folder, options)
            return
        visible = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        entries = sorted(visible, key=natural_order)
        files = [entry for entry in entries if entry.is_file()]
    except OSError as error:
        log.warning("%s is left out (%s)", folder, error.strerror)
        return
    pictures = []
    for file in files:
        if file.suffix.lower() in _MEDIA_SUFFIXES or format_of(file):
            yield _of_file(file, options)
        elif _is_picture(file):
            pictures.append(file)
    if pictures:
        yield _of_pictures(folder, pictures, options)
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            yield from _in_folder(entry, options)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in _PICTURE_SUFFIXES
