import gzip
import json
import math
import os
import sys

import numpy as np
import pytest

from mmmem.embodied.agents.retrieval import RetrievalAgent
from mmmem.embodied.episode import run_episode
from mmmem.embodied.habitat import HabitatEnv
from mmmem.embodied.rules import Action
from mmmem.errors import InputError, MissingError
from mmmem.geometry import heading
from mmmem.types import Pose
from tests.support import ROOT

PYTHON = os.environ.get("MMMEM_TEST_OLD_PYTHON", sys.executable)


@pytest.fixture
def episodes(tmp_path):
    around = np.mgrid[-1:1:0.1, -1:1:0.1].reshape(2, -1).T
    views = [
        {"agent_state": {"position": [x - 2, 0.5, z + 1]}}
        for x, z in around
        if math.hypot(x, z) < 1
    ]
    episode = {
        "scene_id": "data/scene_datasets/toy/room.glb",
        "scene_dataset_config": "./data/scene_datasets/toy/all.scene_dataset_config.json",
        "start_position": [1, 0.5, -1],
        "start_rotation": [0, math.sqrt(0.5), 0, math.sqrt(0.5)],
        "object_category": "red_cube",
        "goals": [],
    }
    content = {
        "episodes": [episode],
        "goals_by_category": {"room.glb_red_cube": [{"view_points": views}]},
    }
    (tmp_path / "room.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/room.glb").touch()
    (tmp_path / "toy/all.scene_dataset_config.json").touch()
    return tmp_path / "room.json.gz"


def test_the_agent_finds_its_goal_in_habitats_conventions(
    episodes, tmp_path, open_toy, monkeypatch
):
    folders = ROOT / "tests/embodied/fake_habitat", ROOT / "tests"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    with HabitatEnv(episodes, tmp_path, PYTHON) as env:
        first, _ = env.reset(seed=0)
        pose = Pose.of(first["pose"])
        assert first in env.observation_space
        assert (*pose.position, math.cos(heading(pose))) == pytest.approx((1, 1, 1.15, -1))
        assert not np.array_equal(env.step(Action.LEFT)[0]["rgb"], first["rgb"])
        assert env.step(Action.STOP)[4]["success"] == 0
        memory = open_toy(preset="robot")
        result = run_episode(env, env.reset()[0], RetrievalAgent(memory, "episode"))
    assert (result["success"], result["spl"] > 0.7) == (1, True)
    assert math.dist(memory.locate("red").position, (-2, -1, 0.2)) < 0.35


def test_what_is_missing_is_named(episodes, tmp_path):
    with (
        HabitatEnv(episodes, tmp_path, PYTHON) as env,
        pytest.raises(MissingError, match="habitat_sim"),
    ):
        env.reset()
    with (
        HabitatEnv(episodes, tmp_path / "no", PYTHON) as env,
        pytest.raises(InputError, match="scene"),
    ):
        env.reset()
    with pytest.raises(InputError, match="ObjectNav"):
        HabitatEnv(tmp_path / "toy/room.glb", tmp_path)
