"""A folder in the layout of the TUM RGB-D benchmark: lists of images, depth maps and poses."""

from pathlib import Path
from typing import Any

from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.posed import StampedImages
from mmmem.sources.logs.trajectory import read_file_list, read_poses


def recognises(named: Any) -> bool:
    return isinstance(named, Path) and (named / "rgb.txt").is_file()


def as_source(folder: Path, options: LogOptions) -> StampedImages:
    poses, depths = Path(options.poses or folder / "groundtruth.txt"), folder / "depth.txt"
    trajectory = read_poses(poses) if options.poses or poses.exists() else None
    depth_files = read_file_list(depths) if trajectory and depths.exists() else []
    images = read_file_list(folder / "rgb.txt")
    return StampedImages(folder, images, depth_files, trajectory, options)
