"""Finds a recording's subtitle files and earlier chapters, listing each folder only once."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

SUBTITLE_SUFFIXES = ".srt", ".vtt", ".ass", ".ssa", ".ttml", ".dfxp", ".smi", ".sami"
# Only folders are searched by suffix. A file that is named is judged by its content.
_VIDEO = """.264 .265 .360 .3g2 .3gp .3gpp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc
    .insv .m2t .m2ts .m2v .m4v .mjpeg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .ogm .ogv .qt
    .rm .rmvb .tod .ts .vob .webm .wmv .wtv .y4m"""
_AUDIO = ".aac .ac3 .aif .aiff .amr .caf .flac .m4a .m4b .mka .mp2 .mp3 .oga .ogg .opus .wav .wma"
MEDIA_SUFFIXES = frozenset([*_VIDEO.split(), *_AUDIO.split()])
_TAG = re.compile(
    r"(?!(?:cd|pt|ep|vol)\b)[a-z]{2,3}(?:[-_][\w-]+)?|[a-z]+(?:ish|ese|ian|ean|ic)|french|german|"
    r"dutch|greek|czech|hindi|thai|hebrew|deutsch|forced|default|auto|transcript|captions|"
    r"subtitles|track\d+"
)
_SUBTITLE_FOLDERS = "subs", "subtitles"
# GoPro numbers chapters in the middle of the name. Others append a part's number.
_CHAPTER = re.compile(
    r"G[A-Z](\d\d)\d{4}|.*?(?:(?<![a-z])(?:part|pt|chapter)[-_ ]?(\d+)|[-_ .](0\d\d+))", re.I
)


class Library:
    def __init__(self, zone: tzinfo | None = None) -> None:
        """`zone` is the time zone of naive dates. Without it, they are in local time."""
        self.zone = zone
        self._subtitles: dict[Path, dict[str, dict[Path, list[str]]]] = {}
        self._chapter_ends: dict[tuple[Path, datetime], timedelta] = {}

    def subtitle_files(self, recording: Path) -> dict[Path, list[str]]:
        """Maps files to tags: `talk.mp4.srt` and `talk.en.forced.srt`, but not `talk.part2.srt`."""
        if (folder := recording.parent) not in self._subtitles:
            self._subtitles[folder] = _subtitles_by_owner(folder)
        owned = self._subtitles[folder]
        return owned.get(recording.stem.lower(), {}) | owned.get(recording.name.lower(), {})

    def earlier_chapters(
        self, path: Path, date: datetime, read: Callable[[Path], tuple[datetime | None, float]]
    ) -> timedelta:
        """Returns the total duration of the earlier chapters that carry the same start date.

        `read` returns a file's own start date and its duration in seconds.
        """
        lengths, end, chapter = {}, timedelta(), path
        while earlier := _previous_chapter(chapter):
            if (earlier, date) in self._chapter_ends:
                end = self._chapter_ends[earlier, date]
                break
            its_date, seconds = read(earlier)
            if its_date != date:
                break
            lengths[chapter := earlier] = timedelta(seconds=seconds)
        for chapter, length in reversed(lengths.items()):
            self._chapter_ends[chapter, date] = end = end + length
        return end


def is_subtitle_file(path: Path) -> bool:
    return path.suffix.lower() in SUBTITLE_SUFFIXES


def _subtitles_by_owner(folder: Path) -> dict[str, dict[Path, list[str]]]:
    """Groups subtitle files by their recording's lower-case name, with or without its suffix."""
    entries = _listed(folder)
    recordings = (each for each in entries if each.suffix.lower() in MEDIA_SUFFIXES)
    names = {name.lower() for each in recordings for name in (each.stem, each.name)}
    below = (_listed(each) for each in entries if each.name.lower() in _SUBTITLE_FOLDERS)
    owned: dict[str, dict[Path, list[str]]] = defaultdict(dict)
    for file in filter(is_subtitle_file, [*entries, *(each for files in below for each in files)]):
        for owner, tags in _possible_owners(file.stem.lower()):
            owned[owner][file] = tags
            if owner in names:  # `talk.de.srt` is for `talk.de.mp4`, if there is one
                break
    return owned


def _possible_owners(name: str) -> Iterator[tuple[str, list[str]]]:
    tags: list[str] = []
    while True:
        yield name, tags
        name, _, tag = name.rpartition(".")
        is_a_number = tag.isdecimal() and _TAG.fullmatch(name.rpartition(".")[2]) and "." in name
        if not (name and (_TAG.fullmatch(tag) or is_a_number)):
            return
        tags = [tag, *tags]


def _listed(folder: Path) -> list[Path]:
    _, folders, files = next(os.walk(folder), (folder, [], []))  # nothing, if it is unreadable
    return [folder / name for name in sorted([*folders, *files])]


def _previous_chapter(path: Path) -> Path | None:
    if not (found := _CHAPTER.fullmatch(path.stem)):
        return None
    group = found.lastindex or 0
    if not int(digits := found[group]):
        return None
    number = str(int(digits) - 1).zfill(len(digits) if digits.startswith("0") else 1)
    before, after = path.stem[: found.start(group)], path.stem[found.end(group) :]
    stems = [before + each + after for each in (number, number.zfill(len(digits)))]
    if group == 1 and number == "00":
        stems.append(f"GOPR{path.stem[4:]}")
    return next((each for each in map(path.with_stem, stems) if each.is_file()), None)
