"""A model on an OpenAI-compatible server as the video-LLM, named as `NAME@URL`."""

import math
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from mmmem.backends.chat_server import ChatServer
from mmmem.backends.protocols import Floats, Prompt
from mmmem.errors import ModelError
from mmmem.pictures import Picture, to_jpeg
from mmmem.settings import VideoLLMSettings

_UNLIKELY = math.log(1e-4)
_TILE = 512, 384
# The server's tokenizer would obey `<|im_end|>` or `[INST]` in a subtitle.
_CONTROL_TOKEN = re.compile(r"<(?=[|/\uff5c]|[\w-]+>)|\[(?=/?[A-Z_]{3,}\])")


class ServedVideoLLM:
    def __init__(self, settings: VideoLLMSettings) -> None:
        named = re.fullmatch(r"(.+?)@(https?://.+)", settings.model)
        if not named or "://" in named[1]:
            raise ModelError("name a server's model as NAME@URL: gemma3@http://localhost:11434/v1")
        self.name: str = named[1]
        self._server = ChatServer(named[2], settings.timeout_seconds, settings.retries)
        self._max_images = settings.max_images
        self._gives_chances = True
        self._limit_name = "max_tokens"
        self._without_thought: dict[str, str] = {}

    def check(self) -> None:
        self.count_tokens(["Hello"])

    def _adapted(self, error: ModelError) -> bool:
        """Whether the next request will differ in what the server has refused."""
        if self._limit_name == "max_tokens" and "max_completion_tokens" in str(error):
            self._limit_name = "max_completion_tokens"
        elif self._gives_chances and "logprobs" in str(error):
            self._gives_chances = False
        else:
            return False
        return True

    def _stop_thinking(self) -> None:
        """A model that reasons spends all the tokens of a short reply on that."""
        if self._without_thought:
            raise ModelError(
                f"{self.name} only thinks and gives no reply; turn that off, or choose another"
            )
        self._without_thought = {"reasoning_effort": "none"}

    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        pieces, was_cut = [], False
        try:
            for event in self._server.stream(self._request(prompt, max_tokens)):
                for choice in event.get("choices") or ():
                    was_cut |= choice.get("finish_reason") == "length"
                    if piece := (choice.get("delta") or {}).get("content"):
                        pieces.append(piece)
                        if on_text:
                            on_text(piece)
        except ModelError as error:
            if pieces or not self._adapted(error):
                raise
        else:
            if pieces or not was_cut:
                return "".join(pieces).strip()
            self._stop_thinking()
        return self.generate(prompt, max_tokens, on_text)

    def describe(self, pictures: Sequence[Picture], instruction: str, max_tokens: int) -> list[str]:
        return [self.generate([picture, instruction], max_tokens) for picture in pictures]

    def count_tokens(self, prompt: Prompt) -> int:
        usage = self._complete(prompt, 1).get("usage") or {}
        return int(usage.get("prompt_tokens", 0))

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        scores = np.array([self._label_scores([*prompt, each], labels) for each in endings])
        return np.asarray(scores - np.logaddexp.reduce(scores, 1, keepdims=True), np.float32)

    def _label_scores(self, prompt: Prompt, labels: Sequence[str]) -> list[float]:
        """From the first token's probabilities, or from the reply where a server gives none."""
        choice = self._complete(prompt, 8, with_chances=True)["choices"][0]
        reply = (choice.get("message") or {}).get("content") or ""
        if not reply and choice.get("finish_reason") == "length":
            self._stop_thinking()
            return self._label_scores(prompt, labels)
        first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
        scores = dict.fromkeys(labels, _UNLIKELY)
        words = re.findall(r"\w+", reply)
        said = [label for word in words for label in labels if _is(word, label)]
        if said and not _is(first.get("token", "").strip(), said[0]):
            return list((scores | {said[0]: 0.0}).values())
        for each in first.get("top_logprobs") or ():
            for label in (label for label in labels if _is(each["token"].strip(), label)):
                scores[label] = float(np.logaddexp(scores[label], each["logprob"]))
        return list(scores.values())

    def _complete(
        self, prompt: Prompt, max_tokens: int, with_chances: bool = False
    ) -> dict[str, Any]:
        request = self._request(prompt, max_tokens)
        if with_chances and self._gives_chances:
            request |= {"logprobs": True, "top_logprobs": 20}
        try:
            return self._server.complete(request)
        except ModelError as error:
            if not self._adapted(error):
                raise
        return self._complete(prompt, max_tokens, with_chances)

    def _request(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        content: list[dict[str, Any]] = []
        for is_text, parts in groupby(
            _fitted(prompt, self._max_images), lambda p: isinstance(p, str)
        ):
            if is_text:
                text = _CONTROL_TOKEN.sub(r"\g<0> ", "".join(parts))
                content.append({"type": "text", "text": text})
            else:
                content += ({"type": "image_url", "image_url": {"url": _url(p)}} for p in parts)
        messages = [{"role": "user", "content": content}]
        return {
            "model": self.name,
            "messages": messages,
            self._limit_name: max_tokens,
            "temperature": 0,
        } | self._without_thought


def _is(word: str, label: str) -> bool:
    """The article "a" is not the option A."""
    return word == label or (len(label) > 1 and word.lower() == label.lower())


def _fitted(prompt: Prompt, most: int) -> list[Any]:
    """Ollama drops the pictures that do not fit without a word, so too many become grids."""
    count = sum(not isinstance(part, str) for part in prompt)
    if count <= most:
        return list(prompt)
    size, parts, waiting = math.ceil(count / most), [], []
    for part in prompt:
        if isinstance(part, str):
            parts.append(part)
            continue
        waiting.append(part)
        parts.append(f" tile {len(waiting)} of the next picture, row by row.")
        if len(waiting) == size or not (count - 1):
            parts.append(_grid(waiting))
            waiting = []
        count -= 1
    return parts


def _grid(pictures: Sequence[Any]) -> Any:
    columns = math.ceil(math.sqrt(len(pictures)))
    grid = Image.new("RGB", (columns * _TILE[0], math.ceil(len(pictures) / columns) * _TILE[1]))
    for number, picture in enumerate(pictures):
        corner = number % columns * _TILE[0], number // columns * _TILE[1]
        grid.paste(ImageOps.pad(Image.fromarray(picture), _TILE), corner)
    return np.asarray(grid)


def _url(picture: Picture) -> str:
    return "data:image/jpeg;base64," + b64encode(to_jpeg(picture, 90)).decode()
