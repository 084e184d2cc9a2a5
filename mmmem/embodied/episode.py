"""Runs an agent through one episode, and computes its success, SPL, Progress and PPL."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium

from mmmem.embodied.observations import Observation
from mmmem.embodied.rules import Action
from mmmem.types import Location

FIGURES = "success", "spl", "progress", "ppl"


class Agent(Protocol):
    recalled: Location | None
    """The location that it retrieved for its goal, if it has one."""

    def act(self, observation: Observation) -> Action: ...


def run_episode(
    env: gymnasium.Env[Observation, Any],
    observation: Observation,
    agent: Agent,
    on_step: Callable[[Observation], None] = lambda observation: None,
) -> dict[str, Any]:
    """Starts from the `observation` of a reset. Returns the last `info`, with the step count."""
    steps, is_over = 0, False
    while not is_over:
        action = agent.act(observation)
        on_step(observation)
        observation, _, terminated, truncated, info = env.step(action)
        steps, is_over = steps + 1, terminated or truncated
    return info | {"steps": steps}


def episode_metrics(legs: Sequence[float], found: int, travelled: float) -> dict[str, float]:
    """`legs` are the shortest paths from the start to the first goal, and from each to the next."""
    shortest, progress = sum(legs[:found]), found / len(legs)
    efficiency = shortest / max(shortest, travelled) if shortest else float(not travelled)
    success = float(found == len(legs))
    values = success, success * efficiency, progress, progress * efficiency
    metrics = dict(zip(FIGURES, values, strict=True))
    return metrics | {"travelled": travelled, "shortest": sum(legs)}
