"""SmolVLM2 in int8, for prompts of texts and images. Clips go to the model in floating point."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from threading import Lock
from typing import Any

import numpy as np
import safetensors.numpy
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from mmmem.backends.chat_prompt import as_chat, check_fits, control_tokens, scores_of
from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.int8.conversion import RECIPE, path_of
from mmmem.backends.int8.llama import BLOCK, Int8Llama, KVCache
from mmmem.backends.int8.smolvlm_tower import (
    FULL_SIDE,
    PATCH_SIDE,
    PATCHES_IN_A_TOKEN,
    TOKENS,
    Detail,
    Int8SmolTower,
)
from mmmem.backends.protocols import LatentLLM, Prompt, VisualTokenCache
from mmmem.errors import ModelError
from mmmem.io.images import image_digest
from mmmem.types import Block, Clip, Floats, Piece, RGBImage

# Merged patches cost right answers, so only captions, which are many, take them.
LOOK, CAPTION = Detail(FULL_SIDE), Detail(FULL_SIDE, (256, 160, 96))
GLANCE = Detail(FULL_SIDE // 2)
_IMAGE, _BEFORE_IMAGE = "<image>", "<fake_token_around_image><global-img>"
_AFTER_IMAGE = "<fake_token_around_image>"
_BATCH = 8


def _is_convertible(config: dict[str, Any]) -> bool:
    """Whether it is built like SmolVLM2's 256M and 500M models, as their fine-tunes are."""
    if config.get("model_type") != "smolvlm":
        return False
    vision, text = config["vision_config"], config["text_config"]
    shape = vision.get("image_size"), vision.get("patch_size"), config.get("scale_factor")
    return (
        shape == (FULL_SIDE * PATCH_SIDE, PATCH_SIDE, PATCHES_IN_A_TOKEN)
        and (text.get("model_type"), text.get("head_dim")) == ("llama", BLOCK)
        and not text.get("rope_scaling")
        and text.get("rope_parameters", {}).get("rope_type", "default") == "default"
    )


