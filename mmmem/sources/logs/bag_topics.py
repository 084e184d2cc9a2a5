"""Chooses the topics of a ROS bag that hold the images, the depth and the poses."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mmmem.errors import SourceError
from mmmem.sources.logs import ros
from mmmem.sources.logs.options import NONE, LogOptions
from mmmem.sources.logs.ros import Transforms, frame_name, looking_ahead, stamp
from mmmem.sources.logs.trajectory import Trajectory

log = logging.getLogger(__name__)

_POSE_TYPES = "Odometry", "PoseStamped", "PoseWithCovarianceStamped"


@dataclass(frozen=True)
class Sensor:
    topic: str
    frame: str
    info: Any
    """Its `CameraInfo`, or None."""


def messages_of(reader: Any, topics: Sequence[str]) -> Iterator[tuple[str, Any]]:
    connections = [each for each in reader.connections if each.topic in topics]
    for connection, _, raw in reader.messages(connections) if connections else ():
        yield connection.topic, reader.deserialize(raw, connection.msgtype)


class Topics:
    def __init__(self, reader: Any, name: str, options: LogOptions) -> None:
        self._reader, self._name = reader, name
        firsts = self._first_messages("Image", "CompressedImage")
        self._infos = self._first_messages("CameraInfo")
        colour = [topic for topic, first in firsts.items() if not ros.is_depth(topic, first)]
        if (topic := self._chosen(colour, options.image_topic, "image")) is None:
            raise SourceError(f"{name} has no image topic; record a sensor_msgs Image")
        self.camera, self.first_stamp = self._sensor(topic, firsts[topic]), stamp(firsts[topic])
        self.transforms = Transforms(messages_of(reader, self._of_type("TFMessage", "tfMessage")))
        self.root, self.chain = self._pose_chain(options.pose_topic)
        if self._ends_in_a_body_frame():
            warning = "%s: the z of %s points up, so the camera is taken to look along its x"
            log.warning(warning, name, self.camera.frame)
            self.chain.insert(0, looking_ahead())
        depths = [self._sensor(each, firsts[each]) for each in firsts if each not in colour]
        self.depth = self._depth(depths, options.depth_topic) if self.chain else None

    def _ends_in_a_body_frame(self) -> bool:
        """Many drivers stamp their images with the camera's link and not its optical frame."""
        if not self.chain or "optical" in self.camera.frame:
            return False
        start = max(edge.times[0] * (not edge.is_static) for edge in self.chain)
        matrix = ros.compose(self.chain, start)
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
        edges, topics = self.transforms.edges(lineage), self._of_type(*_POSE_TYPES)
        moves = not all(edge.is_static for edge in edges)
        # A head that turns on a base does not make the base a world.
        if not wanted and moves and not (topics and "base" in lineage[-1]):
            return lineage[-1], edges
        if (topic := self._chosen(topics, wanted, "pose")) is None:
            if not wanted and (moving := self.transforms.moving_frames()):
                log.warning(
                    "%s: no transform leads from its camera's frame %r to %s, so it has no poses",
                    *(self._name, self.camera.frame, ", ".join(moving[:5])),
                )
            return "", []
        rows = []
        for _, message in messages_of(self._reader, [topic]):
            pose = getattr(message.pose, "pose", message.pose)
            rows.append([stamp(message), *ros.pose_numbers(pose.position, pose.orientation)])
        if not (rows := list(filter(ros.is_valid_pose, rows))):
            raise self._error(f"{topic} holds no valid pose; give another --pose-topic")
        bases = [name for name in lineage if "base" in name]
        body = frame_name(getattr(message, "child_frame_id", "")) or (bases or lineage)[-1]
        if body in lineage and (body != self.camera.frame or "optical" in body):
            mount = self.transforms.edges(lineage[: lineage.index(body) + 1])
        else:
            warning = "%s does not say how its camera is mounted; it is taken to look ahead"
            log.warning(warning, self._name)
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
            if frame_name(info.header.frame_id) == frame and ros.camera_matrix(info)[0] > 0
        ]
        parts = set(topic.split("/"))
        nearest = max(own, key=lambda name: len(parts & set(name.split("/"))), default="")
        return Sensor(topic, frame, self._infos.get(nearest))

    def _of_type(self, *types: str) -> list[str]:
        used = (each for each in self._reader.connections if each.msgcount)
        return sorted({each.topic for each in used if each.msgtype.rpartition("/")[2] in types})

    def _error(self, problem: str) -> SourceError:
        return SourceError(f"{self._name}: {problem}")

    def _first_messages(self, *types: str) -> dict[str, Any]:
        return dict(next(messages_of(self._reader, [topic])) for topic in self._of_type(*types))
