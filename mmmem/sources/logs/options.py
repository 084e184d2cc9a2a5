"""The options for reading a robot log: what the log itself does not say."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmmem.errors import InputError
from mmmem.sources.fingerprints import of_file
from mmmem.types import Intrinsics

NONE = "none"
AXES = "x", "y", "z", "-x", "-y", "-z"


@dataclass(frozen=True)
class LogOptions:
    poses: str | Path | None = None
    """A pose file, for a video or a folder of images."""
    image_topic: str | None = None
    depth_topic: str | None = None
    pose_topic: str | None = None
    """The three topics are for ROS bags. Those of depth and poses may be "none"."""
    intrinsics: Intrinsics | None = None
    """The camera of a folder with depth, in place of its own file or TUM's default."""
    world: str | None = None
    """Logs with the same world name share their things and map. By default each has its own."""
    depth_scale: float | None = None
    """The units of a depth image in a metre: by default 5,000 for TUM's layout, and else 1,000."""
    up: str | None = None
    """The axis of a pose file that points up, such as "y" or "-z". By default it is z."""
    episodes: Sequence[int] = ()
    task: str | None = None
    camera: str | None = None
    """These three choose from a LeRobot data set. A task is named by any part of its text."""

    def __post_init__(self) -> None:
        if self.up is not None and self.up not in AXES:
            raise InputError(f"the up axis cannot be {self.up!r}; choose from {', '.join(AXES)}")
        if self.depth_scale is not None and not 0 < self.depth_scale < math.inf:
            raise InputError("the depth scale counts the units in a metre; give a number above 0")

    def fingerprint(self, files: Iterable[Path], *more: str) -> str:
        """Hashes these options, the content of `files` and of the pose file, and `more` texts."""
        topics = self.image_topic, self.depth_topic, self.pose_topic
        more += tuple(str(each) for each in (self.depth_scale, self.up) if each not in (None, "z"))
        digest = hashlib.sha256(repr([*topics, self.intrinsics, self.world, more]).encode())
        for path in [*files, *([Path(self.poses)] if self.poses else [])]:
            digest.update(bytes.fromhex(of_file(path)))
        return digest.hexdigest()

    def world_of(self, frame: str, fingerprint: str) -> str:
        """Returns `world`, or else a name made of the root `frame` and the log's `fingerprint`."""
        return self.world or f"{frame}@{fingerprint[:8]}"
