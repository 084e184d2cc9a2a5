"""Writes a tour of a simulated house as a TUM RGB-D folder. Usage: make_sample_log.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from mmmem.embodied.env import HouseEnv

UNITS_PER_METRE = 5000


def write_log(folder: Path) -> None:
    lines: dict[str, list[str]] = {"rgb": [], "depth": [], "groundtruth": []}
    with HouseEnv("object", house=0) as env:
        env.reset(seed=0)
        for view in env.tour():
            time = f"{float(view['time'][0]):.3f}"
            depth = (view["depth"].squeeze() * UNITS_PER_METRE).clip(0, 65535).astype(np.uint16)
            for kind, pixels in ("rgb", view["rgb"]), ("depth", depth):
                (folder / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / kind / f"{time}.png")
                lines[kind].append(f"{time} {kind}/{time}.png\n")
            lines["groundtruth"].append(" ".join([time, *map(str, view["pose"])]) + "\n")
    np.savetxt(folder / "intrinsics.txt", view["intrinsics"])
    for kind, own in lines.items():
        (folder / f"{kind}.txt").write_text("".join(own))


if __name__ == "__main__":
    write_log(Path(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__))
