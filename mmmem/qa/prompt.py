"""What the video-LLM reads: timed frames in order, their captions, and then the question."""

from collections.abc import Sequence

from mmmem.backends.protocols import Prompt
from mmmem.clock import format_seconds
from mmmem.pictures import Picture, from_jpeg
from mmmem.qa.question import LETTERS
from mmmem.values import Moment


def build_prompt(
    question: str, options: Sequence[str], moments: Sequence[Moment], with_captions: bool
) -> Prompt:
    sources = list(dict.fromkeys(moment.source for moment in moments))
    parts: list[str | Picture] = []
    for moment in sorted(moments, key=lambda each: (sources.index(each.source), each.time)):
        of_source = f" of {moment.source}" if len(sources) > 1 else ""
        parts += [f"\nFrame from {format_seconds(moment.time)}{of_source}:", from_jpeg(moment.jpeg)]
        if with_captions and moment.text:
            parts.append(moment.text)
    return [*parts, f"\n\n{_asking(question, options)}"]


def _asking(question: str, options: Sequence[str]) -> str:
    if not options:
        return question
    lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]
    return "\n".join([f"Question: {question}", "Choices:", *lines, "Answer with the letter."])
