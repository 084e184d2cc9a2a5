"""Images or a video with a pose file, as a source."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from mmmem.errors import InputError, SourceError
from mmmem.io.images import as_image, shrink
from mmmem.sources.dates import date_of_stamp
from mmmem.sources.decoding import sample
from mmmem.sources.image_files import natural_order
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.rgbd import DepthSensor, View, check_is_upright, check_scale, upright
from mmmem.sources.logs.trajectory import (
    SAME_INSTANT,
    Trajectory,
    as_pose,
    read_poses,
    warn_of_pose_gaps,
)
from mmmem.sources.source import SourceInfo
from mmmem.sources.video_file import VideoFile
from mmmem.types import Depth, Frame

log = logging.getLogger(__name__)

Stamped = Sequence[tuple[float, Path]]


def posed_images(
    path: Path, files: Sequence[Path], poses: Path, options: LogOptions
) -> "StampedImages":
    """The file names must be timestamps, or else there must be one pose for each image."""
    trajectory, files = upright(read_poses(poses), options), sorted(files, key=natural_order)
    if all(re.fullmatch(r"\d+\.\d+", file.stem) for file in files):
        times = [float(file.stem) for file in files]
    elif len(files) == len(trajectory.times):
        times = trajectory.times.tolist()
    else:
        raise SourceError(
            f"{path} has {len(files)} images and {poses} has {len(trajectory.times)} poses; "
            "give one pose for each, or name the images by their times, as 12.250.png"
        )
    return StampedImages(path, list(zip(times, files, strict=True)), [], trajectory, options)


class StampedImages:
    def __init__(
        self,
        path: Path,
        images: Stamped,
        depths: Stamped,
        poses: Trajectory | None,
        options: LogOptions,
        sensor: DepthSensor | None = None,
        are_numbered: bool = False,
    ) -> None:
        """If the frames `are_numbered`, their times are those numbers, and each is sampled."""
        self._path, self._options = path.resolve(), options
        self._sensor, self._are_numbered = sensor, are_numbered
        self._images, self._depths, self._poses = images, depths, poses
        self._depth_times = np.array([time for time, _ in depths])

    def describe(self, fps: float) -> SourceInfo:
        (first, _), (last, _) = self._images[0], self._images[-1]
        if not any(file.is_file() for _, file in self._images):
            raise SourceError(f"the images that {self._path} lists are missing; unpack them there")
        if self._poses:
            least = 0.5 if self._options.poses else 0  # TUM's ground truth has long gaps
            self._poses.check_overlap(self._path.name, first, last, least)
        self._plausibility  # noqa: B018
        seconds = (last - first) / (fps if self._are_numbered else 1)
        return SourceInfo(self._path.name, self._path, seconds, date_of_stamp(first))

    def fingerprint(self) -> str:
        return self._digest

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        frames = self._frames(fps, longest_side, -1 if after is None else after)
        return warn_of_pose_gaps(frames, self._path.name) if self._poses else frames

    def _frames(self, fps: float, longest_side: int, after: float) -> Iterator[Frame]:
        origin, world = self._images[0][0], self._options.world_of("poses", self._digest)
        rate = fps if self._are_numbered else 1
        timed = ((round((stamp - origin) / rate, 6), (stamp, file)) for stamp, file in self._images)
        for time, (stamp, file) in timed if self._are_numbered else sample(timed, fps):
            if time <= after:
                continue
            try:
                image = as_image(file)
            except InputError:
                log.warning("%s is not a readable image, and is left out", file)
                continue
            pose = as_pose(self._poses.at(stamp), world) if self._poses else None
            yield Frame(time, shrink(image, longest_side), 0, pose, self._depth(stamp, image.shape))

    def _depth(self, stamp: float, shape: tuple[int, ...]) -> Depth | None:
        apart = abs(self._depth_times - stamp)
        if not self._sensor or apart.min(initial=np.inf) > SAME_INSTANT:
            return None
        file = self._depths[int(apart.argmin())][1]
        try:
            return self._sensor.read(file, shape)
        except (OSError, InputError) as error:
            log.warning("The depth in %s is left out: %s", file, error)
            return None

    @cached_property
    def _plausibility(self) -> None:
        """Raises if the up axis or the depth's scale is unlikely, which would ruin the map."""
        if not (self._poses and self._sensor and self._depths):
            return
        if not (self._options.up or self._sensor.knows_gravity):
            check_is_upright(self._poses, self._path.name)
        if self._options.depth_scale:
            return
        with suppress(InputError):  # the frame itself is reported when its turn comes
            shape = as_image(next(file for _, file in self._images if file.is_file())).shape
            views = partial(self._view, self._poses, shape)
            check_scale(views, len(self._depths), self._sensor.units_in_a_metre, self._path.name)

    def _view(self, poses: Trajectory, shape: tuple[int, ...], number: int) -> View | None:
        pose = as_pose(poses.at(stamp := self._depths[number][0]), "world")
        depth = pose and self._depth(stamp, shape)
        return (depth, pose) if depth and pose else None

    @cached_property
    def _digest(self) -> str:
        files = [*(file for _, file in self._images), self._path / "groundtruth.txt"]
        return self._options.fingerprint(filter(Path.is_file, files))


class PosedVideo:
    """Pose times count from the first frame. If they are Unix times, the first is that frame's."""

    def __init__(self, video: VideoFile, poses: Path, options: LogOptions) -> None:
        self._video, self._options, self._poses = (
            video,
            options,
            upright(read_poses(poses), options),
        )
        self._started_at = date_of_stamp(self._poses.times[0])
        self._origin = self._poses.times[0] if self._started_at else 0

    def describe(self, fps: float) -> SourceInfo:
        info = self._video.describe(fps)
        if info.seconds:
            self._poses.check_overlap(info.name, 0, info.seconds, 0.5, self._origin)
            if not self._started_at and self._poses.times[-1] > 3 * info.seconds + 10:
                raise SourceError(
                    f"{info.name} lasts {info.seconds:.1f} s and its poses run to "
                    f"{self._poses.times[-1]:.1f}; give their times in seconds, or cut them to it"
                )
        return replace(info, started_at=self._started_at or info.started_at)

    def fingerprint(self) -> str:
        return self._digest

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        world = self._options.world_of("poses", self._digest)
        posed = (
            replace(frame, pose=as_pose(self._poses.at(frame.time + self._origin), world))
            for frame in self._video.frames_at_ticks(fps, longest_side, after)
        )
        return warn_of_pose_gaps(posed, self._video.path.name)

    @cached_property
    def _digest(self) -> str:
        return self._options.fingerprint([], self._video.fingerprint())
