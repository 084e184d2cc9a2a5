import math

import numpy as np
import pytest

from mmmem import Pose
from mmmem.backends.search_prompts import hard_negatives, query_prompt
from mmmem.errors import InputError
from mmmem.geometry import looking
from tests.room import LENS, look_around, turning, view
from tests.support import flat

CUBES = {"red": (2, 0), "blue": (-1, 2)}


def is_at(location, x, y):
    return math.dist(location.position[:2], (x, y)) < 0.3


@pytest.fixture
def memory(open_toy, tmp_path):
    memory = open_toy(tmp_path / "m", "robot")
    look_around(memory, CUBES)
    return memory


def test_a_thing_is_found_with_its_place_pose_time_and_picture(memory, open_toy, tmp_path):
    blue = memory.locate("the blue cube")
    assert is_at(blue, -1, 2)
    assert blue.seen_from.position == (0, 0, 1)
    assert 5 <= blue.first_time <= blue.evidence.time <= blue.time <= 10
    assert blue.evidence.jpeg.startswith(b"\xff\xd8")
    assert is_at(memory.locate(image=flat("red")), 2, 0)
    assert memory.locate("yellow") is None
    assert memory.locate("yellow", always=True)
    assert (memory.info().things, open_toy(tmp_path / "m").locate("blue")) == (2, blue)


@pytest.mark.parametrize("source", ["head", "next day"])
def test_things_that_moved_swapped_or_left(memory, source):
    look_around(memory, {"red": (-1, 2), "lime": (0, -2)}, source, start=100)
    assert is_at(memory.locate("red"), -1, 2)
    assert memory.locate("blue") is None
    assert memory.locate("red").evidence.source == source
    cells = memory.map()
    assert cells.cells[tuple(((np.array([1.85, 0]) - cells.corner) / cells.cell).astype(int))] == -1


def test_the_newer_place_wins_when_the_old_one_was_not_looked_at(memory):
    look_around(memory, {"red": (-2, 0)}, start=100, poses=turning()[11:14])
    assert is_at(memory.locate("red"), -2, 0)


def test_the_map_has_walls_things_and_floor(memory):
    known = memory.map()

    def at(*point):
        return known.cells[tuple(((np.array(point) - known.corner) / known.cell).astype(int))]

    assert [at(1.25, 0.05), at(1.85, 0.05), at(0.05, -2.5)] == [-1, 1, -1]
    assert max(at(-2.95, 0.05), at(-3.05, 0.05)) == 1
    assert at(2.95, 2.95) >= 0


def test_worlds_never_mix(memory):
    look_around(memory, {"lime": (2, 0)}, "other run", poses=turning("other"))
    assert is_at(memory.locate("red"), 2, 0)
    assert memory.locate("lime").seen_from.world == memory.map().world == "other"
    assert memory.locate("lime", source="head") is None
    with pytest.raises(InputError, match="several worlds"):
        memory.search("red", near=(0, 0))


def test_search_finds_a_small_thing_by_its_crop(memory):
    (moment, *_) = memory.search("blue")
    assert 5 <= moment.time <= 10
    assert moment.pose.position == (0, 0, 1)


def test_without_depth_there_is_the_pose_and_search_keeps_to_a_place(open_toy):
    memory = open_toy()
    for x, colour in enumerate(["red", "blue", "lime", "red"]):
        memory.observe(flat(colour), x, pose=Pose((3 * x, 0, 1)))
    found = memory.locate("red")
    assert (found.position, found.seen_from.position, memory.map()) == (None, (9, 0, 1), None)
    assert [each.time for each in memory.search("red", near=(1, 0), radius=2)] == [0]
    assert memory.search("red", near=(0, 0, 9)) == []


def test_things_are_tokens(open_toy):
    memory = open_toy(preset="smt")
    look_around(memory, CUBES)
    tokens = memory.tokens()
    rows = tokens.pose[tokens.mask & (tokens.tier == 3)]
    assert np.allclose(rows[:, :2], [(-1, 2), (2, 0)], atol=0.3)


