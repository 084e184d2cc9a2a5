"""Fires the standing questions that are about speech."""

from mmmem.api import Memory
from mmmem.live.alerts import Fire, StandingQuestions
from mmmem.live.plan import StandingQuestion
from mmmem.qa.wording import listened_for
from mmmem.retrieval.view import View
from mmmem.store.tiers.texts import content_words
from mmmem.types import Passage, Query

_SAME_MEANING, _SAME_OCCURRENCE_SECONDS = 0.7, 10


class SpeechMonitor:
    def __init__(self, questions: StandingQuestions, fire: Fire) -> None:
        self._questions, self._fire = questions, fire
        self._last_heard: dict[tuple[StandingQuestion, str], float] = {}

    def listen(self, memory: Memory, passage: Passage) -> None:
        store = memory.store
        for question in self._questions.all():
            words, key = listened_for(question.question), (question, passage.source)
            if (
                question.source in (None, passage.source)
                and words
                and _says(memory, passage, words)
            ):
                last, self._last_heard[key] = self._last_heard.get(key), passage.end
                if last is None or passage.start - last > _SAME_OCCURRENCE_SECONDS:
                    with store.snapshot():
                        stream = store.streams.named(passage.source)
                        table = store.keyframes.shown_at(stream.id, passage.start)
                        view = View.of(store, Query(sources=(stream.name,)), table)
                        moment = view.passage_moment(passage, 1)
                    self._fire(question, moment, None)


def _says(memory: Memory, passage: Passage, words: str) -> bool:
    """Whether it has all the words in any form, or means the same."""
    wanted = content_words(words) or [words]
    if all(passage.id in memory.store.texts.with_words(each) for each in wanted):
        return True
    one, other = memory.models.sentence_encoder.encode_texts([passage.text, words])
    return bool(one @ other >= _SAME_MEANING)
