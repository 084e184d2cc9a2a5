"""A ROS 1 bag, a ROS 2 bag or an MCAP file as a source. Times are the messages' own timestamps."""

import logging
import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from mmmem.errors import InputError, SourceError, explained, first_line
from mmmem.io.images import shrink
from mmmem.sources.dates import date_of_stamp
from mmmem.sources.decoding import sample
from mmmem.sources.image_files import natural_order
from mmmem.sources.logs.bag_topics import Topics
from mmmem.sources.logs.log_files import LogFiles
from mmmem.sources.logs.messages import nearest_to, stamp
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.ros_images import VideoMessages
from mmmem.sources.logs.trajectory import SAME_INSTANT, as_pose, warn_of_pose_gaps
from mmmem.sources.source import SourceInfo
from mmmem.types import Frame

log = logging.getLogger(__name__)

_SUFFIXES = ".bag", ".db3", ".mcap"
_PART = re.compile(r"(.+)_(\d+)(\.mcap|\.db3)")
_LONGEST_PAUSE_BETWEEN_PARTS = 10
# The two cameras' messages are recorded in no fixed order.
_WAITING_IMAGES, _KEPT_DEPTHS = 15, 60


def recognises(named: Any) -> bool:
    if isinstance(named, Path) and named.is_dir():
        return bool(_files(named)) if (named / "metadata.yaml").is_file() else _is_split(named)
    return isinstance(named, Path) and named.suffix.lower() in _SUFFIXES


def as_source(path: Path, options: LogOptions) -> "Bag | list[Bag]":
    if options.poses:
        raise InputError(f"{path} is a bag, whose poses come from a topic; drop the pose file")
    bag = Bag(path, options)
    if path.is_dir() and not (path / "metadata.yaml").is_file() and not bag.is_continuous():
        return [Bag(each, options) for each in _files(path) if not each.name.startswith(".")]
    return bag


class Bag:
    def __init__(self, path: Path, options: LogOptions) -> None:
        self._path, self._options = path.resolve(), options
        self._files = _files(self._path) if path.is_dir() else [self._path]
        parts = [e for e in self._files if e == self._path or not e.name.startswith(".")]
        is_packed = any(each.suffix.lower() not in _SUFFIXES for each in parts)  # as `.db3.zstd`
        self._log = LogFiles([self._path] if is_packed else sorted(parts, key=natural_order))

    def is_continuous(self) -> bool:
        pauses = (later[0] - earlier[1] for earlier, later in pairwise(self._log.spans))
        return all(abs(each) < _LONGEST_PAUSE_BETWEEN_PARTS for each in pauses)

    def describe(self, fps: float) -> SourceInfo:
        first, spans = self._topics.first_stamp, self._log.spans
        seconds = spans[-1][1] - spans[0][0]
        for edge in self._topics.chain:
            if not edge.is_static:
                edge.check_overlap(self._path.name, first, first + seconds)
        return SourceInfo(self._path.name, self._path, seconds, date_of_stamp(first))

    def fingerprint(self) -> str:
        return self._digest

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        frames = self._frames(fps, longest_side, -1 if after is None else after)
        return warn_of_pose_gaps(frames, self._path.name) if self._topics.chain else frames

    def _frames(self, fps: float, longest_side: int, after: float) -> Iterator[Frame]:
        world = self._options.world_of(self._topics.root, self._digest)
        for time, (message, depth_message) in sample(self._pairs(), fps):
            if time <= after:
                continue
            try:
                image, matrix, depth = self._topics.view(message, depth_message)
            except (OSError, ValueError, TypeError, AttributeError) as error:
                warning = "%s: the frame at %.1f s is left out (%s)"
                log.warning(warning, self._path.name, time, first_line(error))
                continue
            yield Frame(time, shrink(image, longest_side), 0, as_pose(matrix, world), depth)

    def _pairs(self) -> Iterator[tuple[float, tuple[Any, Any]]]:
        """Yields each image's time and message, with the depth message of that instant or None."""
        topics, video = self._topics, VideoMessages()
        waiting, depths = deque[Any](), deque[Any](maxlen=_KEPT_DEPTHS)

        def paired(image: Any) -> tuple[float, tuple[Any, Any]]:
            depth = nearest_to(image, depths, SAME_INSTANT)
            return round(stamp(image) - topics.first_stamp, 6), (image, depth)

        for topic, message in topics.messages(
            {topics.camera.topic, (topics.depth or topics.camera).topic}
        ):
            if topic == topics.camera.topic:
                waiting += video.decoded(message)
            else:
                depths.append(message)
            while len(waiting) > _WAITING_IMAGES:
                yield paired(waiting.popleft())
        yield from map(paired, [*waiting, *video.rest()])

    @cached_property
    def _topics(self) -> Topics:
        problem = "cannot read the bag {} ({}); check its messages"
        with explained(lambda error: SourceError(problem.format(self._path, first_line(error)))):
            return Topics(self._log, self._path.name, self._options)

    @cached_property
    def _digest(self) -> str:
        return self._options.fingerprint(self._files)


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if set(file.suffixes) & set(_SUFFIXES))


def _is_split(folder: Path) -> bool:
    """Whether it holds only `NAME_0.mcap`, `NAME_1.mcap` and so on, as a power cut leaves them."""
    parts = []
    for each in (each for each in folder.iterdir() if not each.name.startswith(".")):
        if not (part := _PART.fullmatch(each.name)):
            return False
        parts.append(part)
    is_one = len({(part[1], part[3]) for part in parts}) == 1
    return is_one and sorted(int(part[2]) for part in parts) == list(range(max(2, len(parts))))
