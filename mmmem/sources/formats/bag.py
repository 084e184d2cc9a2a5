"""A ROS 1 bag, a ROS 2 bag or an MCAP file as a source. Times are the messages' own timestamps."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from mmmem.config.extras import needing
from mmmem.errors import InputError, SourceError, first_line
from mmmem.geometry import as_depth, register
from mmmem.io.images import shrink
from mmmem.sources.dates import date_of_stamp
from mmmem.sources.decoding import sample
from mmmem.sources.logs.bag_topics import Topics, messages_of
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.ros import compose, image_of, intrinsics_of, metres_of, stamp
from mmmem.sources.logs.trajectory import as_pose, warn_of_pose_gaps
from mmmem.sources.source import SourceInfo
from mmmem.types import Depth, Frame, RGBImage

log = logging.getLogger(__name__)

_SUFFIXES = ".bag", ".db3", ".mcap"
_SAME_INSTANT = 0.05
# The two cameras' messages are recorded in no fixed order.
_WAITING_IMAGES, _KEPT_DEPTHS = 15, 60


def recognises(named: Any) -> bool:
    if isinstance(named, Path) and named.is_dir():
        return (named / "metadata.yaml").is_file() and bool(_files(named))
    return isinstance(named, Path) and named.suffix.lower() in _SUFFIXES


def as_source(path: Path, options: LogOptions) -> "Bag":
    if options.poses:
        raise InputError(f"{path} is a bag, whose poses come from a topic; drop the pose file")
    return Bag(path, options)


class Bag:
    def __init__(self, path: Path, options: LogOptions) -> None:
        self._path, self._options = path.resolve(), options

    def describe(self, fps: float) -> SourceInfo:
        with self._opened() as reader:
            seconds, first = reader.duration * 1e-9, self._topics.first_stamp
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
        topics, name = self._topics, self._path.name
        world, count = self._options.world_of(topics.root, self._digest), 0
        with self._opened() as reader:
            for time, (message, depth) in sample(self._pairs(reader), fps):
                count += 1
                if time <= after:
                    continue
                try:
                    image = image_of(message)
                    metres = None if depth is None else self._depth(depth, image)
                except (OSError, ValueError) as error:
                    cause = first_line(error)
                    log.warning("%s: the frame at %.1f s is left out (%s)", name, time, cause)
                    continue
                matrix = compose(topics.chain, stamp(message)) if topics.chain else None
                yield Frame(time, shrink(image, longest_side), 0, as_pose(matrix, world), metres)
            if count == 1 and reader.topics[topics.camera.topic].msgcount > 1:
                log.warning("%s: its images' stamps do not rise, so only the first is kept", name)

    def _pairs(self, reader: Any) -> Iterator[tuple[float, tuple[Any, Any]]]:
        """Yields each image's time and message, with the depth message of that instant or None."""
        camera, sensor = self._topics.camera, self._topics.depth
        waiting, depths = deque[Any](), deque[Any](maxlen=_KEPT_DEPTHS)

        def paired(image: Any) -> tuple[float, tuple[Any, Any]]:
            apart = {abs(stamp(depth) - stamp(image)): depth for depth in depths}
            depth = apart[min(apart)] if apart and min(apart) <= _SAME_INSTANT else None
            return round(stamp(image) - self._topics.first_stamp, 6), (image, depth)

        for topic, message in messages_of(reader, [camera.topic, (sensor or camera).topic]):
            (waiting if topic == camera.topic else depths).append(message)
            if len(waiting) > _WAITING_IMAGES:
                yield paired(waiting.popleft())
        yield from map(paired, waiting)

    def _depth(self, message: Any, image: RGBImage) -> Depth | None:
        camera, sensor, metres = self._topics.camera, self._topics.depth, metres_of(message)
        assert sensor
        intrinsics = intrinsics_of(camera.info, image.shape)
        if sensor.frame == camera.frame and (sensor.info is None or sensor.info is camera.info):
            try:
                return as_depth(metres, intrinsics, image.shape)
            except InputError as error:
                problem = f"{self._path.name}: {error}"
                raise SourceError(f"{problem}, or give --depth-topic none") from None
        to_camera = self._topics.transforms.between(sensor.frame, camera.frame, stamp(message))
        if to_camera is None:
            return None
        depth_intrinsics = intrinsics_of(sensor.info, metres.shape)
        return register(metres, depth_intrinsics, to_camera, intrinsics, image.shape)

    @cached_property
    def _topics(self) -> Topics:
        with self._opened() as reader:
            return Topics(reader, self._path.name, self._options)

    @cached_property
    def _digest(self) -> str:
        files = _files(self._path) if self._path.is_dir() else [self._path]
        return self._options.fingerprint(files)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with needing("ros", f"reading {self._path.name}"):
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore

        try:
            with AnyReader([self._path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except SourceError:
            raise
        except Exception as error:  # each storage format has errors of its own
            raise SourceError(
                f"cannot read the bag {self._path} ({first_line(error)}); reindex or recover it"
            ) from error


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if set(file.suffixes) & set(_SUFFIXES))
