"""The embodied benchmark: memories of a tour are compared on tasks in held-out houses."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mmmem.api import Memory
from mmmem.config.presets import Overrides, load_settings
from mmmem.config.settings import Settings
from mmmem.embodied.agents import check_agent, make_agent
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.episode import FIGURES, run_episode
from mmmem.embodied.observations import Observation, remember
from mmmem.embodied.rules import RULES, TASKS, Action
from mmmem.errors import InputError
from mmmem.evaluation.cache import CachedProposer, ResultCache
from mmmem.evaluation.following import route_questions
from mmmem.evaluation.house_questions import (
    Question,
    drift_questions,
    place_questions,
    recall_questions,
)
from mmmem.evaluation.items import Record
from mmmem.evaluation.measures import compare
from mmmem.evaluation.methods import Method
from mmmem.io.journal import Journal, digest, open_journal
from mmmem.io.terminal import Progress
from mmmem.types import Location

BASELINES = "no-memory", "fifo", "uniform", "keyframes", "keep-all", "oracle"
_EVERY_FRAME = {"gate.frame_change": 0, "gate.metres": 0}
_NO_LIMITS = {"storage.budget": None, "storage.max_keyframes": None}

_ASKED: dict[str, Callable[[HouseEnv, Memory], Iterator[Question]]] = {
    "recall": recall_questions,
    "places": place_questions,
    "drift": drift_questions,
    "routes": lambda env, _: route_questions(env),
}
"""The tasks that have no agent."""
_WITHOUT_THE_TOUR = "drift", "routes"


@dataclass(eq=False)
class TourMemories:
    """Each method's memory of one house's tour, built when it is first needed."""

    folder: Path
    tour: Sequence[Observation]
    share: float
    """The byte budget of the size-limited baselines, as a share of keep-all's size."""
    device: str
    cache: ResultCache | None
    _sizes: dict[str, int] = field(default_factory=dict)

    @contextmanager
    def copy_of(self, method: Method) -> Iterator[tuple[Memory, int]]:
        """Yields a copy of the memory, with no storage limit, and the tour's size in bytes."""
        size = self._built(method)
        with TemporaryDirectory(prefix="mmmem-") as folder:
            shutil.copytree(self._folder_of(method), folder, dirs_exist_ok=True)
            with self._open(Path(folder), _overridden(method.settings, _NO_LIMITS)) as memory:
                yield memory, size

    def _built(self, method: Method) -> int:
        if method.name not in self._sizes:
            self._sizes[method.name] = self._build(method)
        return self._sizes[method.name]

    def _build(self, method: Method) -> int:
        settings, folder = method.settings, self._folder_of(method)
        if not method.is_baseline:
            return self._write(folder, settings, self.tour)
        keep_all = _overridden(settings, _EVERY_FRAME | _NO_LIMITS)
        if method.name in ("no-memory", "oracle", "keep-all"):
            return self._write(folder, keep_all, self.tour if method.name == "keep-all" else [])
        limit = int(self.share * self._built(Method("keep-all", settings, True)))
        limit = max(limit, settings.smallest_budget())
        if method.name == "keyframes":
            return self._write(folder, _overridden(settings, {"storage.budget": limit}), self.tour)
        for count in range(round(limit / self._sizes["keep-all"] * len(self.tour)), 0, -1):
            spread = np.linspace(0, len(self.tour) - 1, count, dtype=int)
            kept = self.tour[-count:] if method.name == "fifo" else [self.tour[n] for n in spread]
            if (size := self._write(folder, keep_all, kept)) <= limit:
                return size
        raise InputError(f"no frame fits into {limit:,} bytes; give a larger --share")

    def _write(self, folder: Path, settings: Settings, views: Sequence[Observation]) -> int:
        shutil.rmtree(folder, ignore_errors=True)
        with self._open(folder, settings) as memory:
            for view in views:
                remember(memory, view, "tour")
            return memory.info().bytes if views else 0

    def _folder_of(self, method: Method) -> Path:
        return self.folder / digest(method.name)

    def _open(self, folder: Path, settings: Settings) -> Memory:
        models = self.cache.models(settings, self.device) if self.cache else {}
        memory = Memory(folder, overrides=settings.model_dump(), device=self.device, **models)
        if self.cache and (name := settings.objects.proposer):
            config = name, settings.encoder.precision, self.device
            memory.models.proposer = CachedProposer(self.cache, *config)
        return memory


