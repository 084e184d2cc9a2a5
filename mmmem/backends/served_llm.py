"""A model on an OpenAI-compatible server as the video-LLM, named as `NAME@URL`."""

import logging
import math
import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps

from mmmem.backends.chat_server import ChatServer, Json
from mmmem.backends.dialect import THINKING_TOKENS, Dialect, content_of
from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.config.settings import VideoLLMSettings
from mmmem.errors import ModelError, NoChoiceError, RefusedError
from mmmem.io.images import image_digest, shrink, to_jpeg
from mmmem.types import Floats, RGBImage

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_FLOOR_LOG_PROBABILITY = math.log(1e-4)
_TILE = 512, 384
_GREETING = "Reply with only the word OK."
_FEW_TOKENS, _GREETING_TOKENS, _DESCRIPTION_TOKENS = 16, 512, 80
# Ollama's default, what it spends on an image of that side for Qwen-VL, and a cautious rate.
_OLLAMA_CONTEXT, _TOKENS_OF_AN_IMAGE, _SIDE_IN_A_SMALL_CONTEXT, _BYTES_A_TOKEN = 4096, 1100, 1024, 3
# The server's tokenizer would obey `<|im_end|>` or `[INST]` in a subtitle.
_CONTROL_TOKEN = re.compile(r"<(?=[|/\uff5c]|[\w-]+>)|\[(?=/?[A-Z_]{3,}\])")


@lru_cache(maxsize=8)
def _connected(name: str, url: str, settings: VideoLLMSettings) -> tuple[ChatServer, Dialect]:
    """One short request shows whether the model thinks, which a cut-off caption would hide."""
    server = ChatServer(url, settings.timeout_seconds, settings.retries)
    dialect = Dialect(settings.max_images)

    def greet(max_tokens: int) -> Json:
        while True:
            request = dialect.request(name, max_tokens) | {"messages": [_user(_GREETING)]}
            try:
                return server.complete(request)
            except RefusedError as error:
                if not dialect.adapt(error.said, request, 0):
                    raise

    result = greet(_FEW_TOKENS)
    if dialect.note_thinking(result) or _is_cut(result):
        dialect.make_room_for_a_reply()
        if _is_cut(again := greet(_GREETING_TOKENS)):
            again = greet(THINKING_TOKENS)
        if dialect.note_thinking(again):
            dialect.make_room_for_a_reply()
    if result.get("system_fingerprint") == "fp_ollama":
        dialect.context_tokens = server.ollama_context(name) or _OLLAMA_CONTEXT
        dialect.takes_images = not server.ollama_drops_images(name)
    return server, dialect


def _is_cut(result: Json) -> bool:
    return bool(result["choices"][0].get("finish_reason") == "length")


