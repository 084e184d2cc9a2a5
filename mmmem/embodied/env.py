"""The Gymnasium environment of the generated houses."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mmmem.embodied.episode import episode_metrics
from mmmem.embodied.observations import Observation, make_observation, observation_space
from mmmem.embodied.rules import ROBOT, RULES, Action, find_task
from mmmem.embodied.world.body import AgentState
from mmmem.embodied.world.camera import Camera
from mmmem.embodied.world.goals import Route, distances_to, goal_image, make_question, make_route
from mmmem.embodied.world.house import House, make_house
from mmmem.embodied.world.tour import first_seen, make_tour
from mmmem.errors import InputError
from mmmem.geometry import looking
from mmmem.types import RGBImage

_STEP_REWARD = -0.002
Step = tuple[Observation, float, bool, bool, dict[str, Any]]


class HouseEnv(gymnasium.Env[Observation, Any]):
    """Navigation and question answering in a generated house.

    `reset` takes the options `house`, a number, and `moved`, which moves some of its objects.

    Args:
        task: "object" (the default), "image", "multi" or "questions".
        house: The number of the house. By default each reset draws a training house.
        tour: Whether episodes begin with the tour, during which actions are ignored. By default
            only those of "questions" do.
        pose_noise: The pose's standard deviation in metres and radians, by default 0.
        depth_noise: The depth's standard deviation in metres at one metre, by default 0.
        render_mode: "rgb_array", or None (the default) for `render` to return nothing.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        task: str = "object",
        house: int | None = None,
        tour: bool | None = None,
        pose_noise: float = 0,
        depth_noise: float = 0,
        render_mode: str | None = None,
    ) -> None:
        if not (0 <= pose_noise <= 1 and 0 <= depth_noise <= 1):
            raise InputError("noise is a standard deviation from 0 to 1")
        self.task, self.render_mode = find_task(task), render_mode
        self.observation_space = observation_space(self.task.named_by == "picture")
        self.action_space = spaces.Discrete(len(Action))
        self._fixed_house, self._with_tour = house, not self.task.goals if tour is None else tour
        self._pose_noise, self._depth_noise = pose_noise, depth_noise
        self._loaded: tuple[int, bool] | None = None
        self._camera: Camera | None = None

    @property
    def camera(self) -> Camera:
        """Draws the present house from any pose."""
        assert self._camera
        return self._camera

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        drawn = int(self.np_random.integers(RULES.training_seeds_from, 2**31))
        number = options.get("house", drawn if self._fixed_house is None else self._fixed_house)
        if self._loaded != (wanted := (number, bool(options.get("moved")))):
            self._load_house(*wanted)
        if self.task.goals:
            self.route = make_route(self.house, list(self.seen), self.task.goals, self.np_random)
        else:
            self.route = Route(self.tour_states[-1], [], [])
            self._question, self._answer = make_question(self.seen, self.np_random)
        self._goal_image = None
        if self.task.named_by == "picture":
            self._goal_image = goal_image(self.camera, self.route.goals[0])
        self._tour_left = [*self.tour_states[::-1]] if self._with_tour else []
        self._found = self._steps = self._frames = 0
        self._travelled = 0.0
        self.state = self._tour_left[-1] if self._tour_left else self.route.start
        return self._observe(), self._info()

    def step(self, action: Any) -> Step:
        action, self._frames = Action(int(action)), self._frames + 1
        if self._tour_left:
            self._tour_left.pop()
            self.state = self._tour_left[-1] if self._tour_left else self.route.start
            return self._observe(), 0.0, False, False, self._info()
        if not self.task.goals:
            right = float(action == self._answer)
            return self._observe(), right, True, False, self._info() | {"success": right}
        before, self.state = self.state, self.state.after(action, self.house)
        self._travelled += math.dist(before.position, self.state.position)
        self._steps += 1
        has_found = action == Action.STOP and self._metres_left() == 0
        self._found += has_found
        terminated = self._found == self.task.goals or (action == Action.STOP and not has_found)
        truncated = not terminated and self._steps >= RULES.steps * self.task.goals
        info = self._info()
        if terminated or truncated:
            info |= episode_metrics(self.route.legs, self._found, self._travelled)
        observation = self._observe(action == Action.FORWARD and self.state == before)
        return observation, has_found + _STEP_REWARD, terminated, truncated, info

    def tour(self) -> Iterator[Observation]:
        """Yields the observations of this house's tour, for a memory that many episodes share."""
        for number, state in enumerate(self.tour_states):
            yield self._view(state, number, "", False) | {"touring": np.int64(1)}

    def oracle_action(self) -> Action:
        """Returns the next action on the shortest path, or the right answer to the question."""
        if not self.task.goals:
            return Action(self._answer)
        if self._metres_left() == 0:
            return Action.STOP
        field = distances_to(self.house, self.route.goals[self._found])
        return Action.towards(self.state.turns_down(field, self.house))

    def render(self) -> Any:
        return self._image.copy() if self.render_mode else None

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = self._loaded = None

    def _load_house(self, number: int, moved: bool) -> None:
        self.close()
        self.house: House = make_house(number)
        self.moved: list[str] = []
        random = np.random.default_rng([number, 1])
        self.tour_states = make_tour(self.house, random)
        self.seen = first_seen(self.house, self.tour_states)
        if moved:
            before, names = self.house, [item.name for item in self.seen]
            chosen = random.permutation(names)[: RULES.moved_objects].tolist()
            self.house = before.with_moved(chosen, random)
            self.moved = [item.name for item in self.house.objects if item not in before.objects]
            self.tour_states = make_tour(self.house, random)
            self.seen = first_seen(self.house, self.tour_states)
        self._camera, self._loaded = Camera(self.house), (number, moved)

    def _metres_left(self) -> float:
        field = distances_to(self.house, self.route.goals[self._found])
        return float(field[self.house.grid.index(self.state.position)])

    def _observe(self, collided: bool = False) -> Observation:
        if self._tour_left or self._goal_image is not None:
            goal = ""
        elif self.task.goals:
            goal = f"the {self.route.goals[min(self._found, self.task.goals - 1)].name}"
        else:
            goal = self._question
        observation = self._view(self.state, self._frames, goal, collided)
        observation["touring"] = np.int64(bool(self._tour_left))
        if self._goal_image is not None:
            observation["goal_picture"] = self._goal_image * np.uint8(not self._tour_left)
        return observation

    def _view(self, state: AgentState, frame: int, goal: str, collided: bool) -> Observation:
        image, depth = self.camera.render(pose := state.pose)
        self._image: RGBImage = image
        if self._depth_noise:
            depth += depth**2 * self.np_random.normal(0, self._depth_noise, depth.shape)
        if self._pose_noise:
            x, y, yaw = self.np_random.normal(0, self._pose_noise, 3)
            position = state.position + np.array([x, y, 0])
            pose = looking(position, state.yaw + yaw, math.radians(ROBOT.camera_tilt))
        return make_observation(image, depth, pose, frame * ROBOT.step_seconds, goal, collided)

    def _info(self) -> dict[str, Any]:
        return {"scene": self.house.seed}
