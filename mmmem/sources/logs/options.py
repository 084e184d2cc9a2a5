"""The options for reading a robot log: what the log itself does not say."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmmem.sources.fingerprints import of_file
from mmmem.types import Intrinsics

NONE = "none"


@dataclass(frozen=True)
class LogOptions:
    poses: str | Path | None = None
    """A pose file, for a video or a folder of images."""
    image_topic: str | None = None
    depth_topic: str | None = None
    pose_topic: str | None = None
    """The three topics are for ROS bags. Those of depth and poses may be "none"."""
    intrinsics: Intrinsics | None = None
    """The camera of a folder in TUM's layout, if it is not TUM's own."""
    world: str | None = None
    """Logs with the same world name share their things and map. By default each has its own."""

    def fingerprint(self, files: Iterable[Path], *more: str) -> str:
        """Hashes these options, the content of `files` and of the pose file, and `more` texts."""
        topics = self.image_topic, self.depth_topic, self.pose_topic
        digest = hashlib.sha256(repr([*topics, self.intrinsics, self.world, more]).encode())
        for path in [*files, *([Path(self.poses)] if self.poses else [])]:
            digest.update(bytes.fromhex(of_file(path)))
        return digest.hexdigest()

    def world_of(self, frame: str, fingerprint: str) -> str:
        """Returns `world`, or else a name made of the root `frame` and the log's `fingerprint`."""
        return self.world or f"{frame}@{fingerprint[:8]}"
