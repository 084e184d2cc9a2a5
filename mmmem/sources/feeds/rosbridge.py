"""A robot's ROS 1 or ROS 2 topics, through rosbridge's WebSocket. No ROS need be installed."""

import json
import re
import ssl
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mmmem.config.extras import needing
from mmmem.errors import InputError, SourceError, first_line
from mmmem.sources.live import (
    Address,
    FeedContext,
    Interruption,
    Kind,
    PendingFrame,
    RawFrame,
    checked_url,
)
from mmmem.sources.logs.bag_topics import IMAGE_KINDS, POSE_KINDS, UNREAD_TRANSPORT, Topics
from mmmem.sources.logs.log_files import Record
from mmmem.sources.logs.messages import as_ros, from_json, kind_of, nearest_to
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.trajectory import as_pose

_SCHEMES, _CHOICES = ("ws", "wss"), ("image", "depth", "pose")
_SILENCE_SECONDS, _LISTENING_SECONDS, _HELD_SECONDS = 10, 2, 3
_IMAGES_A_SECOND, _MAX_MESSAGE_BYTES, _MAX_DEPTH_AGE = 4, 64_000_000, 0.6


def _parse(text: str, _: Path) -> Address | None:
    if not text.lower().startswith(("ws://", "wss://")):
        return None
    url, shown = checked_url(text, _SCHEMES)
    return Address("rosbridge", url, shown, shown.partition("://")[2])


def _check(url: str) -> None:
    with needing("ros", "watching a robot"):
        import_module("websockets")


class _Bridge:
    """Holds each topic's last seconds, and so is a log that `Topics` can read."""

    def __init__(self, socket: Any, context: FeedContext) -> None:
        self._socket, self._threads = socket, context.threads
        self._held: dict[str, deque[Record]] = defaultdict(deque)
        self._send("call_service", service="/rosapi/topics")
        deadline = time.monotonic() + _SILENCE_SECONDS
        while not (reply := self._receive()) or reply.op != "service_response":
            if time.monotonic() > deadline:
                raise Interruption("it does not answer as rosbridge does")
        if not getattr(reply, "result", True):
            raise Interruption("it does not list its topics; start rosapi beside rosbridge")
        self.types = dict(zip(reply.values.topics, reply.values.types, strict=True))

    @property
    def kinds(self) -> dict[str, str]:
        return {topic: kind_of(self.types[topic]) for topic in self._held}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        return (each for topic in topics for each in self._held.get(topic, ()))

    def subscribe(self, topic: str, rate: float | None) -> None:
        limits = {"throttle_rate": round(1000 / rate), "queue_length": 1} if rate else {}
        self._send("subscribe", topic=topic, type=self.types[topic], **limits)

    def unsubscribe(self, topic: str) -> None:
        self._send("unsubscribe", topic=topic)

    def next_record(self) -> Record | None:
        said = self._receive()
        if not said or said.op != "publish" or said.topic not in self.types:
            return None
        held, now = self._held[said.topic], time.time()
        held.append(Record(said.topic, as_ros(said.msg), now))
        # Each node publishes its fixed transforms only once.
        while held[0].logged < now - _HELD_SECONDS and not said.topic.endswith("tf_static"):
            held.popleft()
        return held[-1]

    def _send(self, op: str, **fields: Any) -> None:
        self._socket.send(json.dumps({"op": op} | fields))

    def _receive(self) -> Any:
        self._threads.pause(0)
        try:
            return from_json(self._socket.recv(0.2))
        except TimeoutError:
            return None


def _capture(url: str, context: FeedContext) -> Iterator[RawFrame]:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    parts = urlsplit(url)
    chosen = {f"{n}_topic": value for n, value in parse_qsl(parts.query) if n in _CHOICES}
    options: dict[str, Any] = {"proxy": None, "max_size": _MAX_MESSAGE_BYTES, "close_timeout": 1}
    if parts.scheme == "wss" and not context.verify:
        options["ssl"] = ssl._create_unverified_context()
    try:
        # Tornado, which serves rosbridge, would spend the robot's processor on deflating images.
        with connect(url, compression=None, **options) as socket:
            yield from _frames(_Bridge(socket, context), chosen, context)
    except (OSError, WebSocketException) as error:
        raise Interruption(getattr(error, "strerror", None) or "the connection was lost") from None
    except (SourceError, InputError) as error:
        advice = re.sub(r"--(\w+)-topic(?: (none))?", r"?\1=\2 in its address", first_line(error))
        raise Interruption(advice, _SILENCE_SECONDS) from None


