"""Habitat's ObjectNav episodes as an environment with the houses' observations and actions.

habitat-sim needs a Python of its own, so `envs/habitat/bridge.py` runs it in a subprocess.
"""

import gzip
import json
import math
from contextlib import suppress
from pathlib import Path, PurePosixPath
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.spatial.transform import Rotation

from mmmem.embodied.env import Step
from mmmem.embodied.episode import episode_metrics
from mmmem.embodied.observations import Observation, make_observation, observation_space
from mmmem.embodied.rules import ROBOT, RULES, Action
from mmmem.errors import InputError, MissingError, first_line
from mmmem.geometry import make_pose
from mmmem.io.paths import bundled

SUCCESS_METRES = 0.1
"""The distance from a goal's nearest view point within which Habitat counts a success."""
# Habitat has y up, and its cameras look along -z.
_TO_WORLD = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_FROM_OPTICAL = np.diag([1, -1, -1])
_ACTIONS = {Action.FORWARD: "move_forward", Action.LEFT: "turn_left", Action.RIGHT: "turn_right"}
_USUAL_FOLDER = "data/scene_datasets/"


class HabitatEnv(gymnasium.Env[Observation, Any]):
    """ObjectNav in Habitat, with the floor at z = 0. `reset` takes the option `episode`, an index.

    Args:
        episodes: A file of ObjectNav episodes, as JSON or gzipped JSON.
        scenes: The folder of the scene datasets.
        python: The Python that has habitat-sim, by default "python3".
    """

    def __init__(self, episodes: str | Path, scenes: str | Path, python: str = "python3") -> None:
        self.observation_space = observation_space()
        self.action_space = spaces.Discrete(len(Action))
        self._episodes, self._scenes = _read_episodes(Path(episodes)), Path(scenes)
        self._log = TemporaryFile()  # noqa: SIM115
        command = [python, str(bundled("envs") / "habitat/bridge.py")]
        try:
            self._bridge = Popen(command, stdin=PIPE, stdout=PIPE, stderr=self._log)
        except OSError as error:
            self._log.close()
            problem = f"cannot run {python} ({error.strerror}); name Habitat's Python"
            raise MissingError(problem) from None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        number = (options or {}).get("episode", int(self.np_random.integers(len(self._episodes))))
        if number >= len(self._episodes):
            raise InputError(f"the file has only {len(self._episodes)} episodes; ask for fewer")
        self._episode = episode = self._episodes[number]
        scene, dataset = (
            self._scenes / episode[name].removeprefix("./").removeprefix(_USUAL_FOLDER)
            for name in ("scene", "dataset")
        )
        if not scene.exists():
            raise InputError(f"the scene {scene} does not exist; give the folder of the scenes")
        self._floor, self._steps, self._travelled = episode["position"][1], 0, 0.0
        files = {"scene": str(scene), "dataset": str(dataset) if dataset.is_file() else None}
        request = {"reset": episode | files, "robot": ROBOT.model_dump()}
        observation = self._request(request)
        self._shortest = self._state["metres_left"]
        if not math.isfinite(self._shortest):
            raise InputError(f"episode {number} has no path to its goal; check the scene's navmesh")
        return observation, self._info()

    def step(self, action: Any) -> Step:
        action, before = Action(int(action)), self._state["position"]
        self._steps += 1
        observation = self._request({"step": _ACTIONS.get(action)})
        self._travelled += math.dist(before, self._state["position"])
        terminated, info = action == Action.STOP, self._info()
        found = terminated and self._state["metres_left"] < SUCCESS_METRES
        truncated = not terminated and self._steps >= RULES.steps
        if terminated or truncated:
            info |= episode_metrics([self._shortest], found, self._travelled)
        return observation, float(found), terminated, truncated, info

    def close(self) -> None:
        self._bridge.kill()
        if self._bridge.returncode is None:
            self._bridge.communicate()
        self._log.close()

    def _info(self) -> dict[str, Any]:
        """Each storey is a scene of its own, since the map is flat."""
        return {"scene": f"{self._episode['scene']} at {self._floor:.1f}"}

    def _request(self, request: dict[str, Any]) -> Observation:
        pipe_in, pipe_out = self._bridge.stdin, self._bridge.stdout
        size = ROBOT.height, ROBOT.width
        assert pipe_in and pipe_out
        with suppress(BrokenPipeError):
            pipe_in.write(json.dumps(request).encode() + b"\n")
            pipe_in.flush()
        if not (line := pipe_out.readline()):
            self._bridge.wait()
            self._log.seek(0)
            logged = self._log.read().decode(errors="replace").strip()
            cause = (logged or "no message").splitlines()[-1]
            raise MissingError(f"Habitat stopped ({cause[:200]}); check that Python's habitat-sim")
        self._state = state = json.loads(line)
        rgb = np.frombuffer(pipe_out.read(3 * math.prod(size)), np.uint8).reshape(*size, 3)
        depth = np.frombuffer(pipe_out.read(4 * math.prod(size)), "<f4").reshape(size)
        turn = _TO_WORLD @ Rotation.from_quat(state["rotation"]).as_matrix() @ _FROM_OPTICAL
        pose = make_pose(_TO_WORLD @ state["position"] - [0, 0, self._floor], turn)
        goal = "a " + self._episode["category"].replace("_", " ")
        time = self._steps * ROBOT.step_seconds
        return make_observation(rgb.copy(), depth, pose, time, goal, state["collided"])


def _read_episodes(path: Path) -> list[dict[str, Any]]:
    try:
        content = path.read_bytes()
        data = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        episodes = [_episode(each, data.get("goals_by_category", {})) for each in data["episodes"]]
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"cannot read ObjectNav episodes from {path} ({first_line(error)}); check the file"
        ) from None
    if not episodes:
        raise InputError(f"{path} lists no episodes; name one of the files in its folder content/")
    return episodes


def _episode(entry: dict[str, Any], shared_goals: dict[str, Any]) -> dict[str, Any]:
    category = entry.get("object_category") or entry["goals"][0]["object_category"]
    scene_name = PurePosixPath(entry["scene_id"]).name
    goals = entry.get("goals") or shared_goals[f"{scene_name}_{category}"]
    return {
        "scene": entry["scene_id"],
        "dataset": entry.get("scene_dataset_config") or "",
        "position": entry["start_position"],
        "rotation": entry["start_rotation"],
        "category": category,
        "ends": [view["agent_state"]["position"] for goal in goals for view in goal["view_points"]],
    }
