"""Listens to one live source, and stores each sentence and each second of sound as it ends."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, Full, Queue

from mmmem.api import Memory
from mmmem.errors import ModelError, first_line
from mmmem.ingest.sounds import encode_sound, has_taught_sounds, save_sounds
from mmmem.io.threads import Stopped, ThreadGroup
from mmmem.perception.sounds import Sound, SoundWindows
from mmmem.perception.speech import Hearing, utterances
from mmmem.store.streams import Stream
from mmmem.types import SAMPLE_RATE, Floats, Passage

log = logging.getLogger(__name__)

_MOST_WAITING = 4000
"""Pieces of sound, which is over a minute of a camera's packets."""
_SILENCE_SECONDS, _DRIFT_SECONDS, _RETRY_SECONDS = 2, 1, 10
_ONE_AT_A_TIME = threading.Lock()


class Ear:
    def __init__(
        self,
        source: str,
        origin: Callable[[], float | None],
        on_heard: Callable[[Memory, Passage], None],
        on_sounds: Callable[[Memory, Stream, list[Sound]], None],
        threads: ThreadGroup,
    ) -> None:
        """`origin` gives the Unix time at which the stream's own time is 0, once it has one."""
        self._source, self._origin, self._threads = source, origin, threads
        self._on_heard, self._on_sounds = on_heard, on_sounds
        self._waiting: Queue[tuple[float, Floats]] = Queue(_MOST_WAITING)
        self._spoken: Counter[str] = Counter()
        self.problem: str | None = None

    def hear(self, clock: float, samples: Floats) -> None:
        """Takes mono samples at 16 kHz, the first of which is from the Unix time `clock`."""
        try:
            self._waiting.put_nowait((clock, samples))
        except Full:
            self._report("it comes faster than it is transcribed")

    def run(self, open_memory: Callable[[], Memory]) -> None:
        with open_memory() as memory:
            while True:
                try:
                    with suppress(Empty):
                        self._transcribe(memory, *self._waiting.get(timeout=0.2))
                except Stopped:
                    raise
                except Exception as error:  # frames need no speech model
                    self._report(first_line(error))
                    self._threads.pause(_RETRY_SECONDS)
                self._threads.pause()

    def _transcribe(self, memory: Memory, start: float, first: Floats) -> None:
        """Goes on until the sound stops."""
        models = memory.models
        hearing = Hearing(lambda: models.transcriber, memory.settings.words.language, self._spoken)
        pieces = self._with_sounds(memory, start, self._pieces(start, first))
        for utterance in utterances(pieces, models.voice_detector(), True):
            if len(utterance.samples):
                with _ONE_AT_A_TIME:
                    heard = [each for passages, _ in hearing.hear([utterance]) for each in passages]
                self._save(memory, start, heard)

    def _pieces(self, start: float, samples: Floats) -> Iterator[tuple[int, Floats]]:
        """Pieces follow on from each other, unless their clocks show that some were lost."""
        position = 0
        with suppress(Empty):
            while not self._threads.stopping.is_set():
                yield position, samples
                position += len(samples)
                clock, samples = self._waiting.get(timeout=_SILENCE_SECONDS)
                due = round((clock - start) * SAMPLE_RATE)
                position = due if due > position + _DRIFT_SECONDS * SAMPLE_RATE else position

    def _with_sounds(
        self, memory: Memory, start: float, pieces: Iterator[tuple[int, Floats]]
    ) -> Iterator[tuple[int, Floats]]:
        """Passes the pieces on, and embeds them on the way."""
        windows = SoundWindows(partial(encode_sound, memory.store, memory.models))
        if memory.settings.sounds.enabled or has_taught_sounds(memory.store):
            try:
                for piece in pieces:
                    yield piece
                    self._save_sounds(memory, start, windows.add(*piece))
                self._save_sounds(memory, start, windows.close())
            except ModelError as error:  # speech goes on without them
                log.warning("The sounds of %s are left out: %s", self._source, error)
        yield from pieces

    def _save_sounds(self, memory: Memory, start: float, sounds: list[Sound]) -> None:
        store, origin = memory.store, self._origin()
        if sounds and origin is not None and (stream := store.streams.with_name(self._source)):
            shift = start - origin
            timed = [e._replace(start=e.start + shift, end=e.end + shift) for e in sounds]
            with store.write():
                kept = save_sounds(store, stream, [e for e in timed if e.start >= 0], memory.models)
            if kept:
                self._on_sounds(memory, stream, kept)

    def _save(self, memory: Memory, start: float, heard: Sequence[Passage]) -> None:
        store, origin = memory.store, self._origin()
        if origin is None or (stream := store.streams.with_name(self._source)) is None:
            return
        shift, author = start - origin, memory.settings.words.speech_model
        passages = [
            replace(p, start=max(0, p.start + shift), end=max(0, p.end + shift), source=stream.name)
            for p in heard
        ]
        save = store.texts.embedded(
            stream, [(each, None) for each in passages], author, memory.models
        )
        with store.write():
            ids = save()
        self.problem = None
        for passage, id_ in zip(passages, ids, strict=True):
            if id_ is not None:  # else its time is forgotten
                self._on_heard(memory, replace(passage, id=id_))

    def _report(self, cause: str) -> None:
        if self.problem != (problem := f"speech of {self._source} is being missed: {cause}"):
            log.warning("%s", problem)
        self.problem = problem