def _frames(bridge: _Bridge, chosen: dict[str, Any], context: FeedContext) -> Iterator[RawFrame]:
    topics = _chosen_topics(bridge, LogOptions(**chosen), context)
    world, last_image = f"{topics.root}@{context.name}", time.monotonic()
    while time.monotonic() < last_image + _SILENCE_SECONDS:
        if (record := bridge.next_record()) and record.topic == topics.camera.topic:
            last_image = time.monotonic()
            yield RawFrame(record.logged, partial(_pending, topics, record, world))
    raise Interruption(f"{topics.camera.topic} has sent no image for {_SILENCE_SECONDS} s")


def _chosen_topics(bridge: _Bridge, options: LogOptions, context: FeedContext) -> Topics:
    """Listens to all that could matter, chooses as in a bag, and lets the other cameras go."""
    rate = max(_IMAGES_A_SECOND, context.settings.sampling.fps)
    rates = dict.fromkeys(IMAGE_KINDS, rate) | dict.fromkeys(POSE_KINDS, 20.0)
    rates |= {"CameraInfo": 1, "TFMessage": 0}
    wanted = {t: kind for t, name in bridge.types.items() if (kind := kind_of(name)) in rates}
    cameras = [topic for topic, kind in wanted.items() if kind in IMAGE_KINDS]
    # Raw frames as JSON would fill a wireless link, so a compressed twin takes their place.
    raw = {t for t in cameras if f"{t}/compressed" in cameras and "depth" not in t}
    # Each camera offers both kinds of compression, and only one suits it.
    twins = {
        t for t in cameras if t.endswith("/compressed" if "depth" in t else "/compressedDepth")
    }
    twins = {t for t in twins if t.rpartition("/")[0] in cameras}
    twins |= {t for t in cameras if t.endswith(UNREAD_TRANSPORT)}
    named = {options.image_topic, options.depth_topic}
    unheard = {t for t in raw | twins if t not in named and t.lstrip("/") not in named}
    for topic in wanted.keys() - unheard:
        bridge.subscribe(topic, rates[wanted[topic]])
    started, first_image = time.monotonic(), None
    while first_image is None or time.monotonic() < first_image + _LISTENING_SECONDS:
        if (record := bridge.next_record()) and record.topic in cameras:
            first_image = first_image or time.monotonic()
        elif first_image is None and time.monotonic() > started + _SILENCE_SECONDS:
            raise Interruption("none of its topics sends an image")
    topics = Topics(bridge, context.name, options)
    for topic in {*cameras} - unheard - {topics.camera.topic, topics.depth and topics.depth.topic}:
        bridge.unsubscribe(topic)
    return topics


def _pending(topics: Topics, record: Record, world: str) -> PendingFrame:
    """Depth is throttled apart from the images, so the nearest is moved to the image's pose."""
    had_poses = bool(topics.chain)
    topics.read_poses()
    if topics.chain and not had_poses:  # connecting again also chooses the depth
        raise Interruption("its poses have begun")
    *_, (_, message) = topics.messages([record.topic])
    depths = [each for _, each in topics.messages([topics.depth.topic])] if topics.depth else []
    image, matrix, depth = topics.view(message, nearest_to(message, depths, _MAX_DEPTH_AGE))
    pending = PendingFrame(image, record.logged, pose=as_pose(matrix, world))
    if depth:
        (height, width, _), (rows, columns) = image.shape, depth.metres.shape
        pending.depth = depth.metres
        pending.intrinsics = depth.intrinsics.scaled(width / columns, height / rows)
    return pending


KIND = Kind(_parse, _capture, _check, preset="robot")
