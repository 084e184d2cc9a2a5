"""A folder in the layout of the TUM RGB-D benchmark: lists of images, depth maps and poses."""

from pathlib import Path
from typing import Any

from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.posed import StampedImages
from mmmem.sources.logs.rgbd import DepthSensor, upright
from mmmem.sources.logs.trajectory import read_file_list, read_poses
from mmmem.types import Intrinsics

_UNITS_IN_A_METRE, _CAMERA = 5000, (Intrinsics(525, 525, 319.5, 239.5), (480, 640))


def recognises(named: Any) -> bool:
    return isinstance(named, Path) and (named / "rgb.txt").is_file()


def as_source(folder: Path, options: LogOptions) -> StampedImages:
    poses, depths = Path(options.poses or folder / "groundtruth.txt"), folder / "depth.txt"
    trajectory = (
        upright(read_poses(poses), options, folder) if options.poses or poses.exists() else None
    )
    depth_files = read_file_list(depths) if trajectory and depths.exists() else []
    images = read_file_list(folder / "rgb.txt")
    sensor = DepthSensor(folder, options, _UNITS_IN_A_METRE, _CAMERA) if depth_files else None
    return StampedImages(folder, images, depth_files, trajectory, options, sensor)
