"""One agent through one episode, and its success, SPL, Progress and PPL."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium

from mmmem.embodied.observations import Observation
from mmmem.embodied.rules import Action
from mmmem.types import Location

FIGURES = "success", "spl", "progress", "ppl"


class Agent(Protocol):
    recalled: Location | None
    """What it is going to, if it can tell."""

    def act(self, observation: Observation) -> Action: ...


def run_episode(
    env: gymnasium.Env[Observation, Any],
    observation: Observation,
    agent: Agent,
    on_step: Callable[[Observation], None] = lambda observation: None,
) -> dict[str, Any]:
    """From the observation that `reset` gave. Returns the last `info`, and the number of steps."""
    steps, is_over = 0, False
    while not is_over:
        action = agent.act(observation)
        on_step(observation)
        observation, _, terminated, truncated, info = env.step(action)
        steps, is_over = steps + 1, terminated or truncated
    return info | {"steps": steps}


def episode_figures(legs: Sequence[float], found: int, travelled: float) -> dict[str, float]:
    """`legs` are the shortest paths from the start to the first goal, and from each to the next."""
    shortest, progress = sum(legs[:found]), found / len(legs)
    efficiency = shortest / max(shortest, travelled) if shortest else float(not travelled)
    success = float(found == len(legs))
    figures = success, success * efficiency, progress, progress * efficiency
    return dict(zip(FIGURES, figures, strict=True)) | {
        "travelled": travelled,
        "shortest": sum(legs),
    }
