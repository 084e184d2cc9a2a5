"""What all local video-LLMs share: a prompt as a chat message, its limit, and label scores."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from mmmem.backends.protocols import Prompt
from mmmem.errors import InputError
from mmmem.types import Clip, Floats


def control_tokens(added: Iterable[str]) -> re.Pattern[str]:
    """Matches the first character of a token like `<image>`. A space after it makes it text."""
    names = {*added, "<image>", "<video>"}
    escaped = [re.escape(name) for name in names if name[0] in "<[" and len(name) > 2]
    return re.compile(f"(?=(?:{'|'.join(escaped)}))(?P<first>.)")


def as_chat(prompt: Prompt, controls: re.Pattern[str]) -> list[dict[str, Any]]:
    content: list[dict[str, Any]] = []
    for is_text, parts in groupby(prompt, lambda part: isinstance(part, str)):
        if is_text:
            text = controls.sub(r"\g<first> ", "".join(map(str, parts)))
            content.append({"type": "text", "text": text})
        else:
            content += map(_visual_content, parts)
    return [{"role": "user", "content": content}]


def _visual_content(part: Any) -> dict[str, Any]:
    if isinstance(part, Clip):
        return {"type": "video"}
    return {"type": "image", "image": Image.fromarray(np.asarray(part))}


def check_fits(tokens: int, context: int, name: str) -> None:
    if tokens > context:
        raise InputError(
            f"the prompt needs {tokens} tokens and {name} reads {context}; "
            "shorten the question or show fewer frames"
        )


def scores_of(labels: Sequence[str], logits: Floats, encode: Callable[[str], list[int]]) -> Floats:
    """Log-probabilities [endings, labels] from the next token's logits [endings, vocabulary]."""
    # Whether a reply starts with a space depends on the model's template.
    spellings = [[encode(label)[0], encode(f" {label}")[0]] for label in labels]
    scores = np.logaddexp.reduce(logits[:, spellings], axis=2)
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
