"""Has the video-LLM write a reply that ends at a sentence, never loops, and keeps to its quotes."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.qa.time_phrases import NUMBER, NUMBERS, number_in
from mmmem.store.tiers.texts import content_words

# The full stop of "1." in a list ends no sentence.
_SENTENCE = re.compile(
    r".*?(?:(?<!\b\d)(?<!\b\d\d)[.!?]+[\"')]*\s|[\u3002\uff01\uff1f\n])", re.DOTALL
)
_ENDS_A_SENTENCE = re.compile(r"[.!?\u3002\uff01\uff1f][\"')]*\s*$")
_LOOP = re.compile(r"((?=.{0,5}[^\W\d]).{6,80}?)\1{2}$", re.DOTALL)
_WORDS_NEVER_REPEATED, _STEM_LETTERS, _NEAR_THE_LIMIT = 6, 4, 0.9
_MIN_SHARE_QUOTED = 0.5
_UNITS = "teaspoon|tablespoon|ounce|pound|gram|kilogram|litre|liter|degree|tsp|tbsp|oz|lb|ml"
_MEASURE = re.compile(rf"(?:{NUMBER}) ?(?:\u00b0|(?:{_UNITS}|minute|hour)s?\b)|/\d cups?")


class _EnoughError(Exception):
    pass


class _Reply:
    """Passes on the first sentence as it is written, and each later one if it is whole and new."""

    def __init__(self, on_text: Callable[[str], None] | None, sentences: int | None) -> None:
        self._on_text, self._sentences = on_text, sentences
        self.written = self.kept = ""
        self._whole = 0
        """The length of the whole sentences that have been written."""
        self._said: list[list[str]] = []

    def take(self, piece: str) -> None:
        self.written += piece
        while sentence := _SENTENCE.match(self.written, self._whole):
            self._add(sentence.end())
        if _LOOP.search(self.written[-250:]):
            raise _EnoughError
        if not self._said:
            self._pass_on(self.written)

    def finish(self, is_cut_off: bool) -> None:
        if not is_cut_off:
            self._add(len(self.written))
        elif not self._said:
            self._pass_on(f"{self.kept.rstrip()}...")

    def _add(self, end: int) -> None:
        sentence = re.sub(r"^\s*\d+[.)]\s", "", self.written[self._whole : end])
        words = re.findall(r"\w+", sentence.lower())
        # A short line may rightly recur, as "Colour: red" does in a list.
        if words in (self._said if len(words) >= _WORDS_NEVER_REPEATED else self._said[-1:]):
            raise _EnoughError
        self._said += [words] * bool(words)
        self._whole = end
        self._pass_on(self.written[:end])
        # A line that ends in a colon only announces the answer.
        if self._sentences and len(self._said) >= self._sentences and ":" not in self.written:
            raise _EnoughError

    def _pass_on(self, text: str) -> None:
        new, self.kept = text[len(self.kept) :], text if len(text) > len(self.kept) else self.kept
        if new and self._on_text:
            self._on_text(new)


def reply_of(
    model: VideoLLM,
    prompt: Prompt,
    max_tokens: int,
    on_text: Callable[[str], None] | None = None,
    sentences: int | None = None,
) -> str:
    reply = _Reply(on_text, sentences)
    try:
        text = model.generate(prompt, max_tokens, reply.take)
        if not reply.written:  # a model of the user's own need not stream
            reply.take(text)
        is_cut_off = _is_cut_off(model, reply.written, max_tokens)
    except _EnoughError:
        is_cut_off = True
    with suppress(_EnoughError):
        reply.finish(is_cut_off)
    return reply.kept.strip()


def _is_cut_off(model: VideoLLM, text: str, max_tokens: int) -> bool:
    if _ENDS_A_SENTENCE.search(text) or len(text) < max_tokens:
        return False
    return model.count_tokens([text]) - model.count_tokens(["."]) >= _NEAR_THE_LIMIT * max_tokens


def is_grounded(reply: str, question: str, quotations: Sequence[str]) -> bool:
    """Whether the quotations have all of the reply's numbers, and most of its other new words."""
    known = " ".join([question, *quotations])
    if not _numbers(reply) <= _numbers(known):
        return False
    new = _stems(reply) - _stems(question)
    return len(new & _stems(known)) >= _MIN_SHARE_QUOTED * len(new) > 0


def has_a_measure(reply: str) -> bool:
    return bool(_MEASURE.search(reply.lower()))


def asks_for_an_amount(question: str) -> bool:
    return bool(re.search(r"\bhow (?:much|many|long|hard|hot|old)\b", question.lower()))


def has_an_amount(text: str) -> bool:
    return bool(
        re.search(rf"\d|\b(?:{'|'.join(NUMBERS)}|{_UNITS}|cup|pinch|half|few)s?\b", text.lower())
    )


def has_a_quantity(reply: str) -> bool:
    return bool(re.search(r"\d", reply))


def _numbers(text: str) -> set[float]:
    return set(map(number_in, re.findall(rf"(?<![a-z])(?:{NUMBER})(?![a-z]{{4}})", text.lower())))


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in content_words(text)}
