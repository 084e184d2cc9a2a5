"""Chooses the topics that hold a robot's images, depth and poses, and joins their messages."""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from statistics import median
from typing import Any

import numpy as np

from mmmem.errors import InputError, SourceError
from mmmem.geometry import Array, as_depth, register
from mmmem.sources.logs.log_files import Log
from mmmem.sources.logs.messages import set_stamp, stamp
from mmmem.sources.logs.options import NONE, LogOptions
from mmmem.sources.logs.ros_images import (
    camera_matrix,
    image_of,
    intrinsics_of,
    is_depth,
    metres_of,
)
from mmmem.sources.logs.trajectory import SAME_INSTANT, Trajectory
from mmmem.sources.logs.transforms import (
    Transforms,
    compose,
    frame_name,
    is_valid_pose,
    looking_ahead,
    pose_numbers,
)
from mmmem.types import Depth, RGBImage

log = logging.getLogger(__name__)

UNREAD_TRANSPORT = "/zstd"
IMAGE_KINDS = "Image", "CompressedImage"
POSE_KINDS = "Odometry", "PoseStamped", "PoseWithCovarianceStamped"
_STAMPS_COMPARED, _MAX_JUMP_SECONDS = 10, 30
_WORLD = re.compile(r"(?:^|/)(?:map|odom)$")


@dataclass(frozen=True)
class Sensor:
    topic: str
    frame: str
    info: Any
    """Its `CameraInfo`, or None."""


