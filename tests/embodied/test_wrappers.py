from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn, randn

from mmmem import MemoryReader, Tokens
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.observations import remember
from mmmem.embodied.sb3 import VecMemoryObservation
from mmmem.embodied.wrappers import GoalAsBytes, MemoryObservation, VectorMemoryObservation
from mmmem.errors import InputError
from mmmem.geometry import looking
from tests.support import COLOURS, ColourEncoder, flat, run_python


class Slides(gymnasium.Env):
    """Shows the colours in turn, across episodes. The scene changes at every second reset."""

    observation_space = spaces.Box(0, 255, (36, 64, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self, length=2):
        self.length, self.shown, self.resets = length, -1, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = -1 if seed is not None else self.shown
        self.steps, self.resets = 0, self.resets + 1
        return self.slide(), {"scene": self.resets // 2}

    def step(self, action):
        self.steps += 1
        return self.slide(), float(action), False, self.steps == self.length, {}

    def slide(self):
        self.shown += 1
        return flat(COLOURS[self.shown % len(COLOURS)])


def remembered(observation, env=slice(None)):
    used = (observation["memory_mask"][env] == 1) & (observation["memory_tier"][env] == 0)
    return observation["memory_features"][env][used].argmax(axis=1).tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_wrapped_environment_passes_the_checker():
    check_env(MemoryObservation(Slides(), encoder=ColourEncoder()))


@pytest.mark.parametrize(
    ("forget", "expected"), [("episode", [[0], [1], [2]]), ("scene", [[0], [0, 1], [2]])]
)
def test_when_it_forgets(forget, expected):
    env = MemoryObservation(Slides(), encoder=ColourEncoder(), forget=forget)
    assert [remembered(env.reset()[0]) for _ in range(3)] == expected


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_autoreset_clears_only_that_memory_and_a_step_is_one_call(mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encoder = ColourEncoder()
    inner = SyncVectorEnv([lambda: Slides(1), lambda: Slides(9)], autoreset_mode=mode)
    env = VectorMemoryObservation(inner, encoder=encoder)
    env.reset()
    encoder.batches.clear()
    seen, _, _, ended, infos = env.step([0, 0])
    last = (
        infos["final_obs"][0]
        if mode == AutoresetMode.SAME_STEP
        else {n: v[0] for n, v in seen.items()}
    )
    assert (remembered(last), len(encoder.batches)) == ([0, 1], 1)
    if mode == AutoresetMode.NEXT_STEP:
        seen, *_ = env.step([0, 0])
    elif mode == AutoresetMode.DISABLED:
        seen, _ = env.reset(options={"reset_mask": ended})
    assert (remembered(seen, 0), remembered(seen, 1)[:2]) == ([2], [0, 1])
    assert seen in env.observation_space
    assert not list(tmp_path.iterdir())


class ReadsMemory(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16)
        self.reader = MemoryReader(space["memory_features"].shape[1], 16)
        self.query = nn.Parameter(randn(1, 1, 16))

    def forward(self, observation):
        tokens = Tokens.from_observation(observation)
        return self.reader(self.query.expand(len(tokens.mask), 1, 16), tokens)[:, 0]


def test_ppo_trains_through_the_reader():
    encoder = ColourEncoder()
    env = VecMemoryObservation(make_vec_env(Slides, 2), encoder=encoder)
    policy = {"features_extractor_class": ReadsMemory}
    model = PPO(
        "MultiInputPolicy",
        env,
        n_steps=16,
        batch_size=16,
        policy_kwargs=policy,
        seed=0,
        device="cpu",
    )
    weight = model.policy.features_extractor.reader.features.weight
    before, encoder.batches = weight.detach().clone(), []
    model.learn(64)
    assert not weight.equal(before)
    assert len(encoder.batches) == 1 + 64 / 2
    assert len(remembered(env.reset(), 0)) == 1


def test_an_environment_that_we_did_not_write_with_the_real_encoder():
    # In a process of its own, since two libraries cannot share OpenGL.
    program = """
import pyglet; pyglet.options["headless"] = True
import gymnasium, miniworld
from mmmem.embodied.wrappers import MemoryObservation
env = MemoryObservation(gymnasium.make("MiniWorld-OneRoom-v0"), overrides={"gate.frame_change": 0})
env.reset(seed=0)
seen = [env.step(0)[0] for _ in range(3)][-1]
print(seen in env.observation_space, seen["memory_features"].shape, seen["memory_mask"].sum())
"""
    result = run_python("-c", program)
    assert "True (72, 768) 8" in result.stdout, result.stderr


def test_an_environment_without_images_is_refused():
    with pytest.raises(InputError, match="no image"):
        MemoryObservation(gymnasium.make("CartPole-v1"), encoder=ColourEncoder())


def test_a_house_with_its_goal_as_bytes_fits_stable_baselines():
    houses = DummyVecEnv([lambda: GoalAsBytes(HouseEnv("object", 0))])
    with closing(VecMemoryObservation(houses, encoder=ColourEncoder())) as envs:
        observation = envs.reset()
    assert observation["goal"][0].tobytes().startswith(b"the ")
    assert observation["memory_pose"].any()


def test_things_and_the_map_are_those_that_a_memory_keeps(open_toy):
    options = {"preset": "robot", "overrides": {"things.tokens": 32}}
    memory = open_toy(**options)
    with closing(
        MemoryObservation(
            HouseEnv(house=1, tour=True), encoder=ColourEncoder(), map_cells=40, **options
        )
    ) as env:
        observation, _ = env.reset(seed=0)
        for step in range(14):
            remember(memory, observation | {"time": [step]}, "robot")
            last, observation = observation, env.step(2)[0] if step < 13 else None
        things, tokens = (last["memory_tier"] == 3) & (last["memory_mask"] == 1), memory.tokens()
        expected = tokens.pose[(tokens.tier == 3) & tokens.mask]
        assert things.any() and np.allclose(last["memory_pose"][things], expected, atol=1e-4)
        assert np.array_equal(env.bank.map().cells, memory.map().cells)
        assert last in env.observation_space and set(last["memory_map"].ravel()) == {-1, 0, 1}
        first, _ = env.reset(seed=0)
    # After one look, only what lies ahead is known.
    assert first["memory_map"][:20].any() and not first["memory_map"][21:].any()


def test_a_map_needs_depth():
    with pytest.raises(InputError, match="pose, depth and intrinsics"):
        MemoryObservation(Slides(), encoder=ColourEncoder(), map_cells=8)


def test_a_pose_of_three_numbers_is_read_by_the_users_function():
    space = spaces.Dict(rgb=Slides.observation_space, pose=spaces.Box(-9, 9, (3,)))
    env = TransformObservation(Slides(), lambda rgb: {"rgb": rgb, "pose": [1, 2, 0.5]}, space)
    with pytest.raises(InputError, match="seven numbers"):
        MemoryObservation(env, encoder=ColourEncoder())

    def planar(observation):
        x, y, yaw = observation["pose"]
        return looking((x, y, 1), yaw)

    for pose, first in (planar, [1, 2, 1]), (False, [0, 0, 0]):
        observation, _ = MemoryObservation(env, encoder=ColourEncoder(), pose=pose).reset()
        assert observation["memory_pose"][observation["memory_mask"] == 1][0, :3].tolist() == first
