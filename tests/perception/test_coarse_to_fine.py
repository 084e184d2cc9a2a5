"""A moving camera is encoded coarsely, and nothing that only one frame shows is lost."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from mmmem import Frame, Pose, load_settings
from mmmem.ingest.writer import StreamWriter
from mmmem.perception.coarse_to_fine import STRIDE, encode_coarsely
from tests.support import ColourEncoder, flat

ROOM = flat("black", 112, 112)


def panning(colour, second):
    """Stripes that move, so that every frame passes the gate."""
    shade = 0.85 + 0.15 * np.sin(np.arange(112) / 9 + 1.9 * second)
    return (flat(colour, 112, 112) * shade[:, None]).astype(np.uint8)


def encoded(pictures, overrides=None, backend="transformers", **fields):
    encoder = ColourEncoder()
    encoder.identity = replace(encoder.identity, backend=backend)
    writer = StreamWriter(load_settings(overrides=overrides).for_stream())
    chunk = [Frame(time, each, 1, **fields) for time, each in enumerate(pictures)]
    features = encode_coarsely(chunk, writer.changed(chunk), encoder, 16, writer.settings)
    return [each.frame.time for each in features if each.key is not None]


def test_one_scene_is_encoded_at_the_stride():
    assert encoded([panning("white", second) for second in range(16)]) == [0, 5, 10, 15]


@given(st.lists(st.sampled_from(["white", "yellow", "cyan"]), min_size=1, max_size=16))
def test_every_cut_is_found_to_the_frame(colours):
    times = encoded([panning(colour, second) for second, colour in enumerate(colours)])
    cuts = {n for n in range(len(colours)) if not n or colours[n] != colours[n - 1]}
    assert cuts <= set(times)
    assert max(np.diff(times), default=0) <= STRIDE


@pytest.mark.parametrize("second", [1, 2, 3])
def test_a_small_thing_that_a_fixed_camera_sees_once(second):
    pictures = [ROOM.copy() for _ in range(5)]
    pictures[second][16:32, 16:32] = 40
    assert second in encoded(pictures)


def test_someone_who_walks_past_a_fixed_camera_is_encoded_at_each_place():
    pictures = [ROOM.copy() for _ in range(5)]
    for second, picture in enumerate(pictures):
        picture[40:70, 20 * second : 20 * second + 18] = 90
    assert encoded(pictures) == [0, 1, 2, 3, 4]


def test_a_robot_another_encoder_and_a_gate_that_is_off_keep_every_frame():
    pictures = [panning("white", second) for second in range(5)]
    assert encoded(pictures, {"gate.frame_change": 0}) == [0, 1, 2, 3, 4]
    assert encoded(pictures, backend="python") == [0, 1, 2, 3, 4]
    assert encoded(pictures, pose=Pose((0, 0, 0), (0, 0, 0, 1))) == [0, 1, 2, 3, 4]


def test_a_view_that_is_held_is_encoded():
    assert 1 in encoded([panning("white", second) for second in (0, 1, 1, 2, 3)])
