"""A benchmark's subtitles, which come in a folder of their own and sometimes as JSON."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmmem.errors import InputError
from mmmem.evaluation.items import Item
from mmmem.io.tables import read_json
from mmmem.io.times import parse_when
from mmmem.sources.library import is_subtitle_file
from mmmem.sources.subtitles import Cue, Subtitles, passages_of, subtitles_in
from mmmem.sources.video_file import VideoFile

log = logging.getLogger(__name__)


class SubtitleFile(NamedTuple):
    path: Path
    start: float
    """The time in the file at which the video begins."""


def subtitle_files(
    folder: Path, by_video: Mapping[Path, Sequence[Item]]
) -> dict[Path, SubtitleFile]:
    files = [e for e in folder.rglob("*") if e.suffix == ".json" or is_subtitle_file(e)]
    by_name = {each.stem: each for each in files} | {each.name: each for each in files}
    found = {
        video: SubtitleFile(file, items[0].subtitles_start)
        for video, items in by_video.items()
        if (file := by_name.get(Path(items[0].subtitles or video.stem).name))
    }
    if not found:
        raise InputError(f"{folder} has subtitles for none of the videos; check --subtitles")
    log.info("%d of %d videos have subtitles", len(found), len(by_video))
    return found


class SubtitledVideo(VideoFile):
    def __init__(self, path: Path, subtitles: SubtitleFile) -> None:
        super().__init__(path)
        self._subtitles = subtitles

    def subtitle_files(self) -> dict[Path, list[str]]:
        return {self._subtitles.path: []}

    def subtitles_beside(self) -> Subtitles:
        (file, start), length = self._subtitles, self.describe(1).seconds or math.inf
        is_json = file.suffix == ".json"
        whole = passages_of(_cues(file), None) if is_json else subtitles_in({file: []}).passages
        inside = [
            replace(each, start=max(0, each.start - start), end=min(length, each.end - start))
            for each in whole
            if each.end > start and each.start < start + length
        ]
        return Subtitles(inside, bool(inside))


def _cues(file: Path) -> list[Cue]:
    """LongVideoBench has a site's lines with clock times, and Whisper's with a pair of seconds."""

    def cue(entry: dict[str, Any]) -> Cue:
        start, end = entry.get("timestamp") or (entry["start"], entry["end"])
        times = (float(parse_when(each)) for each in (start, start if end is None else end))  # type: ignore[arg-type]
        return Cue(next(times), next(times), str(entry.get("text", entry.get("line", ""))))

    try:
        return list(map(cue, read_json(file)))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(f"{file} is no list of timed lines; check --subtitles") from None
