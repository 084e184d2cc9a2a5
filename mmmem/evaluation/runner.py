"""Runs methods over a data set, video by video, and writes each prediction as it is made."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from time import perf_counter
from typing import Any

from mmmem.api import Memory
from mmmem.config.settings import Settings
from mmmem.errors import SourceError
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.dataset import Dataset
from mmmem.evaluation.items import Format, Item, Record
from mmmem.evaluation.measures import first_rank, overlap
from mmmem.evaluation.methods import Method, applies, baseline_moments
from mmmem.evaluation.replay import Replay, scratch_memory
from mmmem.evaluation.replies import contains
from mmmem.evaluation.subtitles import SubtitledVideo
from mmmem.io.journal import Journal, digest, open_journal
from mmmem.io.terminal import Progress
from mmmem.qa.answer import answer_from, find_evidence
from mmmem.qa.choice import LETTERS, lettered_question
from mmmem.qa.evidence import Evidence
from mmmem.retrieval.query import make_query
from mmmem.sources.video_file import VideoFile
from mmmem.types import Moment

log = logging.getLogger(__name__)


def predict(method: Method, memory: Memory, item: Item, rules: Format, k: int) -> Record:
    started = perf_counter()
    if method.is_baseline:
        evidence = Evidence(baseline_moments(method.name, memory, item, k))
    elif item.task == "search":
        evidence = Evidence(memory.search(item.text, k))
    else:
        query = make_query(item.text)
        evidence = find_evidence(memory.store, query, item.options, memory.models, memory.settings)
    moments, token_times = evidence.moments, []
    if item.task == "search":
        outcome = _score_search(item, moments)
    else:
        outcome = _ask_and_score(
            method, memory, item, rules, evidence, lambda _: token_times.append(perf_counter())
        )
    seconds = round(perf_counter() - started, 3)
    if item.task == "question":
        outcome["tokens"] = 0 if outcome["abstained"] else _prompt_tokens(memory, item, evidence)
        outcome["first_token_seconds"] = (
            round(token_times[0] - started, 3) if token_times else seconds
        )
    return outcome | {"seconds": seconds, "moments": [moment.to_json() for moment in moments]}


def _score_search(item: Item, moments: list[Moment]) -> Record:
    if not item.windows:
        return {"abstained": not moments}
    rank = first_rank(moments, item.windows)
    overlaps = [overlap((m.start, m.end), each) for m in moments[:1] for each in item.windows]
    return {"abstained": not moments, "rank": rank, "iou": max(overlaps, default=0)}


def _ask_and_score(
    method: Method,
    memory: Memory,
    item: Item,
    rules: Format,
    evidence: Evidence,
    on_text: Callable[[str], None],
) -> Record:
    video_llm, settings = memory.models.video_llm, memory.settings.answer
    abstained = False
    if item.prompt and evidence.proven is not None and any(step.tool for step in evidence.trace):
        right = (reply := LETTERS[evidence.proven]) == item.answer
    elif item.prompt:
        prompt = [*evidence.shown(settings), item.prompt]
        reply = video_llm.generate(prompt, rules.reply_tokens, on_text)
        right = item.answer is not None and rules.is_right(reply, item)
    elif item.options:
        choice = answer_from(evidence, item.text, item.options, memory.models, settings).choice
        reply = LETTERS[choice or 0]
        right = reply == item.answer
    else:
        if evidence.moments or not method.is_baseline:
            answer = answer_from(evidence, item.text, (), memory.models, settings, on_text)
            reply, abstained = answer.answer, answer.abstained
        else:
            reply = video_llm.generate([item.text], settings.max_tokens, on_text)
        expected = item.answer or "", *item.also_right
        right = not abstained and any(contains(reply, each) for each in expected)
    outcome = {"reply": reply, "abstained": abstained}
    return outcome if item.answer is None else outcome | {"right": right}


def _prompt_tokens(memory: Memory, item: Item, evidence: Evidence) -> int:
    asking = lettered_question(item.text, item.options) if item.options else item.text
    shown = evidence.shown(memory.settings.answer)
    return memory.models.video_llm.count_tokens([*shown, item.prompt or asking])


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
    models: Mapping[str, Any] = field(default_factory=dict)
    """The user's own models, as keyword arguments for `Memory`."""

    def predictions(self, path: Path) -> tuple[list[Record], dict[str, int]]:
        """Runs what the journal at `path` lacks. Returns all records, and the skipped videos."""
        records, left_out = [], dict(self.dataset.missing)
        with ExitStack() as opened:
            journal = opened.enter_context(open_journal(path))
            cache = opened.enter_context(closing(ResultCache())) if self.cached else None
            for number, (video, items) in enumerate(self.dataset.by_video.items(), 1):
                log.info("Video %d of %d: %s", number, len(self.dataset.by_video), video)
                subtitles = self.dataset.subtitles.get(video)
                file = SubtitledVideo(video, subtitles) if subtitles else VideoFile(video)
                try:
                    records += self._run_video(file, items, journal, cache)
                except SourceError as error:
                    log.warning("%s", error)
                    left_out[str(video)] = len(items)
        return records, left_out

    def _run_video(
        self, video: VideoFile, items: list[Item], journal: Journal, cache: ResultCache | None
    ) -> list[Record]:
        marks = "identity", "name", "revision"
        own = [str(getattr(each, mark, "")) for each in self.models.values() for mark in marks]
        own += [digest(each.read_bytes()) for each in video.subtitle_files()]
        jobs = []
        for method in self.methods:
            how = method.settings.model_dump(), method.settings.code_fingerprint()
            context = digest(video.fingerprint(), method.name, how, self.k, self.cached, *own)
            suited = (i for i in items if not method.is_baseline or applies(method.name, i))
            jobs += [Job(digest(context, asdict(item)), method, item) for item in suited]
        by_memory: dict[Settings, list[Job]] = defaultdict(list)
        for job in jobs:
            if job.key not in journal.records:
                by_memory[job.method.settings].append(job)
        for settings, due in by_memory.items():
            with scratch_memory(settings, self.device, cache, **self.models) as memory:
                self._run_jobs(due, video, memory, journal)
        return [journal.records[job.key] for job in jobs]

    def _run_jobs(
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
