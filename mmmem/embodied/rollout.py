"""Episodes for a person to look at: each leaves its figures, a video and its memory."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium

from mmmem.api import Memory
from mmmem.config.settings import Settings
from mmmem.embodied.agents import check_agent, make_agent
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.episode import FIGURES, run_episode
from mmmem.embodied.observations import Observation, remember
from mmmem.embodied.video import RolloutVideo
from mmmem.errors import InputError
from mmmem.io.outputs import check_replaceable, replacing, write_files
from mmmem.io.terminal import Progress
from mmmem.store.database import holds_memory
from mmmem.store.store import Store
from mmmem.store.tiers.texts import BY_HAND

log = logging.getLogger(__name__)

_TOUR_SPEED = 4


@dataclass(frozen=True)
class Rollout:
    settings: Settings
    out: Path
    task: str = "object"
    agent: str = "retrieval"
    with_memory: bool = True
    with_video: bool = True
    device: str = "auto"
    weights: Path | None = None

    def run(
        self, env: gymnasium.Env[Observation, Any], episodes: int, seed: int = 0
    ) -> dict[str, Any]:
        """In the houses, episode n is in house `seed + n`. Writes `metrics.json` after each."""
        check_agent(self.agent, self.task, self.settings)
        check_replaceable(self.out / "metrics.json")
        for number in range(seed, seed + episodes):
            check_replaceable(self.out / f"episode-{number}.mp4" if self.with_video else None)
            _check_is_a_rollouts(self.out / f"episode-{number}.mem")
        results: list[dict[str, Any]] = []
        for result in self._episodes(env, range(seed, seed + episodes)):
            results.append(result)
            means = {
                name: round(fmean(r[name] for r in results), 4)
                for name in FIGURES
                if name in result
            }
            summary = means | {"task": self.task, "agent": self.agent, "episodes": results}
            write_files({self.out / "metrics.json": json.dumps(summary, indent=2).encode()})
        return summary

    def _episodes(
        self, env: gymnasium.Env[Observation, Any], numbers: range
    ) -> Iterator[dict[str, Any]]:
        """Episodes that follow one another in a scene share a memory."""
        with ExitStack() as opened:
            scene = None
            for number in numbers:
                observation, info = env.reset(
                    seed=number, options={"house": number, "episode": number}
                )
                if info["scene"] != scene or not self.with_memory:
                    opened.close()
                    folder, scene = self.out / f"episode-{number}.mem", info["scene"]
                    memory = opened.enter_context(self._new_memory())
                result = self._episode(env, observation, memory, number)
                if holds_memory(folder):  # an earlier run's stays until now
                    shutil.rmtree(folder)
                memory.backup(folder)
                log.info(
                    "Episode %d, %s: %s", number, result["goal"] or "a picture", _verdict(result)
                )
                yield result | {"memory": str(folder), "bytes": memory.info().bytes}

    def _new_memory(self) -> Memory:
        return Memory(overrides=self.settings.model_dump(), device=self.device)

    def _episode(
        self, env: gymnasium.Env[Observation, Any], first: Observation, memory: Memory, number: int
    ) -> dict[str, Any]:
        source, path = f"episode {number}", self.out / f"episode-{number}.mp4"
        agent = make_agent(self.agent, memory, source, self.with_memory, self.weights)
        with ExitStack() as opened:
            video = opened.enter_context(_filming(path)) if self.with_video else None
            if self.with_memory and isinstance(env, HouseEnv):
                _take_tour(env, memory, video)
            bar = opened.enter_context(Progress(f"Episode {number}", None, "steps"))

            def on_step(observation: Observation) -> None:
                bar.advance()
                if video:
                    video.add(observation, memory.map(), agent.recalled)

            result = run_episode(env, first, agent, on_step)
            if video:
                video.end(_verdict(result))
        return {"episode": number, "goal": first["goal"], **result, "video": video and str(path)}


@contextmanager
def _filming(path: Path) -> Iterator[RolloutVideo]:
    with replacing(path) as unfinished, closing(RolloutVideo(unfinished)) as video:
        yield video


def _check_is_a_rollouts(folder: Path) -> None:
    """An earlier run's memory is replaced, unless the user has added to it."""
    if not holds_memory(folder):
        return
    with Store(folder, create=False, migrate=False) as store:
        names = (stream.name for stream in store.streams.all())
        is_added_to = any(name != "tour" and not name.startswith("episode ") for name in names)
        if is_added_to or store.texts.counts().keys() & BY_HAND:
            raise InputError(f"{folder} holds more than a rollout wrote; move it, or change --out")


def _take_tour(env: HouseEnv, memory: Memory, video: RolloutVideo | None) -> None:
    with Progress(f"Touring house {env.house.seed}", len(env.tour_states), "frames") as bar:
        for frame, observation in enumerate(env.tour()):
            remember(memory, observation, "tour")
            if video and frame % _TOUR_SPEED == 0:
                video.add(observation, memory.map(), None)
            bar.advance()


def _verdict(result: dict[str, Any]) -> str:
    if "spl" not in result:
        return "Right" if result["success"] else "Wrong"
    outcome = "Found" if result["success"] else "Failed"
    return f"{outcome} after {result['steps']} steps, SPL {result['spl']:.2f}"
