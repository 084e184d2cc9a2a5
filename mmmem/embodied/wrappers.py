"""Gives any Gymnasium environment with images a memory, whose tokens join the observation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from mmmem.backends.models import embedding_width, shared_encoder
from mmmem.backends.protocols import Encoder
from mmmem.backends.user_models import Held, as_encoder
from mmmem.config.presets import Overrides, load_settings
from mmmem.embodied.observations import GOAL_CHARACTERS
from mmmem.errors import InputError
from mmmem.geometry import as_depth
from mmmem.ingest.writer import StreamWriter, write_frames
from mmmem.io.images import as_image
from mmmem.memory.spatial.occupancy import Map, as_map, seen_from
from mmmem.memory.spatial.things import thing_rows
from mmmem.memory.spatial.world import World
from mmmem.memory.tokens import TIERS, tier_sizes
from mmmem.types import Frame, Pose

PoseReader = Callable[[Mapping[str, Any]], Pose]
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class EnvStep:
    """One observation of the environment numbered `env`."""

    env: int
    observation: Any
    starts_episode: bool = False
    scene: Any = None


class MemoryBank:
    """A memory in RAM for each environment of a batch, all fed by one call of the encoder.

    Time is counted in steps. Things and a map are kept if `things.tokens`, `map_cells` or `depth`
    asks for them. They need a pose, depth in metres and intrinsics.

    Args:
        space: The observation space of one environment.
        count: The number of environments.
        preset: The name of the settings, by default "fast".
        overrides: Settings on top of those, by dotted key.
        forget: "episode" (the default), or "scene" to keep a memory until `info["scene"]` changes.
        image: The key of the image in a dict observation. By default "rgb", or the only image.
        pose: The key of the pose, which is a position and a quaternion. By default "pose".
            It may also be a function from an observation to its `Pose`, or False for none.
        depth: The key of the depth. By default "depth".
        intrinsics: The key of fx, fy, cx and cy, or those numbers. By default "intrinsics".
        map_cells: The side in cells of `memory_map`, the occupancy around the agent. 0 is none.
        encoder: An encoder of your own, as for `Memory`.
        device: Where the encoder runs, by default "auto".
    """

    def __init__(
        self,
        space: spaces.Space[Any],
        count: int,
        *,
        preset: str = "fast",
        overrides: Overrides | None = None,
        forget: Literal["episode", "scene"] = "episode",
        image: str | None = None,
        pose: str | PoseReader | Literal[False] | None = None,
        depth: str | None = None,
        intrinsics: Any = "intrinsics",
        map_cells: int = 0,
        encoder: Encoder | Held | None = None,
        device: str = "auto",
    ) -> None:
        if forget not in ("episode", "scene"):
            raise InputError(f"forget cannot be {forget!r}; choose episode or scene")
        if not isinstance(map_cells, int) or map_cells < 0:
            raise InputError(f"map_cells cannot be {map_cells!r}; give a whole number of cells")
        self._is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
        self._image, self._forget = _image_key(parts, image), forget
        self._pose = _pose_reader(parts, pose)
        self._settings = settings = load_settings(preset, overrides=overrides)
        self._encoder = as_encoder(encoder) or shared_encoder(settings.encoder, device)
        self._width = embedding_width(self._encoder)
        self._depth, self._intrinsics, self._map_cells = None, intrinsics, map_cells
        has_intrinsics = not isinstance(intrinsics, str) or intrinsics in parts
        if self._pose and has_intrinsics and (depth or "depth") in parts:
            self._depth = depth or ("depth" if map_cells or settings.things.tokens else None)
        elif depth or map_cells:
            raise InputError("a map needs a pose, depth and intrinsics; name their keys")
        self._writers = [self._new_writer() for _ in range(count)]
        self._frame_counts, self._scenes = [0] * count, [None] * count
        rows = sum(tier_sizes(settings))
        if map_cells:
            parts["memory_map"] = spaces.Box(-1, 1, (map_cells, map_cells), np.float32)
        parts["memory_features"] = spaces.Box(-1, 1, (rows, self._width), np.float32)
        parts["memory_mask"] = spaces.MultiBinary(rows)
        parts["memory_time"] = spaces.Box(0, _LARGEST, (rows,), np.float32)
        parts["memory_pose"] = spaces.Box(-_LARGEST, _LARGEST, (rows, 7), np.float32)
        parts["memory_tier"] = spaces.Box(0, max(TIERS), (rows,), np.int64)
        self.space = spaces.Dict(parts)

    def write(self, steps: Sequence[EnvStep]) -> list[dict[str, Any]]:
        """Writes `steps`, which may repeat an environment, and adds the memory to each."""
        observations = [
            dict(each.observation) if self._is_dict else {"observation": each.observation}
            for each in steps
        ]
        frames = []
        for step, observation in zip(steps, observations, strict=True):
            if self._clears_memory(step):
                self._writers[step.env], self._frame_counts[step.env] = self._new_writer(), 0
            frames.append((self._writers[step.env], self._frame(step.env, observation)))
        written = write_frames(frames, self._encoder, len(steps))
        for (writer, frame), observation, _ in zip(frames, observations, written, strict=True):
            world = writer.world or World()
            things = thing_rows(sorted(world.things, key=lambda thing: thing.time))
            tokens = writer.hierarchy.tokens(self._width, things)
            memory = {name: tensor.numpy() for name, tensor in vars(tokens).items()}
            if self._map_cells and frame.pose:
                memory["map"] = seen_from(world.tiles, frame.pose, self._map_cells)
            for name, values in memory.items():
                observation[f"memory_{name}"] = values.astype(self.space[f"memory_{name}"].dtype)
        return observations

    def map(self, env: int = 0) -> Map | None:
        """Returns the whole map of the environment numbered `env`, or None if it has none."""
        world = self._writers[env].world
        return as_map(world.tiles, "world") if world and world.tiles else None

    def _new_writer(self) -> StreamWriter:
        writer = StreamWriter(self._settings)
        writer.world = World() if self._depth else None
        return writer

    def _clears_memory(self, step: EnvStep) -> bool:
        if not step.starts_episode or self._forget == "episode":
            return step.starts_episode
        if step.scene is None:
            raise InputError('forget="scene" needs info["scene"] from each reset; add it')
        last, self._scenes[step.env] = self._scenes[step.env], step.scene
        return bool(last != step.scene)

    def _frame(self, env: int, observation: Mapping[str, Any]) -> Frame:
        self._frame_counts[env] += 1
        pose = self._pose(observation) if self._pose else None
        image, intrinsics, depth = as_image(observation[self._image]), self._intrinsics, None
        if self._depth:
            intrinsics = observation[intrinsics] if isinstance(intrinsics, str) else intrinsics
            depth = as_depth(observation[self._depth], intrinsics, image.shape)
        return Frame(self._frame_counts[env] - 1, image, 1, pose, depth)


def _pose_reader(
    parts: Mapping[str, spaces.Space[Any]], pose: str | PoseReader | Literal[False] | None
) -> PoseReader | None:
    """Three numbers may be x, y and a heading or a height, so only the user can read them."""
    if callable(pose):
        return pose
    if pose is False or (pose is None and "pose" not in parts):
        return None
    key = pose or "pose"
    if key not in parts or parts[key].shape != (7,):
        raise InputError(
            f"the observations have no {key!r} of seven numbers; give pose= a function that makes "
            "the camera's mmmem.Pose, as mmmem.geometry.looking does, or pose=False"
        )
    return lambda observation: Pose.of(observation[key])


def _image_key(parts: Mapping[str, spaces.Space[Any]], wanted: str | None) -> str:
    boxes = {name: part for name, part in parts.items() if isinstance(part, spaces.Box)}
    images = [name for name, box in boxes.items() if len(box.shape) in (2, 3)]
    if wanted is None:
        colour = [name for name in images if parts[name].dtype == np.uint8] or images
        wanted = "rgb" if "rgb" in images else colour[0] if len(colour) == 1 else None
    if not images:
        advice = "add one with AddRenderObservation"
        raise InputError(f"this environment's observations hold no image; {advice}")
    if wanted not in images:
        names = ", ".join(images)
        raise InputError(f"say which part of the observation to remember: image= one of {names}")
    return wanted


class MemoryObservation(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Adds a memory to the observations of one `env`. The `options` are those of `MemoryBank`."""

    def __init__(self, env: gymnasium.Env[Any, Any], **options: Any) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **options)
        gymnasium.Wrapper.__init__(self, env)
        self.bank = MemoryBank(env.observation_space, 1, **options)
        self.observation_space = self.bank.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.bank.write([EnvStep(0, observation, True, info.get("scene"))])[0], info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self.bank.write([EnvStep(0, observation)])[0], *rest