def test_things_and_the_map_outlast_keyframes_and_then_obey_the_budget(open_toy):
    small = {"abstract.slots": 4, "spatial.frames": 2, "gate.frame_change": 0}
    memory = open_toy(budget=240_000, overrides=small)
    for lap in range(8):
        look_around(memory, CUBES, start=24 * lap)
    assert memory.info().keyframes < 24 * 8
    assert is_at(memory.locate("blue"), -1, 2)
    for step in range(150):  # the same view, from ever new places
        picture, depth = view(CUBES, looking((0, 0, 1), 0, 0.25))
        pose = looking((20 + 7 * step, 0, 1), 0, 0.25)
        memory.observe(picture, 500 + step, "head", pose=pose, depth=depth, intrinsics=LENS)
    info = memory.info()
    assert info.bytes <= 240_000 and 20 < info.things < 150
    assert is_at(memory.locate("red"), 20 + 7 * 149 + 2, 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pose": None}, "needs one"),
        ({"pose": (0, 0, 0)}, "mmmem.Pose"),
        ({"intrinsics": None}, "needs intrinsics"),
        ({"intrinsics": [0, 0, 1, 1]}, "needs intrinsics"),
        ({"depth": np.ones((120, 160), np.uint16)}, "metres"),
        ({"depth": np.ones((120, 120))}, "register"),
    ],
)
def test_wrong_depth(open_toy, change, cause):
    given = {"pose": Pose((0, 0, 0)), "depth": np.ones((120, 160)), "intrinsics": LENS} | change
    with pytest.raises(InputError, match=cause):
        open_toy().observe(flat("red", 120, 160), 0, **given)


def test_depth_of_another_size_a_camera_matrix_and_unknown_depth(open_toy):
    memory, pose = open_toy(), turning()[0]
    picture, depth = view(CUBES, pose)
    matrix = [[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]]
    memory.observe(picture, 0, pose=pose, depth=0 * depth, intrinsics=matrix)
    assert memory.map() is None
    memory.observe(picture, 1, pose=pose, depth=np.kron(depth, np.ones((3, 3))), intrinsics=matrix)
    assert is_at(memory.locate("red"), 2, 0)


def test_wording():
    assert query_prompt("Where is my Red mug?") == query_prompt("the red mug") == "a red mug"
    assert ("a blue mug" in hard_negatives("red mug"), hard_negatives("a mug")) == (True, [])


def test_frames_that_still_wait_do_not_outrank_a_later_streams(open_toy):
    memory, ahead = open_toy(preset="robot"), turning()[0]
    for source, cube, count in ("monday", (2, -1), 5), ("tuesday", (2, 1), 20):
        for time in range(count):
            picture, depth = view({"red": cube}, pose := ahead if time < 5 else turning()[12])
            memory.observe(picture, time, source, pose=pose, depth=depth, intrinsics=LENS)
    assert is_at(memory.locate("red"), 2, 1)


def test_tokens_hold_no_poses_of_another_world(open_toy):
    memory = open_toy(preset="smt")
    for world, x in ("far", 100), ("here", 1):
        memory.observe(flat("red"), 0, world, pose=Pose((x, 0, 1), world=world))
    assert memory.tokens().pose[:, 0].max() == 1


def test_a_map_across_a_jump_of_the_poses_is_refused(memory):
    picture, depth = view(CUBES, turning()[0])
    far = looking((5e5, 5e6, 1), 0, 0.25)
    memory.observe(picture, 100, "head", pose=far, depth=depth, intrinsics=LENS)
    with pytest.raises(InputError, match="poses jump"):
        memory.map()


def test_a_text_and_an_image_must_both_fit(memory):
    assert is_at(memory.locate("blue", image=flat("blue")), -1, 2)
    assert memory.locate("blue", image=flat("red")) is None


def test_a_room_that_resembles_no_kind_is_not_named(memory):
    (room,) = memory.rooms()
    assert (room.name, room.confidence < 0.25) == ("room", True)
