"""Keys, captions, words and visual tokens, kept between runs and shared between methods."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any, TypeVar

import numpy as np

from mmmem.backends.protocols import Encoder, EncoderIdentity, Floats, VideoLLM
from mmmem.backends.shared import (
    shared_encoder,
    shared_screen_reader,
    shared_transcriber,
    shared_video_llm,
)
from mmmem.journal import digest
from mmmem.paths import made_cache_folder, private_file
from mmmem.pictures import Picture, picture_digest
from mmmem.settings import Settings
from mmmem.store.cache import EVALUATION, hold_to_bound
from mmmem.store.database import connect
from mmmem.values import Passage

Input = TypeVar("Input", str, Picture)


class ResultCache:
    def __init__(self) -> None:
        self._database = connect(private_file(made_cache_folder() / EVALUATION))
        self._database.execute(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
               CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, value BLOB)"""
        ).fetchall()
        self._added_bytes = 0

    def get(self, name: str) -> bytes | None:
        sql = "SELECT value FROM results WHERE name = ?"
        value: bytes | None = self._database.execute(sql, [name]).get
        return value

    def put(self, name: str, value: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [name, value])
        self._added_bytes += len(value)

    def each(
        self, kind: str, inputs: Sequence[Input], make: Callable[[list[Input]], list[bytes]]
    ) -> list[bytes]:
        """A result for each input. Those that are missing are made in one call."""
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

    def models(self, settings: Settings, device: str) -> dict[str, Any]:
        """Arguments for `Memory`."""
        encoder = CachedEncoder(
            shared_encoder(settings.encoder, device), self, [settings.encoder.precision, device]
        )
        video_llm = CachedVideoLLM(
            lambda: shared_video_llm(settings.video_llm, device, self),
            self,
            [settings.video_llm.model, settings.video_llm.precision, device],
        )
        return {"encoder": encoder, "video_llm": video_llm}

    def close(self) -> None:
        self._database.close()
        hold_to_bound(self._added_bytes)


class CachedEncoder:
    """Keeps keys only, so its patch grids are empty."""

    def __init__(self, encoder: Encoder, cache: ResultCache, how: Sequence[str]) -> None:
        self._encoder = encoder
        self._cache = cache
        self.identity: EncoderIdentity = encoder.identity
        self._kind = digest(repr(self.identity), how)

    def encode_pictures(self, pictures: Sequence[Picture]) -> tuple[Floats, Floats]:
        keys = self._keys(pictures, lambda missing: self._encoder.encode_pictures(missing)[0])
        return keys, np.empty((len(keys), 0, 0, 0), np.float32)

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return self._keys(texts, self._encoder.encode_texts)

    def _keys(self, inputs: Sequence[Input], encode: Callable[[list[Input]], Floats]) -> Floats:
        stored = self._cache.each(
            self._kind, inputs, lambda some: [k.tobytes() for k in encode(some)]
        )
        return np.stack([np.frombuffer(key, np.float32) for key in stored])


class CachedVideoLLM:
    """Keeps captions. Answers are always made anew, by a model that is loaded on first use."""

    def __init__(
        self, load: Callable[[], VideoLLM], cache: ResultCache, how: Sequence[str]
    ) -> None:
        self._loaded = functools.cache(load)
        self._cache = cache
        self._how = how
        self.name = how[0]

    def describe(self, pictures: Sequence[Picture], instruction: str, max_tokens: int) -> list[str]:
        def write(missing: list[Picture]) -> list[bytes]:
            return [t.encode() for t in self._loaded().describe(missing, instruction, max_tokens)]

        kind = digest(self._how, instruction, max_tokens)
        return [text.decode() for text in self._cache.each(kind, pictures, write)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loaded(), name)


class CachedTranscriber:
    def __init__(self, cache: ResultCache, model: str, device: str) -> None:
        self._cache, self.name, self._device = cache, model, device

    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        def hear() -> list[tuple[Any, ...]]:
            heard = shared_transcriber(self.name, self._device).transcribe(samples, language, usual)
            return list(map(astuple, heard))

        sound = hashlib.sha256(samples.tobytes()).hexdigest()
        name = digest(self.name, self._device, language, usual, sound)
        return [Passage(*fields) for fields in self._cache.as_json(name, hear)]


class CachedScreenReader:
    name = "RapidOCR"

    def __init__(self, cache: ResultCache) -> None:
        self._cache = cache

    def lines(self, picture: Picture) -> list[str]:
        name = digest(self.name, picture_digest(picture))
        return list(self._cache.as_json(name, lambda: shared_screen_reader().lines(picture)))


def _name(content: str | Picture) -> str:
    return digest(content) if isinstance(content, str) else picture_digest(content)
