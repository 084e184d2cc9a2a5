"""A LeRobot data set of version 2 or 3. Each camera of each episode is a source."""

import io
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from PIL import Image

from mmmem.config.extras import needing
from mmmem.errors import InputError, SourceError, first_line, name_some
from mmmem.io.images import as_image, shrink
from mmmem.io.journal import digest
from mmmem.io.tables import Row, read_json, read_rows
from mmmem.sources.decoding import sample
from mmmem.sources.fingerprints import of_file
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.source import SourceInfo
from mmmem.sources.video_file import VideoFile
from mmmem.types import Frame

log = logging.getLogger(__name__)

_SLACK_SECONDS, _TASK_CHARACTERS = 1e-3, 100


def recognises(named: Any) -> bool:
    is_described = isinstance(named, Path) and (named / "meta/info.json").is_file()
    return is_described and any(named.glob("meta/episodes*"))


def as_source(folder: Path, options: LogOptions) -> list["Episode"]:
    try:
        info = read_json(folder / "meta/info.json")
        rows = _chosen(folder, options)
        found = [_episode(folder, info, row, c) for row in rows for c in _cameras(info, options)]
    except (InputError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = first_line(error)
        raise SourceError(
            f"{folder} is no whole LeRobot data set ({cause}); get it again"
        ) from None
    if not (at_hand := [each for each in found if each.file.is_file()]):
        raise SourceError(f"{folder} lacks the files of those episodes; download them")
    if missing := len(found) - len(at_hand):
        log.info("%s: %d of %d recordings have not been downloaded", folder, missing, len(found))
    return at_hand


@dataclass(frozen=True)
class Episode:
    name: str
    camera: str
    number: int
    file: Path
    """A video, or a table with an image in each row. It may hold other episodes too."""
    start: float
    seconds: float
    fps: float

    def describe(self, fps: float) -> SourceInfo:
        return SourceInfo(self.name, None, self.seconds, None, self.camera)

    def fingerprint(self) -> str:
        return digest(of_file(self.file), self.camera, self.number)

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        read = self._from_table if self.file.suffix == ".parquet" else self._from_video
        return (each for each in read(fps, longest_side) if after is None or each.time > after)

    def _from_video(self, fps: float, side: int) -> Iterator[Frame]:
        start, end = self.start - _SLACK_SECONDS, self.start + self.seconds - _SLACK_SECONDS
        # The ticks count from the episode's start, and its last frame shows how the task ended.
        frames = VideoFile(self.file).frames_at_ticks(self.fps, side, start if self.start else None)
        own = takewhile(lambda each: each.time < end, frames)
        for time, frame in sample(((max(0, round(e.time - self.start, 6)), e) for e in own), fps):
            yield replace(frame, time=time)

    def _from_table(self, fps: float, side: int) -> Iterator[Frame]:
        with needing("parquet", f"reading {self.file.name}"):
            from pyarrow.parquet import read_table

        try:
            own = [("episode_index", "=", self.number)]
            table = read_table(self.file, columns=["timestamp", self.camera], filters=own)
            times = (round(each, 4) for each in table["timestamp"].to_pylist())
            for time, cell in sample(zip(times, table[self.camera], strict=True), fps):
                image = as_image(Image.open(io.BytesIO(cell.as_py()["bytes"])))
                yield Frame(time, shrink(image, side))
        except (OSError, LookupError, TypeError, ValueError) as error:
            raise SourceError(
                f"cannot read {self.file} ({first_line(error)}); get it again"
            ) from None


def _chosen(folder: Path, options: LogOptions) -> list[Row]:
    files = [*folder.glob("meta/episodes.jsonl"), *sorted(folder.glob("meta/episodes/*/*.parquet"))]
    rows = [row for file in files for row in read_rows(file, ["episode_index"])]
    tasks = sorted({_task(row) for row in rows})
    rows = [row for row in rows if not options.episodes or row["episode_index"] in options.episodes]
    if not (rows := [r for r in rows if (options.task or "").casefold() in _task(r).casefold()]):
        raise SourceError(f"{folder} has no such episode; its tasks are {name_some(tasks)}")
    return rows


def _task(row: Row) -> str:
    return "; ".join(row.get("tasks") or ())


def _cameras(info: dict[str, Any], options: LogOptions) -> list[str]:
    names = [name for name, each in info["features"].items() if each["dtype"] in ("video", "image")]
    names = [name for name in names if "depth" not in name]
    if not (chosen := [n for n in names if options.camera in (None, n, n.rpartition(".")[2])]):
        raise SourceError(f"the data set has no such camera; it has {name_some(names) or 'none'}")
    return chosen


def _episode(folder: Path, info: dict[str, Any], row: Row, camera: str) -> Episode:
    number, is_video = row["episode_index"], info["features"][camera]["dtype"] == "video"
    prefix = "videos/" + re.sub(r"[\s-]+", "_", camera.lower()) if is_video else "data"
    places = {name: row.get(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}
    places |= {"episode_index": number, "episode_chunk": number // info.get("chunks_size", 1000)}
    path = Path(info["video_path" if is_video else "data_path"].format(video_key=camera, **places))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("it names a file outside of its folder")
    # Some uploaders rename the top folder.
    others = (each.joinpath(*path.parts[1:]) for each in folder.iterdir() if each.is_dir())
    file = folder / path if (folder / path).exists() else next(filter(Path.exists, others), folder)
    task = " ".join(_task(row).split())[:_TASK_CHARACTERS]
    name = f"{folder.resolve().name}/{number}/{camera.rpartition('.')[2]}/{task}".rstrip("/")
    start = row.get(f"{prefix}/from_timestamp") or 0
    return Episode(name, camera, number, file, start, row["length"] / info["fps"], info["fps"])
