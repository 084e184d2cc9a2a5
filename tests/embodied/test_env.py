import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from mmmem.embodied.env import HouseEnv
from mmmem.embodied.episode import episode_metrics
from mmmem.embodied.rules import RULES, TASKS, Action
from mmmem.embodied.world.body import in_line_of_sight
from mmmem.embodied.world.house import make_house
from mmmem.embodied.world.tour import first_seen, make_tour
from mmmem.geometry import as_depth, world_points
from mmmem.memory.spatial.paths import distances
from mmmem.types import Pose
from tests.support import run_python


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_gymnasiums_checker(task):
    with gymnasium.make(
        f"mmmem/{task.id}", house=1, pose_noise=0.01, render_mode="rgb_array"
    ) as env:
        check_env(env.unwrapped)


@pytest.mark.parametrize("number", range(1000, 1005))
def test_a_house_is_furnished_and_its_tour_shows_it(number):
    house = make_house(number)
    tour = make_tour(house, np.random.default_rng(0))
    assert 4 <= len(house.rooms) <= 6
    assert (
        12
        <= len({item.kind for item in house.objects})
        < len({item.name for item in house.objects})
    )
    assert all(
        room.holds(np.array([state.position for state in tour])).any() for room in house.rooms
    )
    assert 120 < len(tour) < 400
    assert len(first_seen(house, tour)) >= 12


def test_the_oracle_does_each_task_by_the_rules():
    with HouseEnv("multi", 1000) as env:
        observation, _ = env.reset(seed=0)
        assert min(env.route.legs) >= RULES.nearest_goal
        assert not in_line_of_sight(env.house, env.state.position, env.route.goals[0].centre)
        assert env.step(Action.STOP)[4]["success"] == 0
        env.reset(seed=0)
        goals, is_over = [], False
        while not is_over:
            goals.append(observation["goal"])
            observation, _, is_over, _, info = env.step(env.oracle_action())
    assert list(dict.fromkeys(goals)) == [f"the {item.name}" for item in env.route.goals]
    assert (info["success"], info["spl"] > 0.85) == (1, True)


def test_depth_and_pose_agree_with_the_floor_plan_and_walls_stop_the_robot():
    with HouseEnv(house=1000) as env:
        seen, _ = env.reset(seed=0)
        depth = as_depth(seen["depth"], seen["intrinsics"], seen["rgb"].shape)
        points = world_points(depth, Pose.of(seen["pose"])).reshape(-1, 3)
        raised = points[(points[:, 2] > 0.1) & (points[:, 2] < 1.5)]
        assert points[:, 2].min() == pytest.approx(0, abs=0.01)
        assert (env.house.clearance[env.house.grid.index(raised)] < 0.1).mean() > 0.99
        assert any(env.step(Action.FORWARD)[0]["collided"] for _ in range(60))


def test_objects_move_between_visits():
    with HouseEnv(house=1000) as env:
        env.reset(seed=0)
        rooms = {item.name: item.spot.room for item in env.house.objects}
        env.reset(seed=0, options={"moved": True})
        moved = [item.name for item in env.house.objects if item.spot.room != rooms[item.name]]
    assert (moved, len(moved)) == (env.moved, RULES.moved_objects)


def test_distances_go_round_a_wall_and_are_nearly_straight():
    costs, goals = np.ones((40, 40)), np.zeros((40, 40), bool)
    goals[0, 0], costs[30, :39] = True, np.inf
    field = distances(costs, goals)
    straight = np.hypot(*np.indices((30, 40)))
    assert (straight <= field[:30] + 1e-9).all() and (field[:30] <= 1.03 * straight).all()
    assert field[31, 0] > 85


def test_figures():
    figures = episode_metrics([4, 6, 5], found=2, travelled=20)
    assert [figures[name] for name in ("success", "spl", "progress", "ppl")] == pytest.approx(
        [0, 0, 2 / 3, 1 / 3]
    )
    assert episode_metrics([5], 1, 10)["spl"] == 0.5


def test_missing_graphics_give_one_line(tmp_path):
    no_driver = {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json"), "MUJOCO_GL": "egl"}
    result = run_python("-m", "mmmem", "rollout", "--out", tmp_path, **no_driver)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert "apt-get install libegl1" in result.stderr
