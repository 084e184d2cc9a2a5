"""Items from annotation files, checked and matched with their videos."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from mmmem.errors import InputError
from mmmem.evaluation.formats import find_format
from mmmem.evaluation.items import Format, Item
from mmmem.evaluation.subtitles import SubtitleFile, subtitle_files
from mmmem.qa.choice import checked_question
from mmmem.sources.discover import discover
from mmmem.sources.video_file import VideoFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    format: Format
    by_video: dict[Path, list[Item]]
    missing: dict[str, int]
    """The number of items of each video that was not found."""
    bad_rows: Sequence[str] = ()
    """What is wrong with each row that was left out."""
    subtitles: Mapping[Path, SubtitleFile] = field(default_factory=dict)


def load_dataset(
    files: Sequence[Path], format_name: str, videos: Path, subtitles: Path | None = None
) -> Dataset:
    """`videos` is a folder to look in, or the one video that all items are about."""
    chosen = find_format(format_name)
    rows = [each for file in files for each in read_items(file, format_name)]
    items = [each for each in rows if isinstance(each, Item)]
    if bad_rows := [str(each) for each in rows if not isinstance(each, Item)]:
        log.warning("%d of %d rows are left out, such as %s", len(bad_rows), len(rows), bad_rows[0])
    by_video, missing = defaultdict(list), defaultdict[str, int](int)
    found = [source.path for source in discover(videos) if isinstance(source, VideoFile)]
    by_name = defaultdict(list)
    for path in found:
        by_name[path.name].append(path)
        by_name[path.stem].append(path)
    for item in items:
        if item.video is None and (videos.is_dir() or not found):
            raise InputError(f"item {item.id} names no video; add one, or give --videos one file")
        if video := _closest(item.video, by_name) if item.video else videos:
            by_video[video].append(item)
        else:
            missing[str(item.video)] += 1
    if not by_video:
        example = items[0].video
        raise InputError(f"none of the videos, such as {example}, is in {videos}; check --videos")
    beside = subtitle_files(subtitles, by_video) if subtitles else {}
    return Dataset(chosen, dict(by_video), dict(missing), bad_rows, beside)


def read_items(file: Path, format_name: str) -> list[Item | InputError]:
    """A file whose rows are mostly bad is of another format, and is refused."""
    try:
        rows = find_format(format_name).read(file)
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        message = f"{file} is not in the format {format_name} ({error}); check --format"
        raise InputError(message) from None
    errors = [each for each in rows if isinstance(each, InputError)]
    if 2 * len(errors) >= len(rows):
        raise errors[0] if errors else InputError(f"{file} has no questions; check --format")
    for item in (each for each in rows if isinstance(each, Item)):
        try:
            checked_question(item.text, item.options)
        except InputError as error:
            raise InputError(f"{file}, item {item.id}: {error}") from None
    return [replace(each, file=file.name) if isinstance(each, Item) else each for each in rows]


def _closest(name: str, by_name: dict[str, list[Path]]) -> Path | None:
    """Finds the file of that name, preferring the one whose parent folders match furthest."""
    wanted = PurePosixPath(name.replace("\\", "/"))

    def agreement(path: Path) -> int:
        pairs = zip(reversed(path.parent.parts), reversed(wanted.parent.parts), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best = sorted(by_name.get(wanted.name, ()), key=agreement, reverse=True)
    if best[1:] and agreement(best[0]) == agreement(best[1]):
        raise InputError(f"the video {name} could be {best[0]} or {best[1]}; remove one")
    return best[0] if best else None
