"""Turns the paths and objects that the user names into sources, and searches folders for them."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, TypeAlias, cast

from mmmem.errors import InputError, SourceError, name_some
from mmmem.io.terminal import Progress
from mmmem.sources.addresses import download, is_address
from mmmem.sources.formats import format_of, sources_of
from mmmem.sources.image_files import ImageSequence, Photo, dates_of, natural_order
from mmmem.sources.library import MEDIA_SUFFIXES, Library, is_subtitle_file
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.posed import PosedVideo, posed_images
from mmmem.sources.media_file import AudioFile, is_audio_only
from mmmem.sources.source import Source, SourceInfo
from mmmem.sources.video_file import VideoFile

log = logging.getLogger(__name__)

SourceLike: TypeAlias = Any
"""The path of a video, image, log or folder, a `decord.VideoReader`, or a `Source`."""

_NO_OPTIONS = LogOptions()
_IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .hif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
# What drives, systems, cameras, editors and media servers keep beside the user's recordings.
_NOT_THE_USERS = re.compile(
    r"@eadir|@tmp|[#@]recycle|[#@](?:share)?snapshot|@recently-snapshot|@transcode|\$recycle\.bin"
    r"|recycle[rd]|system volume information|lost\+found|lost\.dir|found\.\d{3}|__macosx"
    r"|network trash folder|temporary items|node_modules|thmbnl|thumb(?:nail)?s|previews"
    r"|prox(?:y|ies)|proxy ?media|optimizedmedia|cacheclip|render files|transcoded media"
    r"|adobe premiere pro (?:video|audio) previews|plex versions|extra(?:fanart|thumbs)"
    r"|.*\.(?:trickplay|lrdata|mem)",
    re.IGNORECASE,
)
_ARTWORK = re.compile(r"(?:^|[-_.])(?:poster|thumb|fanart|banner|cover|folder|backdrop)$", re.I)


def readable_sources(
    named: Iterable[SourceLike],
    fps: float,
    options: LogOptions = _NO_OPTIONS,
    reads_speech: bool = True,
    zone: tzinfo | None = None,
) -> tuple[list[Source], list[SourceError]]:
    """Opens each source, so that unreadable ones are known before any long work.

    Unless the preset `reads_speech`, an audio file is refused, or skipped if it is in a folder.
    """
    finder, found, failures = _Finder(options, zone, reads_speech), [], []
    for each in (named := finder.without_subtitles(list(named))):
        try:
            found += finder.sources(each)
        except SourceError as failure:
            failures.append(failure)
    failures += finder.failures
    infos: dict[int, SourceInfo] = {}
    with Progress("Opening the sources", len(found), "files") as bar:
        for number, source in enumerate(found):
            try:
                infos[number] = source.describe(fps)
            except SourceError as failure:
                failures.append(failure)
            bar.advance()
    if options.poses and len(infos) > 1:
        raise InputError("a pose file fits one video or folder of images; ingest them one by one")
    if finder.passed_over:
        log.info("Passed over: %s", finder.passed_over_in_words())
    if any(isinstance(each, str | os.PathLike) for each in named):
        _log_assumed_zones(infos.values())
    return [found[number] for number in infos], failures


def discover(named: SourceLike) -> list[Source]:
    return _Finder(_NO_OPTIONS, None, reads_speech=True).sources(named)


def recordings_in(folder: Path) -> Iterator[Path]:
    """The videos and sound files that an ingest of the folder would take, without opening any."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_the_users(name))
        for name in sorted(files):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES:  # noqa: PTH122
                yield Path(parent, name)


def _is_the_users(folder: str) -> bool:
    return not (folder.startswith(".") or _NOT_THE_USERS.fullmatch(folder))