class ServedVideoLLM:
    def __init__(self, settings: VideoLLMSettings, local: Callable[[], VideoLLM]) -> None:
        """`local` loads the model that looks, if the served one reads only text."""
        named = re.fullmatch(r"(.+?)@(https?://.+)", settings.model)
        if not named or "://" in named[1]:
            raise ModelError("name a server's model as NAME@URL: gemma3@http://localhost:11434/v1")
        self.name: str = named[1]
        self._server, self._dialect = _connected(self.name, named[2], settings)
        self._load_local = local
        self._descriptions: dict[str, str] = {}

    @property
    def takes_tools(self) -> bool:
        return self._dialect.takes_tools

    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        def send(request: Json) -> str | None:
            content, sent, is_cut = "", "", False
            for event in self._server.stream(request):
                for choice in event.get("choices") or ():
                    is_cut |= choice.get("finish_reason") == "length"
                    content += content_of(choice.get("delta") or {})
                    sent = pass_on(self._dialect.without_thinking(content, False), sent)
            sent = pass_on(self._dialect.without_thinking(content, not is_cut), sent)
            return None if is_cut and not sent else sent.strip()

        def pass_on(text: str, sent: str) -> str:
            if on_text and text.startswith(sent) and text != sent:
                on_text(text[len(sent) :])
            return text

        return self._asked([_user(prompt)], max_tokens, send)

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        texts = []
        for number, image in enumerate(images):
            if self._dialect.takes_images:
                texts.append(self.generate([image, instruction], max_tokens))
            if not self._dialect.takes_images:
                rest = self._local.describe(images[number:], instruction, max_tokens)
                return texts[:number] + rest
        return texts

    def count_tokens(self, prompt: Prompt) -> int:
        result = self._asked([_user(prompt)], _FEW_TOKENS, self._server.complete)
        return int((result.get("usage") or {}).get("prompt_tokens", 0))

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        scores = np.array([self._label_scores([*prompt, each], labels) for each in endings])
        return np.asarray(scores - np.logaddexp.reduce(scores, 1, keepdims=True), np.float32)

    def converse(self, messages: Sequence[Json], tools: Sequence[Json], max_tokens: int) -> Json:
        """Returns the model's next message. The content of a user's message may be a `Prompt`."""
        choice = self._asked(messages, max_tokens, self._choice, lambda: {"tools": list(tools)})
        self._dialect.has_taken_tools = True
        return dict(choice["message"])

    def _label_scores(self, prompt: Prompt, labels: Sequence[str]) -> list[float]:
        def probabilities() -> Json:
            dialect = self._dialect
            is_wanted = dialect.top_logprobs and not dialect.thinking_tokens
            return {"logprobs": True, "top_logprobs": dialect.top_logprobs} if is_wanted else {}

        reminder = f"\nReply with one of {', '.join(labels)}, and with nothing else."
        for ending, max_tokens in ("", _FEW_TOKENS), (reminder, 8 * _FEW_TOKENS):
            choice = self._asked(
                [_user([*prompt, ending])], max_tokens, self._choice, probabilities
            )
            if scores := _scores_in(choice, labels):
                return scores
        reply = " ".join(choice["message"]["content"].split())[:80]
        raise NoChoiceError(
            f"{self.name} replied {reply!r} and chose none of {', '.join(labels)}; "
            "choose another model"
        )

    def _choice(self, request: Json) -> Json | None:
        choice = self._server.complete(request)["choices"][0]
        message, is_cut = dict(choice.get("message") or {}), choice.get("finish_reason") == "length"
        message["content"] = self._dialect.without_thinking(content_of(message), not is_cut)
        is_empty = not (message["content"] or message.get("tool_calls"))
        return None if is_cut and is_empty else {**choice, "message": message}

    def _asked(
        self,
        messages: Sequence[Json],
        max_tokens: int,
        send: Callable[[Json], Result | None],
        more: Callable[[], Json] = dict,
    ) -> Result:
        """Repeats a request in a form that the server takes. `send` gives None for mere thought."""
        dialect, max_images = self._dialect, self._dialect.max_images
        while True:
            request = dialect.request(self.name, max_tokens) | more()
            fitted = self._fitted(messages, max_tokens + len(str(request)) // _BYTES_A_TOKEN)
            request["messages"] = list(map(self._encoded, fitted))
            try:
                if (result := send(request)) is not None:
                    return result
            except RefusedError as error:
                if not dialect.adapt(error.said, request, sum(map(len, map(_images, fitted)))):
                    dialect.max_images = max_images  # fewer did not help
                    raise
            else:
                if not dialect.make_room_for_a_reply():
                    raise ModelError(f"{self.name} only thinks and gives no reply; choose another")

    def _fitted(self, messages: Sequence[Json], other_tokens: int) -> list[Json]:
        """Joins images into grids, newest first, and leaves out those that still find no room."""
        if not self._dialect.takes_images:
            messages = [self._in_words(each) if _images(each) else each for each in messages]
        room, fitted = self._room_for_images(messages, other_tokens), []
        waiting = sum(bool(_images(each)) for each in messages)
        for message in reversed(messages):
            if _images(message):
                waiting -= 1
                parts = _in_grids(message["content"], max(min(room, 1), room - waiting))
                room -= len(_images(message := message | {"content": parts}))
            fitted.append(message)
        return fitted[::-1]

    def _room_for_images(self, messages: Sequence[Json], other_tokens: int) -> int:
        if (context := self._dialect.context_tokens) is None:
            return self._dialect.max_images
        texts = [part for each in messages for part in _parts(each) if isinstance(part, str)]
        tokens = other_tokens + len("".join(texts).encode()) // _BYTES_A_TOKEN
        if (needed := tokens + _TOKENS_OF_AN_IMAGE * any(map(_images, messages))) > context:
            raise self._server.refusal(
                f"reads {context} tokens and would cut this prompt of about {needed}; "
                "start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            )
        return min(self._dialect.max_images, (context - tokens) // _TOKENS_OF_AN_IMAGE)

    def _encoded(self, message: Json) -> Json:
        if message["role"] == "assistant":
            return message
        content: list[Json] = []
        for is_text, parts in groupby(_parts(message), lambda part: isinstance(part, str)):
            if not is_text:
                content += ({"type": "image_url", "image_url": self._url(p)} for p in parts)
            elif text := _CONTROL_TOKEN.sub(r"\g<0> ", "".join(parts)):
                content.append({"type": "text", "text": text})
        is_plain = message["role"] != "user"
        return message | {"content": "".join(e["text"] for e in content) if is_plain else content}

    def _url(self, image: RGBImage) -> Json:
        image = shrink(image, _SIDE_IN_A_SMALL_CONTEXT) if self._dialect.context_tokens else image
        return {"url": "data:image/jpeg;base64," + b64encode(to_jpeg(image, 90)).decode()}

    def _in_words(self, message: Json) -> Json:
        """A conversation repeats its images in each request, so the last descriptions are kept."""
        known = self._descriptions = dict(list(self._descriptions.items())[-256:])
        if new := {n: each for each in _images(message) if (n := image_digest(each)) not in known}:
            texts = self._local.describe(
                [*new.values()], "Describe this image.", _DESCRIPTION_TOKENS
            )
            known |= zip(new, texts, strict=True)
        parts = [
            part
            if isinstance(part, str)
            else f" (The picture shows: {known[image_digest(part)]!r})\n"
            for part in _parts(message)
        ]
        return message | {"content": parts}

    @cached_property
    def _local(self) -> VideoLLM:
        log.info("%s reads only text, so the local model looks at the frames for it", self.name)
        return self._load_local()


def _user(prompt: Prompt) -> Json:
    return {"role": "user", "content": prompt}


def _parts(message: Json) -> list[Any]:
    content = message.get("content") or ""
    return [content] if isinstance(content, str) else list(content)


def _images(message: Json) -> list[RGBImage]:
    return [part for part in _parts(message) if not isinstance(part, str)]


def _scores_in(choice: Json, labels: Sequence[str]) -> list[float] | None:
    """Scores by the first token's log-probabilities, or else by the label that the reply names."""
    first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
    floor = dict.fromkeys(labels, _FLOOR_LOG_PROBABILITY)
    # "A" and "I" also begin sentences, where a word in lower case follows them.
    words = re.findall(r"\b(?![AI] (?!is\b)[a-z])\w+", choice["message"]["content"])
    said = next((label for word in words for label in labels if _matches(word, label)), None)
    if said and not _matches((first.get("token") or "").strip(), said):
        return list((floor | {said: 0.0}).values())
    scores = dict(floor)
    usable = [e for e in first.get("top_logprobs") or () if e.get("logprob") is not None]
    for each in usable or [{"token": said or "", "logprob": 0}]:
        for label in (label for label in labels if _matches(str(each["token"]).strip(), label)):
            scores[label] = float(np.logaddexp(scores[label], each["logprob"]))
    return None if scores == floor else list(scores.values())


def _matches(word: str, label: str) -> bool:
    """Ignores case except in single letters, since the article "a" is not the option A."""
    return word == label or (len(label) > 1 and word.lower() == label.lower())


def _in_grids(prompt: Prompt, max_images: int) -> list[Any]:
    count = sum(not isinstance(part, str) for part in prompt)
    if count <= max_images:
        return list(prompt)
    if not max_images:
        return [part if isinstance(part, str) else " (no longer shown)" for part in prompt]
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