class VectorMemoryObservation(VectorWrapper):
    """Adds memories to a vector `env`, in any autoreset mode. `options` are for `MemoryBank`."""

    def __init__(self, env: VectorEnv[Any, Any, Any], **options: Any) -> None:
        super().__init__(env)
        self.bank = MemoryBank(env.single_observation_space, env.num_envs, **options)
        self.single_observation_space = self.bank.space
        self.observation_space = batch_space(self.bank.space, env.num_envs)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._ended = np.zeros(env.num_envs, bool)
        self._latest: dict[int, Any] = {}

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        starting = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        batch, infos = self.env.reset(seed=seed, options=options)
        self._ended &= ~starting
        steps = [each for each in self._env_steps(batch, starting, infos) if each.starts_episode]
        return self._write([], steps, infos), infos

    def step(self, actions: Any) -> Any:
        batch, rewards, terminated, truncated, infos = self.env.step(actions)
        starting, self._ended, finals = self._ended, terminated | truncated, []
        if self._mode == AutoresetMode.SAME_STEP:
            starting = self._ended
            ended = np.flatnonzero(starting).tolist()
            finals = [EnvStep(env, infos["final_obs"][env]) for env in ended]
        batch = self._write(finals, self._env_steps(batch, starting, infos), infos)
        return batch, rewards, terminated, truncated, infos

    def _env_steps(self, batch: Any, starting: Any, infos: dict[str, Any]) -> list[EnvStep]:
        scenes = infos.get("scene", [None] * self.num_envs)
        each = enumerate(iterate(self.env.observation_space, batch))
        return [EnvStep(env, seen, bool(starting[env]), scenes[env]) for env, seen in each]

    def _write(self, finals: list[EnvStep], steps: list[EnvStep], infos: dict[str, Any]) -> Any:
        written = iter(self.bank.write([*finals, *steps]))
        for final in finals:
            infos["final_obs"][final.env] = next(written)
        for step in steps:
            self._latest[step.env] = next(written)
        empty: Any = create_empty_array(self.bank.space, self.num_envs)
        latest = [self._latest[env] for env in range(self.num_envs)]
        return concatenate(self.bank.space, latest, empty)


class GoalAsBytes(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Gives the goal of `env` as bytes, since stable-baselines3 and shared memory lose text."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        assert isinstance(env.observation_space, spaces.Dict)
        goal = spaces.Box(0, 255, (GOAL_CHARACTERS,), np.uint8)
        self.observation_space = spaces.Dict({**env.observation_space.spaces, "goal": goal})

    def observation(self, observation: Any) -> Any:
        padded = observation["goal"].encode().ljust(GOAL_CHARACTERS, b"\0")
        return observation | {"goal": np.frombuffer(padded, np.uint8).copy()}