class _Finder:
    def __init__(self, options: LogOptions, zone: tzinfo | None, reads_speech: bool) -> None:
        self._options, self._library, self._reads_speech = options, Library(zone), reads_speech
        self.passed_over: Counter[str] = Counter()  # skipped files, by suffix or by reason
        self.failures: list[SourceError] = []
        self._subtitles_in_use: set[Path] = set()

    def without_subtitles(self, named: list[SourceLike]) -> list[SourceLike]:
        """Drops subtitle files that a glob named, since they are read with their recordings."""
        paths = [Path(each) for each in named if isinstance(each, str | os.PathLike)]
        recordings = (path for path in paths if not is_subtitle_file(path))
        beside = {file for path in recordings for file in self._library.subtitle_files(path)}
        return [e for e in named if not (isinstance(e, str | os.PathLike) and Path(e) in beside)]

    def sources(self, named: SourceLike) -> list[Source]:
        if is_address(named):
            found = self._at_path(download(named))
        elif isinstance(named, str | os.PathLike):
            found = self._at_path(Path(named).expanduser())
        elif isinstance(named, Source):
            found = [named]
        elif special := format_of(named):
            found = sources_of(special, named, self._options)
        else:
            raise InputError(
                f"cannot ingest a {type(named).__name__}; give a path or an object with describe, "
                "fingerprint and frames, or call observe"
            )
        if not (usable := [e for e in found if self._reads_speech or not isinstance(e, AudioFile)]):
            raise SourceError(
                f"{getattr(named, 'path', named)} has no video stream, and this preset "
                "reads no speech; use --preset default"
            )
        self.passed_over += Counter({"of sound alone": len(found) - len(usable)})
        return usable

    def passed_over_in_words(self) -> str:
        kinds = [f"{count} {kind}" for kind, count in self.passed_over.most_common()]
        total = self.passed_over.total()
        return f"{total} file{'s' * (total > 1)} ({name_some(kinds)})"

    def _at_path(self, path: Path) -> list[Source]:
        if path.is_dir():
            if sources := list(self._in_folder(path)):
                return sources
            if self.failures:
                raise self.failures.pop()
            only = f", only {self.passed_over_in_words()}" if self.passed_over else ""
            raise SourceError(
                f"{path} holds no videos or images{only}; name a file or another folder"
            )
        if not path.exists():
            raise SourceError(f"{path} does not exist; check the path")
        if not path.is_file():
            raise SourceError(f"{path} is a pipe or a device; save the video to a file first")
        return list(self._images(path, [path])) if _is_image(path) else [self._file(path)]

    def _file(self, path: Path) -> Source:
        options = self._options
        if special := format_of(path):
            return cast(Source, special.as_source(path, options))
        if options.poses:
            return PosedVideo(VideoFile(path, self._library), Path(options.poses), options)
        return (AudioFile if is_audio_only(path) else VideoFile)(path, self._library)

    def _images(
        self, path: Path, files: list[Path], recordings: Iterable[Path] = ()
    ) -> Iterator[Source]:
        """Each dated photo is a stream, and the undated images together are the frames of one."""
        options, zone = self._options, self._library.zone
        if options.poses:
            yield posed_images(path, files, Path(options.poses), options)
            return
        stems = {each.stem for each in recordings}
        artwork = {e for e in files if stems and (e.stem in stems or _ARTWORK.search(e.stem))}
        dates = dates_of(files, zone, artwork)
        self.passed_over += Counter({"of artwork": len(artwork - dates.keys())})
        # Memories of format 1 hold a folder's images, except these, as the frames of one stream.
        numbered = [e for e in files if not e.suffix.lower().startswith((".he", ".hif", ".jfif"))]
        places = {file: (number, len(numbered)) for number, file in enumerate(numbered)}
        yield from (Photo(file, taken, places.get(file)) for file, taken in dates.items())
        if frames := [file for file in files if file not in dates and file not in artwork]:
            yield ImageSequence(path, frames, zone)

    def _in_folder(self, folder: Path) -> Iterator[Source]:
        try:
            if special := format_of(folder):
                yield from sources_of(special, folder, self._options)
                return
            entries = sorted(sorted(folder.iterdir()), key=natural_order)
            folders = dict.fromkeys(entry for entry in entries if entry.is_dir())
        except OSError as error:
            log.warning("%s is left out (%s)", folder, error.strerror)
            return
        recordings, images, others = [], [], []
        for file in (entry for entry in entries if entry not in folders):
            if file.name.startswith("."):
                self.passed_over["hidden"] += 1
            elif file.is_file() and (file.suffix.lower() in MEDIA_SUFFIXES or format_of(file)):
                recordings.append(file)
                self._subtitles_in_use.update(self._library.subtitle_files(file))
            elif file.is_file() and _is_image(file):
                images.append(file)
            else:
                others.append(file)
        unused = (file for file in others if file not in self._subtitles_in_use)
        self.passed_over.update(file.suffix.lower() or "without a suffix" for file in unused)
        yield from map(self._file, recordings)
        yield from self._images(folder, images, recordings) if images else ()
        for entry in folders:
            if not _is_the_users(entry.name):
                count = sum(len(files) for *_, files in os.walk(entry))
                self.passed_over += Counter({f"in {entry.name}": count})
            elif entry.is_symlink():
                self.passed_over["linking to a folder"] += 1
            else:
                try:
                    yield from self._in_folder(entry)
                except SourceError as failure:  # a faulty data set must not stop its neighbours
                    self.failures.append(failure)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def _log_assumed_zones(infos: Iterable[SourceInfo]) -> None:
    sources = defaultdict(list)
    for info in infos:
        if info.assumed_zone:
            sources[info.assumed_zone].append(info.name)
    names = {"local": f"local time (UTC{datetime.now().astimezone():%z})", "UTC": "UTC"}
    taken = [f"as {names[zone]} for {name_some(own)}" for zone, own in sources.items()]
    if taken:
        log.info("Dates without a sure zone are taken %s; --zone names it", " and ".join(taken))
