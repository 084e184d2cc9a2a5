"""Runs episodes for a person to inspect: each leaves its metrics, a video and its memory."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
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
        """Writes `metrics.json` after each episode. Episode n is in house `seed + n`."""
        check_agent(self.agent, self.task, self.settings)
        check_replaceable(self.out / "metrics.json")
        numbers = range(seed, seed + episodes)
        for number in numbers:
            check_replaceable(self.out / f"episode-{number}.mp4" if self.with_video else None)
            _check_unedited(self.out / f"episode-{number}.mem")
        results: list[dict[str, Any]] = []
        for result in self._episodes(env, numbers):
            results.append(result)
            names = [name for name in FIGURES if name in result]
            means = {name: round(fmean(each[name] for each in results), 4) for name in names}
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
                options = {"house": number, "episode": number}
                observation, info = env.reset(seed=number, options=options)
                if info["scene"] != scene or not self.with_memory:
                    opened.close()
                    folder, scene = self.out / f"episode-{number}.mem", info["scene"]
                    memory = Memory(overrides=self.settings.model_dump(), device=self.device)
                    opened.enter_context(memory)
                result = self._episode(env, observation, memory, number)
                if holds_memory(folder):  # an earlier run's memory is kept until this one is ready
                    shutil.rmtree(folder)
                memory.backup(folder)
                goal = result["goal"] or "an image"
                log.info("Episode %d, %s: %s", number, goal, _verdict(result))
                yield result | {"memory": str(folder), "bytes": memory.info().bytes}

    def _episode(
        self, env: gymnasium.Env[Observation, Any], first: Observation, memory: Memory, number: int
    ) -> dict[str, Any]:
        source, path = f"episode {number}", self.out / f"episode-{number}.mp4"
        agent = make_agent(self.agent, memory, source, self.with_memory, self.weights)
        with ExitStack() as opened:
            video = None
            if self.with_video:
                unfinished = opened.enter_context(replacing(path))
                video = opened.enter_context(closing(RolloutVideo(unfinished)))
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


def _check_unedited(folder: Path) -> None:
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
