"""Runs methods over a data set, video by video, and writes each prediction as it is made."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path

from mmmem.api import Memory
from mmmem.errors import SourceError
from mmmem.evaluation.baselines import applies
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.dataset import Dataset
from mmmem.evaluation.items import Item, Record
from mmmem.evaluation.methods import Method
from mmmem.evaluation.prediction import predict
from mmmem.evaluation.replay import Replay, scratch_memory
from mmmem.journal import Journal, digest, open_journal
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.video_file import VideoFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    key: str
    method: Method
    item: Item

    @property
    def time(self) -> float:
        return math.inf if self.item.asked_at is None else self.item.asked_at


@dataclass(frozen=True)
class Run:
    dataset: Dataset
    methods: Sequence[Method]
    k: int = 5
    device: str = "auto"
    cached: bool = True

    def predictions(self, path: Path) -> tuple[list[Record], dict[str, int]]:
        """All records, those already in `path` included, and the videos that were left out."""
        records, left_out = [], dict(self.dataset.missing)
        with ExitStack() as opened:
            journal = opened.enter_context(open_journal(path))
            cache = opened.enter_context(closing(ResultCache())) if self.cached else None
            for number, (video, items) in enumerate(self.dataset.by_video.items(), 1):
                log.info("Video %d of %d: %s", number, len(self.dataset.by_video), video)
                try:
                    records += self._of_video(VideoFile(video), items, journal, cache)
                except SourceError as error:
                    log.warning("%s", error)
                    left_out[str(video)] = len(items)
        return records, left_out

    def _of_video(
        self, video: VideoFile, items: list[Item], journal: Journal, cache: ResultCache | None
    ) -> list[Record]:
        jobs = []
        for method in self.methods:
            how = method.settings.model_dump(), method.settings.code_fingerprint()
            context = digest(video.fingerprint(), method.name, how, self.k, self.cached)
            suited = (
                item for item in items if not method.is_baseline or applies(method.name, item)
            )
            jobs += [Job(digest(context, asdict(item)), method, item) for item in suited]
        by_memory: dict[Settings, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.key not in journal.records:
                by_memory[job.method.settings].append(job)
        for settings, due in by_memory.items():
            with scratch_memory(settings, self.device, cache) as memory:
                self._work_through(due, video, memory, journal)
        return [journal.records[job.key] for job in jobs]

    def _work_through(
        self, jobs: list[Job], video: VideoFile, memory: Memory, journal: Journal
    ) -> None:
        replay = Replay(video, memory)
        label = ", ".join(dict.fromkeys(job.method.name for job in jobs))
        with Progress(f"Evaluating {label}", len(jobs), "items") as bar:
            for time, due in groupby(sorted(jobs, key=lambda job: job.time), lambda job: job.time):
                replay.play_until(time)
                info = memory.info()
                costs = {
                    "bytes": info.bytes,
                    "keyframes": info.keyframes,
                    "ingest_seconds": round(replay.seconds_spent, 2),
                }
                for job in due:
                    outcome = predict(job.method, memory, job.item, self.dataset.format, self.k)
                    about = asdict(job.item) | {"method": job.method.name, "video": str(video.path)}
                    journal.add(job.key, about | outcome | costs)
                    bar.advance()
