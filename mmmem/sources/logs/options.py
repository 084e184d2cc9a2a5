"""What a log cannot tell of itself."""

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
    """A pose file, for a video or pictures."""
    image_topic: str | None = None
    depth_topic: str | None = None
    pose_topic: str | None = None
    """For bags. The last two may be "none"."""
    intrinsics: Intrinsics | None = None
    """For a TUM folder whose camera is not TUM's."""
    world: str | None = None
    """Logs that are given the same name share their things and map. Otherwise none do."""

    def fingerprint(self, files: Iterable[Path], *more: str) -> str:
        digest = hashlib.sha256(
            repr(
                [
                    self.image_topic,
                    self.depth_topic,
                    self.pose_topic,
                    self.intrinsics,
                    self.world,
                    more,
                ]
            ).encode()
        )
        for path in [*files, *([Path(self.poses)] if self.poses else [])]:
            digest.update(bytes.fromhex(of_file(path)))
        return digest.hexdigest()

    def world_of(self, frame: str, fingerprint: str) -> str:
        return self.world or f"{frame}@{fingerprint[:8]}"
