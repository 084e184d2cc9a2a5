"""Caches embeddings, captions, transcripts and visual tokens across runs and methods."""

import functools
import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import astuple
from typing import Any, TypeVar

import numpy as np

from mmmem.backends.models import (
    shared_encoder,
    shared_proposer,
    shared_screen_reader,
    shared_transcriber,
    shared_video_llm,
)
from mmmem.backends.protocols import Encoder, EncoderIdentity, VideoLLM
from mmmem.config.settings import Settings
from mmmem.io.images import image_digest
from mmmem.io.journal import digest
from mmmem.store.cache import Results
from mmmem.types import Box, Floats, Passage, RGBImage

Input = TypeVar("Input", str, RGBImage)


class ResultCache(Results):
    def each(
        self, kind: str, inputs: Sequence[Input], make: Callable[[list[Input]], list[bytes]]
    ) -> list[bytes]:
        """Returns each input's result, computing all that are missing in one call of `make`."""
        names = [kind + _name(each) for each in inputs]
        results = {name: value for name in names if (value := self.get(name)) is not None}
        if missing := {n: each for n, each in zip(names, inputs, strict=True) if n not in results}:
            for name, value in zip(missing, make(list(missing.values())), strict=True):
                self.put(name, value)
                results[name] = value
        return [results[name] for name in names]

    def as_json(self, name: str, make: Callable[[], Any]) -> Any:
        if (stored := self.get(name)) is None:
            self.put(name, stored := json.dumps(make()).encode())
        return json.loads(stored)

    def models(self, settings: Settings, device: str, skip: Collection[str] = ()) -> dict[str, Any]:
        """Cached models, as keyword arguments for `Memory`."""
        config = [settings.video_llm.model, settings.video_llm.precision, device]
        load = functools.partial(shared_video_llm, settings.video_llm, device, self)
        models: dict[str, Any] = {"video_llm": CachedVideoLLM(load, self, config)}
        if "encoder" not in skip:
            encoder = shared_encoder(settings.encoder, device)
            models["encoder"] = CachedEncoder(encoder, self, [settings.encoder.precision, device])
        return models


class CachedEncoder:
    """Caches embeddings only, so its patch grids are empty."""

    def __init__(self, encoder: Encoder, cache: ResultCache, config: Sequence[str]) -> None:
        self._encoder = encoder
        self._cache = cache
        self.identity: EncoderIdentity = encoder.identity
        self._kind = digest(repr(self.identity), config)

    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        embeddings = self._embeddings(
            images, lambda missing: self._encoder.encode_pictures(missing)[0]
        )
        return embeddings, np.empty((len(embeddings), 0, 0, 0), np.float32)

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self._embeddings(texts, self._encoder.encode_texts)

    def _embeddings(
        self, inputs: Sequence[Input], encode: Callable[[list[Input]], Floats]
    ) -> Floats:
        stored = self._cache.each(self._kind, inputs, lambda x: [e.tobytes() for e in encode(x)])
        return np.stack([np.frombuffer(embedding, np.float32) for embedding in stored])


class CachedProposer:
    def __init__(self, cache: ResultCache, name: str, precision: str, device: str) -> None:
        self._cache, self._config = cache, (name, precision, device)

    def propose(self, image: RGBImage, text: str | None = None) -> list[tuple[Box, float]]:
        config, name = self._config, digest(self._config, image_digest(image), text)
        found = self._cache.as_json(name, lambda: shared_proposer(*config).propose(image, text))
        return [(tuple(box), score) for box, score in found]


class CachedVideoLLM:
    """Caches captions. Answers are always generated anew, by a model loaded on first use."""

    def __init__(
        self, load: Callable[[], VideoLLM], cache: ResultCache, config: Sequence[str]
    ) -> None:
        self._loaded = functools.cache(load)
        self._cache = cache
        self._config = config
        self.name = config[0]

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        def write(missing: list[RGBImage]) -> list[bytes]:
            return [t.encode() for t in self._loaded().describe(missing, instruction, max_tokens)]

        kind = digest(self._config, instruction, max_tokens)
        return [text.decode() for text in self._cache.each(kind, images, write)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loaded(), name)


class CachedTranscriber:
    def __init__(self, cache: ResultCache, model: str, device: str) -> None:
        self._cache, self.name, self._device = cache, model, device

    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        def run() -> list[tuple[Any, ...]]:
            heard = shared_transcriber(self.name, self._device).transcribe(samples, language, usual)
            return list(map(astuple, heard))

        sound = hashlib.sha256(samples.tobytes()).hexdigest()
        name = digest(self.name, self._device, language, usual, sound)
        return [Passage(*fields) for fields in self._cache.as_json(name, run)]


class CachedScreenReader:
    name = "RapidOCR"

    def __init__(self, cache: ResultCache) -> None:
        self._cache = cache

    def lines(self, image: RGBImage) -> list[str]:
        name = digest(self.name, image_digest(image))
        return list(self._cache.as_json(name, lambda: shared_screen_reader().lines(image)))


def _name(content: str | RGBImage) -> str:
    return digest(content) if isinstance(content, str) else image_digest(content)
