import math

import numpy as np
import pytest

from mmmem import Demonstration
from mmmem.errors import InputError
from mmmem.geometry import looking
from tests.room import LENS, view
from tests.support import bytes_of, flat

CUBES = {"red": (2.4, -2), "blue": (-1, 2.4), "lime": (2.4, 1), "yellow": (-2.4, -1)}
ACTIONS = [(0.25, 0)] * 10 + [(0, math.pi / 6)] * 3 + [(0.25, 0)] * 10
START = np.array([-1.5, -1.5, 0])


def seen(place):
    return view(CUBES, looking((*place[:2], 1), place[2], 0.25))


def after(place, forward, turn):
    heading = place[2] + turn
    return np.array([*place[:2] + forward * np.array([np.cos(heading), np.sin(heading)]), heading])


def shown(with_depth=True):
    demonstration, place = Demonstration(LENS, 1, 0.25), START
    for moved in [(0, 0), *ACTIONS]:
        image, depth = seen(place := after(place, *moved))
        demonstration.add(image, moved, depth if with_depth else None)
    return demonstration, place


@pytest.fixture
def memory(open_toy, tmp_path):
    memory = open_toy(tmp_path / "m", "robot")
    for time, colour in enumerate(["red", "blue", "lime", "red"]):
        memory.observe(flat(colour), 10 * time, "agent")
    memory.add_experience("fetch the mug", ["open the door", "grasp"], after=0, before=9)
    memory.add_experience("fetch the mug", ["go upstairs"], False, "xylophone", after=10, before=19)
    memory.add_experience("water plants", ["fill a can"], after=20, before=29)
    return memory


def test_the_task_chooses_and_the_view_ranks(memory, open_toy, tmp_path):
    def plans(*task, **options):
        return [each.plan[0] for each in open_toy(tmp_path / "m").experiences(*task, **options)]

    assert plans("fetch a mug", image=flat("red")) == ["open the door", "go upstairs"]
    assert plans("fetch a mug", image=flat("blue")) == ["go upstairs", "open the door"]
    assert plans("fetch a mug", image=flat("blue"), succeeded=True) == ["open the door"]
    assert (plans("dance"), plans(k=1), plans(image=flat("lime"))[0]) == (
        [],
        *[["fill a can"]],
        "fill a can",
    )
    (failed,) = memory.experiences(succeeded=False)
    assert (failed.outcome, failed.moment.start, failed.moment.jpeg[:1]) == (
        "xylophone",
        10,
        b"\xff",
    )


def test_they_are_forgotten_and_merged_like_all_else(memory, open_toy, tmp_path):
    memory.backup(tmp_path / "copy")
    open_toy(tmp_path / "copy").add_experience("sweep", after=25)
    memory.forget(after=9, before=20)
    assert b"xylophone" not in bytes_of(tmp_path / "m")
    memory.merge(tmp_path / "copy")
    other = open_toy()
    other.merge(tmp_path / "m")
    assert [each.task for each in other.experiences()] == ["sweep", "water plants", "fetch the mug"]


@pytest.mark.parametrize("given", [("",), ("a task", "one text"), ("a task", [""])])
def test_a_wrong_one_is_refused(memory, given):
    with pytest.raises(InputError):
        memory.add_experience(*given)
    assert len(memory.experiences()) == 3


@pytest.mark.parametrize("reverse", [False, True])
def test_a_stored_route_is_followed_by_a_robot_that_pulls_to_one_side(memory, reverse):
    demonstration, end = shown()
    memory.add_experience("go to the corner", demonstration=demonstration)
    follower = memory.follow(memory.experiences("go to the corner")[0], reverse)
    place, goal, moved = (end, START, (0, 0)) if reverse else (START, end, (0, 0))
    for _ in range(60):
        image, depth = seen(place)
        if (steering := follower.step(image, moved, depth)).arrived:
            break
        moved = 0.25 * (abs(steering.turn) < 0.4), float(np.clip(steering.turn, -0.5, 0.5))
        place = after(place, 1.15 * moved[0], moved[1] + 0.4 * moved[0])
    assert steering.arrived and math.dist(place[:2], goal[:2]) < 0.4


def test_what_cannot_be_followed(memory):
    with pytest.raises(InputError, match="no demonstration"):
        memory.follow(memory.experiences()[0])
    with pytest.raises(InputError, match="no route"):
        memory.add_experience("go", demonstration=Demonstration(LENS))
    with pytest.raises(InputError, match="needs depth"):
        memory.follow(memory.add_experience("go", demonstration=shown(False)[0]), reverse=True)
