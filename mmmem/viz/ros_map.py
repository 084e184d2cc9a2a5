"""Writes an occupancy map as ROS's map server reads it: a PGM image, and a YAML file about it."""

import io
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from mmmem.errors import InputError
from mmmem.io.outputs import write_files
from mmmem.memory.spatial.occupancy import Map

_SHADES = np.array([254, 205, 0], np.uint8)
"""Free, unknown and occupied."""


def save_ros_map(known: Map, path: Path) -> None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path} is no name for a ROS map; end it with .yaml")
    image, content = path.with_suffix(".pgm"), io.BytesIO()
    Image.fromarray(_SHADES[np.rot90(known.cells) + 1]).save(content, "PPM")
    about = {
        "image": image.name,
        "mode": "trinary",
        "resolution": known.cell,
        "origin": [*(round(each, 6) for each in known.corner), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    text = yaml.safe_dump(about, sort_keys=False, default_flow_style=None, allow_unicode=True)
    write_files({path: text.encode(), image: content.getvalue()})