class Topics:
    def __init__(self, source: Log, name: str, options: LogOptions) -> None:
        self._log, self._name, self._options = source, name, options
        self._warn = cache(lambda text: log.warning("%s: %s", name, text))
        firsts = self._first_messages(*IMAGE_KINDS)
        self._infos = self._first_messages("CameraInfo")
        colour = [topic for topic, first in firsts.items() if not is_depth(topic, first)]
        if (topic := self._chosen(colour, options.image_topic, "image")) is None:
            raise SourceError(f"{name} has no image topic; record a sensor_msgs Image")
        self.camera = self._sensor(topic, firsts[topic])
        self._unset_stamps, self._clock_offset = self._clock()
        self.first_stamp = stamp(next(self.messages([topic]))[1])
        self.root = ""
        self.read_poses()
        depths = [self._sensor(each, firsts[each]) for each in firsts if each not in colour]
        self.depth = self._depth(depths, options.depth_topic) if self.chain else None

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """The times of recording bridge stamps that are not set, and a clock that is set anew."""
        clocks: dict[tuple[str, str], tuple[float, float, float]] = {}
        for topic, message, logged in self._log.records(topics):
            for each in getattr(message, "transforms", [message]):
                own, sender = stamp(each), (topic, getattr(each, "child_frame_id", ""))
                if own in self._unset_stamps:
                    own = logged + self._clock_offset
                last, last_logged, shift = clocks.get(sender, (own, logged, 0))
                if not -_MAX_JUMP_SECONDS < own - last < logged - last_logged + _MAX_JUMP_SECONDS:
                    shift += (logged - last_logged) - (own - last)
                clocks[sender] = own, logged, shift
                set_stamp(each, own + shift)
            yield topic, message

    def read_poses(self) -> None:
        self.transforms = Transforms(self.messages(self._of_type("TFMessage")), self._warn)
        self.root, self.chain = self._pose_chain(self._options.pose_topic)
        if self._ends_in_a_body_frame():
            frame = self.camera.frame
            self._warn(f"the z of {frame} points up, so the camera is taken to look along its x")
            self.chain.insert(0, looking_ahead())

    def view(self, message: Any, depth: Any) -> tuple[RGBImage, Array | None, Depth | None]:
        """The image of a message, its camera's pose, and the `depth` message in that camera."""
        image, pose = image_of(message), self._pose_at(stamp(message))
        if depth is None or pose is None or self.depth is None:
            return image, pose, None
        camera, sensor = self.camera, self.depth
        metres = metres_of(depth, self._options.depth_scale)
        intrinsics = intrinsics_of(camera.info, image.shape, camera.topic)
        is_simultaneous = abs(stamp(depth) - stamp(message)) <= SAME_INSTANT
        is_aligned = sensor.frame == camera.frame and (
            sensor.info is None or sensor.info is camera.info
        )
        if is_aligned and is_simultaneous:
            try:
                return image, pose, as_depth(metres, intrinsics, image.shape)
            except InputError as error:
                raise self._error(f"{error}, or give --depth-topic none") from None
        to_camera = self.transforms.between(sensor.frame, camera.frame, stamp(depth))
        if to_camera is None or (then := self._pose_at(stamp(depth))) is None:
            return image, pose, None
        if not is_simultaneous:  # the robot has moved between the two
            to_camera = np.linalg.inv(pose) @ then @ to_camera
        own = camera if is_aligned else sensor
        lens = intrinsics_of(own.info, metres.shape, own.topic)
        return image, pose, register(metres, lens, to_camera, intrinsics, image.shape)

    def _pose_at(self, time: float) -> Array | None:
        return compose(self.chain, time) if self.chain else None

    def _clock(self) -> tuple[set[float], float]:
        """The stamps that mean nothing, and how far the others are ahead of the log's times."""
        firsts = islice(self._log.records([self.camera.topic]), _STAMPS_COMPARED)
        times = [(stamp(each.message), each.logged) for each in firsts]
        is_stuck = len(times) > 1 and len({own for own, _ in times}) == 1
        unset = {0.0, times[0][0]} if is_stuck else {0.0}
        return unset, median([own - logged for own, logged in times if own not in unset] or [0])

    def _ends_in_a_body_frame(self) -> bool:
        """Many drivers stamp their images with the camera's link and not its optical frame."""
        if not self.chain or "optical" in self.camera.frame:
            return False
        start = max(edge.times[0] * (not edge.is_static) for edge in self.chain)
        matrix = compose(self.chain, start)
        return matrix is not None and matrix[2, 2] > 0.7

    def _depth(self, depths: list[Sensor], wanted: str | None) -> Sensor | None:
        aligned = [each for each in depths if each.frame == self.camera.frame]
        choices = {each.topic: each for each in (aligned if aligned and not wanted else depths)}
        if (topic := self._chosen(list(choices), wanted, "depth")) is None:
            return None
        depth, way_out = choices[topic], "record that too, or give --depth-topic none"
        if self.camera.info is None:
            raise self._error(f"depth needs the CameraInfo of {self.camera.topic}; {way_out}")
        if depth not in aligned and (
            depth.info is None
            or self.transforms.between(depth.frame, self.camera.frame, self.first_stamp) is None
        ):
            raise self._error(
                f"{topic} is not aligned to the images, and aligning it needs its "
                f"CameraInfo and the transform from {depth.frame} to {self.camera.frame}; {way_out}"
            )
        return depth

    def _pose_chain(self, wanted: str | None) -> tuple[str, list[Trajectory]]:
        """Returns the world's coordinate frame, and the transforms from the camera up to it."""
        lineage = self.transforms.lineage(self.camera.frame)
        if self.root in lineage:  # a map frame that appears later must not move what is stored
            lineage = lineage[: lineage.index(self.root) + 1]
        edges, topics = self.transforms.edges(lineage), self._of_type(*POSE_KINDS)
        # A robot that stands still repeats one transform, which then looks fixed.
        moves = not all(edge.is_static for edge in edges) or (
            bool(edges) and _WORLD.search(lineage[-1])
        )
        # A head that turns on a base does not make the base a world.
        if not wanted and moves and not (topics and "base" in lineage[-1]):
            return lineage[-1], edges
        if (topic := self._chosen(topics, wanted, "pose")) is None:
            if not wanted and (moving := self.transforms.moving_frames()):
                self._warn(
                    f"no transform leads from its camera's frame {self.camera.frame!r} to "
                    f"{', '.join(moving[:5])}, so it has no poses"
                )
            return "", []
        rows = []
        for _, message in self.messages([topic]):
            pose = getattr(message.pose, "pose", message.pose)
            rows.append([stamp(message), *pose_numbers(pose.position, pose.orientation)])
        if not (rows := list(filter(is_valid_pose, rows))):
            raise self._error(f"{topic} holds no valid pose; give another --pose-topic")
        bases = [name for name in lineage if "base" in name]
        body = frame_name(getattr(message, "child_frame_id", "")) or (bases or lineage)[-1]
        if body in lineage and (body != self.camera.frame or "optical" in body):
            mount = self.transforms.edges(lineage[: lineage.index(body) + 1])
        else:
            self._warn("it does not say how its camera is mounted, which is taken to look ahead")
            mount = [looking_ahead()]
        return frame_name(message.header.frame_id), [*mount, Trajectory(rows)]

    def _chosen(self, topics: list[str], wanted: str | None, kind: str) -> str | None:
        if wanted == NONE:
            return None
        if wanted:
            found = [topic for topic in topics if frame_name(topic) == frame_name(wanted)]
            if not found:
                present = ", ".join(topics) or NONE
                raise SourceError(f"{self._name} has no {kind} topic {wanted}; it has {present}")
            return found[0]
        raw = {topic: re.sub("/compressed(Depth)?$", "", topic) for topic in topics}
        distinct = [topic for topic in topics if raw[topic] == topic or raw[topic] not in topics]
        if len(distinct) > 1:
            raise SourceError(
                f"{self._name} has several {kind} topics: {', '.join(distinct)}; "
                f"choose with --{kind}-topic"
            )
        return next(iter(distinct), None)

    def _sensor(self, topic: str, first: Any) -> Sensor:
        frame = frame_name(first.header.frame_id)
        own = [
            name
            for name, info in self._infos.items()
            if frame_name(info.header.frame_id) == frame and camera_matrix(info)[0] > 0
        ]
        parts = set(topic.split("/"))
        nearest = max(own, key=lambda name: len(parts & set(name.split("/"))), default="")
        return Sensor(topic, frame, self._infos.get(nearest))

    def _of_type(self, *types: str) -> list[str]:
        kinds = self._log.kinds.items()
        return sorted(t for t, kind in kinds if kind in types and not t.endswith(UNREAD_TRANSPORT))

    def _error(self, problem: str) -> SourceError:
        return SourceError(f"{self._name}: {problem}")

    def _first_messages(self, *types: str) -> dict[str, Any]:
        return {topic: next(self._log.records([topic])).message for topic in self._of_type(*types)}