def _overridden(settings: Settings, overrides: Overrides) -> Settings:
    return load_settings(overrides=overrides, remembered=settings.model_dump())


@dataclass
class _Oracle:
    env: HouseEnv
    recalled: Location | None = None

    def act(self, observation: Observation) -> Action:
        return self.env.oracle_action()


@dataclass(frozen=True)
class HouseRun:
    houses: range
    methods: Sequence[Method]
    tasks: Sequence[str] = ("object",)
    episodes: int = 3
    agent: str = "retrieval"
    share: float = 0.125
    device: str = "auto"
    cached: bool = True

    def __post_init__(self) -> None:
        if self.houses[-1] >= (first := RULES.training_seeds_from):
            raise InputError(f"houses from {first} on are for training; take fewer")
        known = [*TASKS, *_ASKED]
        for task, method in product(self.tasks, self.methods):
            if task not in known:
                raise InputError(f"there is no task {task!r}; choose from {', '.join(known)}")
            check_agent(self.agent, "object" if task in _ASKED else task, method.settings)

    def predictions(self, path: Path) -> list[Record]:
        """Runs what the journal at `path` lacks, and returns all records."""
        records = []
        with ExitStack() as opened:
            journal = opened.enter_context(open_journal(path))
            cache = opened.enter_context(closing(ResultCache())) if self.cached else None
            bar = opened.enter_context(Progress("Houses", len(self.houses), "houses"))
            for house in self.houses:
                records += self._run_house(house, journal, cache)
                bar.advance()
        return records

    def report(self, records: Sequence[Record]) -> dict[str, Any]:
        values = (
            (name, record["method"], (record["house"], record["episode"], asked), value)
            for record in records
            for asked, figures in record["answers"]
            for name, value in figures.items()
        )
        costs = {}
        for method in self.methods:
            if sizes := [
                r["bytes"]
                for r in records
                if r["method"] == method.name and r["task"] not in _WITHOUT_THE_TOUR
            ]:
                costs[method.name] = {"mean_bytes": round(fmean(sizes))}
        return {
            "agent": self.agent,
            "methods": {method.name: method.settings.model_dump() for method in self.methods},
            "measures": compare(values, self.methods[0].name),
            "costs": costs,
        }

    def _run_house(self, house: int, journal: Journal, cache: ResultCache | None) -> list[Record]:
        jobs = {}
        for task, method in product(self.tasks, self.methods):
            is_pointless = task in _WITHOUT_THE_TOUR or method.name in ("no-memory", "oracle")
            if task in _ASKED and method.is_baseline and is_pointless:
                continue
            config = method.name, method.settings.model_dump(), self.agent, self.share
            for episode in range(1 if task in _ASKED and task != "routes" else self.episodes):
                jobs[digest(house, task, episode, *config)] = task, episode, method
        if due := [key for key in jobs if key not in journal.records]:
            with TemporaryDirectory(prefix="mmmem-") as folder, HouseEnv("object", house) as env:
                env.reset(seed=0)
                tour = list(env.tour())
                memories = TourMemories(Path(folder), tour, self.share, self.device, cache)
                for key in due:
                    task, episode, method = jobs[key]
                    outcome = self._outcome(house, task, episode, method, memories)
                    about = {"house": house, "task": task, "episode": episode}
                    journal.add(key, about | {"method": method.name} | outcome)
        return [journal.records[key] for key in jobs]

    def _outcome(
        self, house: int, task: str, episode: int, method: Method, memories: TourMemories
    ) -> Record:
        empty = Method("no-memory", method.settings, True)
        with (
            memories.copy_of(empty if task in _WITHOUT_THE_TOUR else method) as (memory, size),
            HouseEnv("object" if task in _ASKED else task, house, False) as env,
        ):
            observation, _ = env.reset(seed=house * 1000 + episode)
            if task in _ASKED:
                return {"bytes": size, "answers": list(_ASKED[task](env, memory))}
            agent = (
                _Oracle(env)
                if method.name == "oracle"
                else make_agent(self.agent, memory, "episode", method.name != "no-memory")
            )
            result = run_episode(env, observation, agent)
        wanted = FIGURES if TASKS[task].goals > 1 else FIGURES[:2]
        figures = {f"{task}: {name}": result[name] for name in wanted if name in result}
        return result | {"bytes": size, "answers": [(observation["goal"], figures)]}
