"""Plays a source into a new memory, and stops at any time that a question is asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from mmmem.api import Memory
from mmmem.config.settings import Settings
from mmmem.evaluation.cache import CachedScreenReader, CachedTranscriber, ResultCache
from mmmem.ingest.words import WordPasses
from mmmem.ingest.writer import read_ahead
from mmmem.io.terminal import Progress
from mmmem.sources.source import Source
from mmmem.store.streams import Stream
from mmmem.types import Passage


@contextmanager
def scratch_memory(
    settings: Settings, device: str, cache: ResultCache | None, **own: Any
) -> Iterator[Memory]:
    """A temporary memory. `own` holds the user's models, whose results are not cached."""
    models = (cache.models(settings, device, own) if cache else {}) | own
    with (
        TemporaryDirectory(prefix="mmmem-") as folder,
        Memory(folder, overrides=settings.model_dump(), device=device, **models) as memory,
    ):
        if cache:
            speech_model = settings.words.speech_model
            memory.models.transcriber = CachedTranscriber(cache, speech_model, device)
            memory.models.screen_reader = CachedScreenReader(cache)
        yield memory


class Replay:
    """Feeds a memory only up to a question's time, so that no tier can leak later frames."""

    def __init__(self, source: Source, memory: Memory) -> None:
        sampling = memory.settings.sampling
        self._memory = memory
        self._info = source.describe(sampling.fps)
        frames = source.frames(sampling.fps, memory.settings.pictures.longest_side)
        self._frames = (f for chunk in read_ahead(frames, sampling.chunk_seconds) for f in chunk)
        self._next_frame = next(self._frames, None)
        self._source = source
        self._pending: list[tuple[Passage, bytes | None]] | None = None
        self.seconds_spent = 0.0

    def play_until(self, time: float) -> None:
        started, memory = perf_counter(), self._memory
        done = self._next_frame.time if self._next_frame else 0
        with Progress(f"Watching {self._info.name}", self._info.seconds, "s", done) as bar:
            while self._next_frame and self._next_frame.time <= time:
                memory.observe(self._next_frame.picture, self._next_frame.time, self._info.name)
                bar.advance_to(self._next_frame.time)
                self._next_frame = next(self._frames, None)
        memory.flush()
        self._add_words(time)
        if memory.settings.captions.enabled:
            memory.caption()
        self.seconds_spent += perf_counter() - started

    def _add_words(self, time: float) -> None:
        """Adds each spoken sentence once it has ended, and on-screen text once it has appeared."""
        store, models = self._memory.store, self._memory.models
        if (stream := store.streams.with_name(self._info.name)) is None:
            return
        if self._pending is None:
            self._pending = list(self._all_words(stream))
        due = [(p, jpeg) for p, jpeg in self._pending if (p.start if jpeg else p.end) <= time]
        self._pending = [each for each in self._pending if each not in due]
        cut = [(replace(passage, end=min(passage.end, time)), jpeg) for passage, jpeg in due]
        save = store.texts.embedded(stream, cut, "evaluation", models)
        with store.write():
            save()

    def _all_words(self, stream: Stream) -> Iterator[tuple[Passage, bytes | None]]:
        memory = self._memory
        words = WordPasses(memory.store, stream, self._source, memory.models, memory.settings)
        for each in words.passes():
            with Progress(f"{each.label} {stream.name}", self._info.seconds, "s") as bar:
                for found in each.run(0):
                    bar.advance_to(found.reached)
                    yield from found.passages