class _Parts:
    """What all users of one checkpoint share. Each network is loaded when it is first needed."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, folder = checkpoint, checkpoint.folder
        if not _is_convertible(config := checkpoint.config("config.json")):
            raise ModelError(f"{checkpoint.name} has no int8 path; set video_llm.precision=auto")
        self.config = config["text_config"]
        self.stops = set(np.ravel(checkpoint.config("generation_config.json")["eos_token_id"]))
        with loading(checkpoint.name):
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self.tokenizer.no_truncation()
            self.tokenizer.no_padding()
            self.template = ImmutableSandboxedEnvironment(
                trim_blocks=True, lstrip_blocks=True
            ).from_string(checkpoint.chat_template())
        added = self.tokenizer.get_added_tokens_decoder().values()
        self.controls = control_tokens(each.content for each in added)

    @cached_property
    def tower(self) -> Int8SmolTower:
        return Int8SmolTower(self._checkpoint)

    @property
    def decoder(self) -> Int8Llama:
        with _LOADING_DECODER:
            return _shared_decoder(self._checkpoint)


_shared_parts = lru_cache(maxsize=1)(_Parts)
_LOADING_DECODER = Lock()


@lru_cache(maxsize=1)
def _shared_decoder(checkpoint: Checkpoint) -> Int8Llama:
    config = checkpoint.config("config.json")["text_config"]
    return Int8Llama(checkpoint, "model.text_model.", config)


def preload_decoder(checkpoint: Checkpoint) -> None:
    """Loads it if it has been converted, which takes one core for about a second."""
    if path_of(checkpoint, "decoder").exists():
        with _LOADING_DECODER:
            _shared_decoder(checkpoint)


class Int8SmolVLM:
    """Keeps the last prompt's KV cache, and reads only what a new prompt does not share with it."""

    frames_per_grid = 1

    def __init__(
        self, checkpoint: Checkpoint, token_cache: VisualTokenCache, exact: Callable[[], LatentLLM]
    ) -> None:
        self.name, self.revision = checkpoint.name, checkpoint.revision
        self._parts, self._token_cache = _shared_parts(checkpoint), token_cache
        self._exact = lru_cache(maxsize=1)(exact)
        self._last_read: list[tuple[Floats, KVCache]] = []

    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        if _has_clip(prompt):
            return self._exact().generate(prompt, max_tokens, on_text)
        embeddings = self._embedded(prompt, LOOK, max_tokens)
        logits, cache = self._read(embeddings)
        reply, stream = [], DecodeStream(skip_special_tokens=True)
        for _, token in self._written(logits, cache, max_tokens):
            reply.append(token)
            if on_text and (text := stream.step(self._parts.tokenizer, token)):
                on_text(text)
        self._last_read[:] = [(embeddings, cache)]
        return self._decoded(reply)

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        """Decodes in batches, since a step for one image mostly waits for the weights to arrive."""
        captions: list[str] = []
        for logits, cache in self._read_each(images, instruction, CAPTION, max_tokens):
            replies: list[list[int]] = [[] for _ in logits]
            for number, token in self._written(logits, cache, max_tokens):
                replies[number].append(token)
            captions += map(self._decoded, replies)
        return captions

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        if _has_clip(prompt):
            return self._exact().label_scores(prompt, endings, labels)
        rows = []
        for ending in endings:
            logits, cache = self._read(embeddings := self._embedded([*prompt, ending], LOOK, 1))
            self._last_read[:] = [(embeddings, cache)]
            rows.append(logits[0])
        return scores_of(labels, np.stack(rows), self._tokens)

    def glance(self, images: Sequence[RGBImage], question: str, labels: Sequence[str]) -> Floats:
        """Log-probabilities [images, labels], from a quarter of each image's pixels."""
        logits = [logits for logits, _ in self._read_each(images, question, GLANCE, 1)]
        return scores_of(labels, np.concatenate(logits), self._tokens)

    def count_tokens(self, prompt: Prompt) -> int:
        if _has_clip(prompt):
            return self._exact().count_tokens(prompt)
        return _length(self._texts(prompt))

    def visual_tokens(self, images: Sequence[RGBImage], times: Sequence[float]) -> Piece:
        return self._exact().visual_tokens(images, times)

    def prefill(self, context: Sequence[Block], pieces: Sequence[Piece]) -> Any:
        return self._exact().prefill(context, pieces)

    def _texts(self, prompt: Prompt) -> list[list[int]]:
        """Applies the chat template, and returns the tokens of the texts around the images."""
        messages = as_chat(prompt, self._parts.controls)
        text = self._parts.template.render(messages=messages, add_generation_prompt=True)
        marked = text.replace(_IMAGE, _BEFORE_IMAGE + _IMAGE + _AFTER_IMAGE)
        return [self._tokens(each) for each in marked.split(_IMAGE)]

    def _embedded(self, prompt: Prompt, detail: Detail, to_write: int) -> Floats:
        texts = self._texts(prompt)
        context = self._parts.config["max_position_embeddings"]
        check_fits(_length(texts) + to_write, context, self.name)
        images = [self._visual(np.asarray(p), detail) for p in prompt if not isinstance(p, str)]
        first, *others = map(self._parts.decoder.embeddings, texts)
        rows = [first, *chain.from_iterable(zip(images, others, strict=True))]
        return np.concatenate(rows)

    def _visual(self, image: RGBImage, detail: Detail) -> Floats:
        content = f"{self.revision} int8 {RECIPE} {detail} {image_digest(image)}"
        name = hashlib.sha256(content.encode()).hexdigest()[:32]
        if kept := self._token_cache.get(name):
            return safetensors.numpy.load(kept)["value"]
        tokens = self._parts.tower(image, detail)
        self._token_cache.put(name, safetensors.numpy.save({"value": tokens}))
        return tokens

    def _read(self, embeddings: Floats) -> tuple[Floats, KVCache]:
        """Takes the last cache out while it is in use, so no other thread or error can spoil it."""
        decoder = self._parts.decoder
        try:
            earlier, cache = self._last_read.pop()
        except IndexError:
            earlier, cache = embeddings[:0], decoder.new_cache(1)
        most = min(len(earlier), len(embeddings) - 1)
        cache.length = int((earlier[:most] == embeddings[:most]).all(axis=1).cumprod().sum())
        return decoder.read(embeddings[None, cache.length :], cache), cache

    def _read_each(
        self, images: Sequence[RGBImage], text: str, detail: Detail, to_write: int
    ) -> Iterator[tuple[Floats, KVCache]]:
        for start in range(0, len(images), _BATCH):
            batch = images[start : start + _BATCH]
            embeddings = np.stack(
                [self._embedded([each, text], detail, to_write) for each in batch]
            )
            cache = self._parts.decoder.new_cache(len(batch))
            yield self._parts.decoder.read(embeddings, cache), cache

    def _written(self, logits: Floats, cache: KVCache, most: int) -> Iterator[tuple[int, int]]:
        """Decodes greedily, and yields each token with the number of its sequence."""
        decoder, running = self._parts.decoder, list(range(len(logits)))
        for length in count(1):
            tokens = dict(zip(running, logits.argmax(axis=1).tolist(), strict=True))
            if not (going := {n: t for n, t in tokens.items() if t not in self._parts.stops}):
                return
            yield from going.items()
            if length == most:
                return
            for ended in tokens.keys() - going.keys():
                cache.drop(row := running.index(ended))
                running[row] = running[-1]
                running.pop()
            logits = decoder.read(decoder.embeddings([going[n] for n in running])[:, None], cache)

    def _tokens(self, text: str) -> list[int]:
        return list(self._parts.tokenizer.encode(text, add_special_tokens=False).ids)

    def _decoded(self, tokens: list[int]) -> str:
        return str(self._parts.tokenizer.decode(tokens, skip_special_tokens=True).strip())


def _has_clip(prompt: Prompt) -> bool:
    return any(isinstance(part, Clip) for part in prompt)


def _length(texts: Sequence[list[int]]) -> int:
    return sum(map(len, texts)) + (len(texts) - 1) * TOKENS
