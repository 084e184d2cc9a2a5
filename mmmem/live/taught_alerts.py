"""Fires the standing questions that are about a taught name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mmmem.api import Memory
from mmmem.backends.calibration import PLAUSIBLE
from mmmem.live.plan import StandingQuestion
from mmmem.memory.recognition import FrameRecogniser, Occurrences, SoundRecogniser
from mmmem.perception.sounds import Sound
from mmmem.qa.wording import taught_for
from mmmem.retrieval.names import Taught, scores_of, sound_moment
from mmmem.retrieval.presence import Sought
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream
from mmmem.types import Moment, Query

_SAME_SOUND_SECONDS = 10


@dataclass
class _Listening:
    taught: Taught
    recogniser: SoundRecogniser | FrameRecogniser
    occurrences: Occurrences
    rest: Sought | None = None
    last_keyframe: int | None = None


class NameMonitor:
    """Use it from one thread. It notices names that are taught or changed while it runs."""

    def __init__(self, fire: Callable[[StandingQuestion, Moment, bool | None], None]) -> None:
        self._fire = fire
        self._version: tuple[int, ...] = ()
        self._states: dict[tuple[StandingQuestion, str], _Listening | None] = {}
        self._last_matches: dict[tuple[StandingQuestion, str], Occurrences] = {}

    def look(
        self, memory: Memory, question: StandingQuestion, stream: Stream, since: int, old: int
    ) -> bool:
        """Scores the keyframes from the id `since` on, and says if the question has a name.

        Those up to the id `old` are from before a restart, and have had their alerts.
        """
        if not (state := self._state(memory, question, stream)):
            return False
        if isinstance(state.recogniser, FrameRecogniser):
            first = since - 1 if state.last_keyframe is None else state.last_keyframe
            table = memory.store.keyframes.added_after(stream, first)
            if not len(table.id):
                return True
            state.last_keyframe = int(table.id.max())
            scores = scores_of(state.recogniser, table, np.arange(len(table.id)))
            if state.rest:
                scores = np.where(state.rest.significance(table) >= PLAUSIBLE, scores, 0)
            view = View.of(memory.store, Query(sources=(stream.name,)), table)
            for row in _arrivals(state.occurrences, table.start.tolist(), scores.tolist()):
                if table.id[row] > old:
                    self._fire(question, view.moment(row, scores[row]), None)
        return True

    def hear(
        self, memory: Memory, question: StandingQuestion, stream: Stream, sounds: Sequence[Sound]
    ) -> None:
        state = self._state(memory, question, stream)
        if not (state and isinstance(state.recogniser, SoundRecogniser)):
            return
        scores = state.recogniser.scores(np.array([each.embedding for each in sounds]))
        for sound, score in zip(sounds, scores.tolist(), strict=True):
            for _ in _arrivals(state.occurrences, [sound.start, sound.end], [score, -1]):
                with memory.store.snapshot():
                    nothing = memory.store.keyframes.with_id(0)
                    view = View.of(memory.store, Query(sources=(stream.name,)), nothing)
                    name = state.taught.stored.name
                    moment = sound_moment(view, stream, [sound], sound, score, name)
                self._fire(question, moment, None)

    def keep_to(self, standing: Sequence[StandingQuestion]) -> None:
        self._states = {key: each for key, each in self._states.items() if key[0] in standing}
        self._last_matches = {k: each for k, each in self._last_matches.items() if k[0] in standing}

    def _state(
        self, memory: Memory, question: StandingQuestion, stream: Stream
    ) -> _Listening | None:
        if self._version != (version := memory.store.names.version()):
            self._version, self._states = version, {}
        if (key := (question, stream.name)) not in self._states:
            self._states[key] = None
            if taught := taught_for(memory.store, question.question):
                is_a_sound, rest = taught.is_a_sound, taught.rest
                fresh = (
                    Occurrences(*[_SAME_SOUND_SECONDS] * 2) if is_a_sound else taught.occurrences()
                )
                self._states[key] = _Listening(
                    taught,
                    taught.sound_recogniser() if is_a_sound else FrameRecogniser(taught.shown),
                    self._last_matches.setdefault(key, fresh),  # a new example is no new arrival
                    Sought(rest, None, memory.models, memory.settings) if rest else None,
                )
        return self._states[key]


def _arrivals(occurrences: Occurrences, times: list[float], scores: list[float]) -> Iterator[int]:
    for number, (time, score) in enumerate(zip(times, scores, strict=True)):
        count = occurrences.count
        if occurrences.sees(time, score) and occurrences.count > count:
            yield number
