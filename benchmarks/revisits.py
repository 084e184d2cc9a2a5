"""Precision and recall of the revisits that the graph of places recognises, without poses.

The truth is a square picture that is white in row i and column j if frame i revisits frame j.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from PIL import Image

from mmmem import Frame, Hierarchy, load_settings
from mmmem.backends.models import shared_encoder
from mmmem.io.images import as_image
from mmmem.perception.encoding import encode
from mmmem.sources.image_files import natural_order

LEAST_FRAMES_APART = 10


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("frames", type=Path, help="a folder of JPEG files")
    parser.add_argument("truth", type=Path)


def run(given: Namespace) -> None:
    files = sorted(given.frames.glob("*.jpg"), key=natural_order)
    frames = [Frame(number, as_image(file)) for number, file in enumerate(files)]
    truth = np.array(Image.open(given.truth).convert("L")) > 0
    default = load_settings("robot")
    features = encode(frames, shared_encoder(default.encoder), default.encoder.batch_size)
    for belief in np.round(default.places.belief + np.array([-0.1, 0, 0.1]), 2).tolist():
        hierarchy, claims = Hierarchy(load_settings("robot", None, {"places.belief": belief})), []
        for number, each in enumerate(features):
            hierarchy.write(each)
            first = int(hierarchy.places.places("", None)[hierarchy.places.current].time)
            claims += [truth[number, first]] if number - first >= LEAST_FRAMES_APART else []
        right, revisits = sum(claims), truth.any(axis=1).sum()
        print(f"places.belief={belief}: {right} of {len(claims)} claims right; {revisits} revisits")
