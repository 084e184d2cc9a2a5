"""A model on an OpenAI-compatible server as the video-LLM, named as `NAME@URL`."""

import json
import math
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np
import urllib3
from PIL import Image, ImageOps

from mmmem.backends.protocols import Prompt
from mmmem.config.settings import VideoLLMSettings
from mmmem.errors import ModelError, first_line
from mmmem.io.images import to_jpeg
from mmmem.types import Floats, RGBImage

KEY_VARIABLE = "MMMEM_API_KEY"
_RETRY_STATUSES = 408, 429, 500, 502, 503, 504
_MAX_REPLY_BYTES, _MAX_WAIT_SECONDS = 4_000_000, 60
_FLOOR_LOG_PROBABILITY = math.log(1e-4)
_TILE = 512, 384
# The server's tokenizer would obey `<|im_end|>` or `[INST]` in a subtitle.
_CONTROL_TOKEN = re.compile(r"<(?=[|/\uff5c]|[\w-]+>)|\[(?=/?[A-Z_]{3,}\])")


class ChatServer:
    def __init__(self, url: str, timeout_seconds: float, retries: int) -> None:
        self._base = url.rstrip("/").removesuffix("/chat/completions")
        self._base += "/v1" * (self._base.count("/") == 2)
        self._timeout_seconds = timeout_seconds
        # A redirect would send the frames and the API key to a host that the user did not name.
        retry = urllib3.Retry(
            retries,
            redirect=False,
            allowed_methods=None,
            status_forcelist=_RETRY_STATUSES,
            backoff_factor=0.5,
            raise_on_status=False,
            retry_after_max=_MAX_WAIT_SECONDS,
        )
        self._pool = urllib3.PoolManager(retries=retry, timeout=timeout_seconds)

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._reply(request) as reply:
            result = dict(json.loads(reply.read(_MAX_REPLY_BYTES)))
            if not result.get("choices"):
                raise ValueError("no choices")
            return result

    def stream(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with self._reply(request | {"stream": True}) as reply:
            is_complete = False
            for line in _lines(reply):
                if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                    event = dict(json.loads(data))
                    if event.get("error"):
                        raise self._failure(f"failed ({_without_key(str(event['error']))})")
                    choices = event.get("choices") or ()
                    is_complete |= any(choice.get("finish_reason") for choice in choices)
                    yield event
                is_complete |= line.strip().endswith(b"[DONE]")
            if not is_complete:
                raise self._failure("broke off its reply; try again")

    @contextmanager
    def _reply(self, request: dict[str, Any]) -> Iterator[Any]:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{KEY_VARIABLE} holds characters that no key has; set it again")
        try:
            reply = self._pool.request(
                "POST",
                f"{self._base}/chat/completions",
                json=request,
                headers={"Authorization": f"Bearer {key}"} if key else None,
                preload_content=False,
                redirect=False,
            )
            with reply:
                if reply.status != 200:
                    said = _without_key(reply.read(4096).decode(errors="replace"))
                    is_refused = reply.status in (401, 403)
                    advice = f"set {KEY_VARIABLE}" if is_refused else "check --model"
                    raise self._failure(f"answered {reply.status} ({said}); {advice}")
                yield reply
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
                advice = "raise video_llm.timeout_seconds"
                problem = f"was silent for {self._timeout_seconds:g} s; {advice}"
            else:
                reason = first_line(cause).rpartition(": ")[2]
                problem = f"cannot be reached ({reason}); check that it runs"
            raise self._failure(problem) from None
        except (ValueError, TypeError, AttributeError):
            raise self._failure("does not speak the OpenAI protocol; check the URL") from None

    def _failure(self, what: str) -> ModelError:
        return ModelError(f"the server at {self._base} {what}")


def _lines(reply: Any) -> Iterator[bytes]:
    """Yields each line of a streamed reply as soon as it has arrived."""
    rest = b""
    while len(rest) < _MAX_REPLY_BYTES and (chunk := reply.read1(65_536)):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    yield rest


def _without_key(text: str) -> str:
    """Masks the API key, which some servers quote when they refuse it."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return " ".join((text.replace(key, "***") if key else text).split())[:300]


class ServedVideoLLM:
    def __init__(self, settings: VideoLLMSettings) -> None:
        named = re.fullmatch(r"(.+?)@(https?://.+)", settings.model)
        if not named or "://" in named[1]:
            raise ModelError("name a server's model as NAME@URL: gemma3@http://localhost:11434/v1")
        self.name: str = named[1]
        self._server = ChatServer(named[2], settings.timeout_seconds, settings.retries)
        self._max_images = settings.max_images
        self._gives_probabilities = True
        self._limit_name = "max_tokens"
        self._reasoning_options: dict[str, str] = {}

    def check(self) -> None:
        self.count_tokens(["Hello"])

    def _adapt_to(self, error: ModelError) -> bool:
        """Stops using a request option that the server refused. Returns whether to retry."""
        if self._limit_name == "max_tokens" and "max_completion_tokens" in str(error):
            self._limit_name = "max_completion_tokens"
        elif self._gives_probabilities and "logprobs" in str(error):
            self._gives_probabilities = False
        else:
            return False
        return True

    def _disable_reasoning(self) -> None:
        """A reasoning model would spend all the tokens of a short reply on its reasoning."""
        if self._reasoning_options:
            raise ModelError(
                f"{self.name} only thinks and gives no reply; turn that off, or choose another"
            )
        self._reasoning_options = {"reasoning_effort": "none"}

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
            if pieces or not self._adapt_to(error):
                raise
        else:
            if pieces or not was_cut:
                return "".join(pieces).strip()
            self._disable_reasoning()
        return self.generate(prompt, max_tokens, on_text)

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        return [self.generate([image, instruction], max_tokens) for image in images]

    def count_tokens(self, prompt: Prompt) -> int:
        usage = self._complete(prompt, 1).get("usage") or {}
        return int(usage.get("prompt_tokens", 0))

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        scores = np.array([self._label_scores([*prompt, each], labels) for each in endings])
        return np.asarray(scores - np.logaddexp.reduce(scores, 1, keepdims=True), np.float32)

    def _label_scores(self, prompt: Prompt, labels: Sequence[str]) -> list[float]:
        """Scores by the first token's log-probabilities, or by the reply if there are none."""
        choice = self._complete(prompt, 8, with_probabilities=True)["choices"][0]
        reply = (choice.get("message") or {}).get("content") or ""
        if not reply and choice.get("finish_reason") == "length":
            self._disable_reasoning()
            return self._label_scores(prompt, labels)
        first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
        scores = dict.fromkeys(labels, _FLOOR_LOG_PROBABILITY)
        words = re.findall(r"\w+", reply)
        said = [label for word in words for label in labels if _matches(word, label)]
        if said and not _matches(first.get("token", "").strip(), said[0]):
            return list((scores | {said[0]: 0.0}).values())
        for each in first.get("top_logprobs") or ():
            for label in (label for label in labels if _matches(each["token"].strip(), label)):
                scores[label] = float(np.logaddexp(scores[label], each["logprob"]))
        return list(scores.values())

    def _complete(
        self, prompt: Prompt, max_tokens: int, with_probabilities: bool = False
    ) -> dict[str, Any]:
        request = self._request(prompt, max_tokens)
        if with_probabilities and self._gives_probabilities:
            request |= {"logprobs": True, "top_logprobs": 20}
        try:
            return self._server.complete(request)
        except ModelError as error:
            if not self._adapt_to(error):
                raise
        return self._complete(prompt, max_tokens, with_probabilities)

    def _request(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        content: list[dict[str, Any]] = []
        fitted = _fit_images(prompt, self._max_images)
        for is_text, parts in groupby(fitted, lambda part: isinstance(part, str)):
            if is_text:
                text = _CONTROL_TOKEN.sub(r"\g<0> ", "".join(parts))
                content.append({"type": "text", "text": text})
            else:
                content += (
                    {"type": "image_url", "image_url": {"url": _data_url(p)}} for p in parts
                )
        request = {"model": self.name, "messages": [{"role": "user", "content": content}]}
        return request | {self._limit_name: max_tokens, "temperature": 0} | self._reasoning_options


def _matches(word: str, label: str) -> bool:
    """Ignores case except in single letters, since the article "a" is not the option A."""
    return word == label or (len(label) > 1 and word.lower() == label.lower())


def _fit_images(prompt: Prompt, max_images: int) -> list[Any]:
    """Tiles the images into grids if there are too many, since Ollama drops the excess silently."""
    count = sum(not isinstance(part, str) for part in prompt)
    if count <= max_images:
        return list(prompt)
    size, parts, waiting = math.ceil(count / max_images), [], []
    for part in prompt:
        if isinstance(part, str):
            parts.append(part)
            continue
        waiting.append(part)
        parts.append(f" tile {len(waiting)} of the next picture, row by row.")
        if len(waiting) == size or count == 1:
            parts.append(_grid(waiting))
            waiting = []
        count -= 1
    return parts


def _grid(images: Sequence[Any]) -> Any:
    columns = math.ceil(math.sqrt(len(images)))
    grid = Image.new("RGB", (columns * _TILE[0], math.ceil(len(images) / columns) * _TILE[1]))
    for number, image in enumerate(images):
        corner = number % columns * _TILE[0], number // columns * _TILE[1]
        grid.paste(ImageOps.pad(Image.fromarray(image), _TILE), corner)
    return np.asarray(grid)


def _data_url(image: RGBImage) -> str:
    return "data:image/jpeg;base64," + b64encode(to_jpeg(image, 90)).decode()
