"""The agents in a house, with the real encoder."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from mmmem import Memory
from mmmem.embodied import training as imitation
from mmmem.embodied.agents import make_agent
from mmmem.embodied.agents.policy import MemoryPolicy, checkpoint, scan_of
from mmmem.embodied.agents.retrieval import RetrievalAgent
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.episode import run_episode
from mmmem.embodied.training import Cosines, _scans, demonstrations_of
from mmmem.geometry import as_depth
from mmmem.types import Pose
from tests.support import SMALL_LLM, run_python

HOUSE = 1000


@pytest.fixture(scope="module")
def rollout(tmp_path_factory):
    out = tmp_path_factory.mktemp("rollout")
    flags = "--seed", HOUSE, "--preset", "smt", "--out", out, "--json"
    result = run_python("-m", "mmmem", "rollout", *flags)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == json.loads((out / "metrics.json").read_text())
    return json.loads(result.stdout)


@pytest.fixture
def toured(rollout, tmp_path):
    """A copy of that episode's memory."""
    shutil.copytree(rollout["episodes"][0]["memory"], tmp_path / "copy")
    with Memory(tmp_path / "copy") as memory:
        yield memory


def test_the_rollout_returns_to_the_object_and_films_it(rollout):
    assert (rollout["success"], rollout["spl"] > 0.8) == (1, True)
    with av.open(rollout["episodes"][0]["video"]) as video:
        assert video.streams.video[0].frames > rollout["episodes"][0]["steps"] + 50


def test_an_interrupted_rollout_leaves_the_last_one_whole(rollout, mmmem, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    def files():
        return {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}

    out = Path(rollout["episodes"][0]["video"]).parent
    before = files()
    monkeypatch.setattr(Memory, "observe", interrupt)
    ended = mmmem("rollout", "--seed", HOUSE, "--out", out, status=130)
    assert (ended.err, files()) == ("mmmem: interrupted\n", before)


def test_its_memory_can_be_asked(rollout, mmmem):
    folder = rollout["episodes"][0]["memory"]
    found = json.loads(mmmem("locate", folder, "the watering can", "--json").out)
    assert found["location"]["position"][:2] == pytest.approx([4.8, 1.45], abs=0.3)
    with Memory(folder, overrides={"video_llm.model": SMALL_LLM}) as memory:
        assert memory.ask("What colour is the watering can?", ["red", "green", "blue"]).choice == 1
        assert memory.locate("a giraffe") is None


@pytest.mark.parametrize("task", ["image", "multi", "questions"])
def test_the_other_tasks(toured, task):
    with HouseEnv(task, HOUSE, tour=False) as env:
        agent = RetrievalAgent(toured, "tour", remembers=False)  # the tour is enough
        result = run_episode(env, env.reset(seed=1)[0], agent)
    assert result["success"] == 1


def test_without_a_tour_it_explores_until_it_finds_the_goal():
    with HouseEnv(house=HOUSE) as env, Memory(preset="robot") as memory:
        result = run_episode(
            env, env.reset(seed=1)[0], make_agent("retrieval", memory, "only", False)
        )
    assert result["success"] == 1


def test_the_shipped_policy_heads_for_a_remembered_goal(toured):
    with HouseEnv(house=HOUSE) as env:
        observation, _ = env.reset(seed=HOUSE)
        agent, left = make_agent("policy", toured, "next", True), [env._metres_left()]
        while left[-1] > left[0] - 2 and len(left) < 80:
            observation, *_ = env.step(agent.act(observation))
            left.append(env._metres_left())
    assert left[-1] <= left[0] - 2


def test_the_scan_that_it_learns_from_is_the_one_it_gets():
    with HouseEnv(house=HOUSE) as env:
        seen, _ = env.reset(seed=1)
        depth = as_depth(seen["depth"], seen["intrinsics"], seen["rgb"].shape)
        errors = scan_of(depth, Pose.of(seen["pose"])) - _scans(env.house, [env.state])[0]
    assert np.median(abs(errors)) < 0.15


def test_training_fits_its_demonstrations_and_saves_what_loads(tmp_path, caplog):
    caplog.set_level("INFO", "mmmem")
    demonstrations = list(
        demonstrations_of(HOUSE, [Cosines(0.16, np.array([0.05]), np.array([0.03]))], 4)
    )
    for steps in 2, 30:
        policy = imitation.train(demonstrations, with_memory=False, steps=steps)
    first, last = (record.args[1] for record in caplog.records if "loss" in record.msg)
    assert last < 0.7 * first
    policy.save(checkpoint(False, tmp_path))
    loaded = MemoryPolicy.load(checkpoint(False, tmp_path))
    assert torch.allclose(loaded.head[0].weight, policy.head[0].weight, atol=1e-3)
