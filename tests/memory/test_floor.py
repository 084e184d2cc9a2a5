from dataclasses import replace

import numpy as np
import pytest

from mmmem import Frame, load_settings
from mmmem.geometry import looking, rotation
from mmmem.ingest.writer import StreamWriter
from mmmem.types import Depth
from tests.boxes import draw_boxes
from tests.room import GREY, HEIGHT, LENS, WIDTH, turning, view

CUBES = {"red": (2, 0), "blue": (-1, 2)}


def observe(memory, poses, floor, start=0):
    """Shows the room with poses in which its floor has the height `floor`."""
    for time, pose in enumerate(poses, start):
        (x, y, z), (image, depth) = pose.position, view(CUBES, pose)
        told = replace(pose, position=(x, y, z + floor))
        memory.observe(image, time, "head", pose=told, depth=depth, intrinsics=LENS)
    memory.flush()


def floor_in(memory):
    return memory.store.streams.named("head").settings.map.floor


@pytest.mark.parametrize("floor", [-1, -0.35, 3.2])
def test_the_map_is_the_same_wherever_the_poses_have_their_origin(open_toy, floor):
    observe(level := open_toy(None, "robot"), turning(), 0)
    observe(moved := open_toy(None, "robot"), turning(), floor)
    assert (floor_in(level), floor_in(moved)) == (0, pytest.approx(floor, abs=0.03))
    assert np.mean(moved.map().cells == level.map().cells) > 0.99
    assert moved.locate("red").position[:2] == pytest.approx((2, 0), abs=0.3)


def test_the_floor_is_kept_when_a_stream_goes_on(open_toy, tmp_path):
    observe(first := open_toy(tmp_path / "m", "robot"), turning(), -1)
    first.close()
    at_a_wall = [looking((2.5, 2, 1), 0, 0)]
    observe(later := open_toy(tmp_path / "m", None), at_a_wall, -1, start=100)
    assert floor_in(later) == pytest.approx(-1, abs=0.03)


def test_a_floor_that_was_set_stays(open_toy, tmp_path):
    for start, overrides in (0, {"map.floor": -0.5}), (100, {"map.floor": 0}):
        with open_toy(tmp_path / "m", "robot", overrides=overrides) as memory:
            observe(memory, turning(), -1, start)
            assert floor_in(memory) == -0.5


def test_a_long_look_at_a_desk_does_not_raise_the_floor():
    writer, pose = StreamWriter(load_settings("robot")), looking((0, 0, 1.6), 0, 1)

    def see(height):
        boxes = [((-3, -3, -1), (3, 3, height), GREY)]
        metres = draw_boxes(boxes, pose.position, rotation(pose), LENS.fx, HEIGHT, WIDTH)[1]
        told = replace(pose, position=(0, 0, 0))
        writer.find_floor([Frame(0, None, 1, pose=told, depth=Depth(metres, LENS))])

    for height in 0, *[0.75] * 50:
        see(height)
    assert writer.settings.map.floor == pytest.approx(-1.6, abs=0.03)


def test_a_table_is_no_floor(open_toy):
    memory, pose = open_toy(None, "robot"), looking((0, 0, 1.6), 0, 1)
    table = [((-3, -3, 0), (3, 3, 0.75), GREY)]
    image, depth = draw_boxes(table, pose.position, rotation(pose), LENS.fx, HEIGHT, WIDTH)
    memory.observe(image, 0, "head", pose=pose, depth=depth, intrinsics=LENS)
    memory.flush()
    assert floor_in(memory) == 0
