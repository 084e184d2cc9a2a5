"""The base adapter: it takes clips of visual tokens, and reuses the KV cache of a shared prefix."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import accumulate, islice, takewhile
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor

from mmmem.backends.adapters.decoder import Decoder, Run, joined
from mmmem.backends.adapters.layout import Layout, Part
from mmmem.backends.devices import inference, using
from mmmem.backends.protocols import Prompt, VisualTokenCache
from mmmem.backends.transformers_llm import TransformersVideoLLM
from mmmem.io.images import image_digest
from mmmem.types import Block, Clip, Piece, RGBImage


class Adapter(TransformersVideoLLM):
    """Prompts with images take the model's own image path, unless a subclass lays them out."""

    layout: type[Layout]

    def __init__(self, model: Any, processor: Any, name: str, revision: str) -> None:
        super().__init__(model, processor, name, revision)
        self._layout = self.layout(self._model, self._processor)
        self._decoder = Decoder(self._model, self._layout.language_inputs)
        self._token_cache: VisualTokenCache | None = None
        self._prefix: tuple[list[Run], Any] | None = None
        self.frames_per_grid = self._layout.frames_per_grid

    def with_token_cache(self, cache: VisualTokenCache) -> Self:
        """A copy that shares the weights, and keeps each image's visual tokens in `cache`."""
        twin = copy(self)
        twin._token_cache = cache
        return twin

    @inference
    def visual_tokens(self, images: Sequence[RGBImage], times: Sequence[float]) -> Piece:
        images = [*images, *[images[-1]] * (self.frames_per_grid - len(images))]
        content = f"{self.revision} {self._dtype} {[image_digest(each) for each in images]}"
        name = hashlib.sha256(content.encode()).hexdigest()[:32]
        if self._token_cache and (kept := self._token_cache.get(name)):
            tokens = safetensors.torch.load(kept)["value"]
        else:
            tokens = self._layout.encode(images).cpu().contiguous()
            if self._token_cache:
                self._token_cache.put(name, safetensors.torch.save({"value": tokens}))
        return Piece(tokens, self._layout.time_of(times))

    @inference
    def prefill(
        self, context: Sequence[Block], pieces: Sequence[Piece]
    ) -> tuple[list[Block], Callable[[], Tensor]]:
        layout, (head, tail) = self._layout, self._texts([Clip([], 0)])
        runs = layout.runs([head, *context])
        for piece in pieces:
            runs.append(joined(layout.runs(layout.frame(piece), runs[-1].end)))
        self._check_fits(_length(runs))
        cache, frames = self._decoder.read(runs), runs[-len(pieces) :]
        rows = self._decoder.keys_and_values(joined(frames), cache)
        parts = zip(rows.split([len(frame.rows) for frame in frames]), frames, strict=True)
        blocks = [Block(part, frame.positions.T - frame.positions.min()) for part, frame in parts]

        @using(self._device)
        @torch.inference_mode()
        def attention() -> Tensor:
            stand_in = joined(layout.runs([*layout.closing(), tail], runs[-1].end))
            return self._decoder.attention(stand_in, cache)[len(runs[0].rows) :]

        return blocks, functools.cache(attention)

    @inference
    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        if not self._lays_out(prompt):
            return super().generate(prompt, max_tokens, on_text)
        stops = set(torch.tensor(self._model.generation_config.eos_token_id).flatten().tolist())
        reply, streamer = [], self._streamer(on_text, skip_prompt=False)
        with self._reading(prompt, [""], max_tokens) as (cache, (ending,)):
            tokens = islice(self._decoder.reply(ending, cache, self._layout.words), max_tokens)
            for token in takewhile(lambda each: each not in stops, tokens):
                reply.append(token)
                streamer.put(torch.tensor([token]))
        streamer.end()
        return self._decoded(reply)

    @inference
    def count_tokens(self, prompt: Prompt) -> int:
        if not self._lays_out(prompt):
            return super().count_tokens(prompt)
        return sum(map(_length, self._laid_out(prompt, [""])))

    def _next_logits(self, prompt: Prompt, endings: Sequence[str]) -> Tensor:
        if not self._lays_out(prompt):
            return super()._next_logits(prompt, endings)
        with self._reading(prompt, endings, 1) as (cache, last_runs):
            return self._decoder.next_logits(last_runs, cache)

    def _lays_out(self, prompt: Prompt) -> bool:
        return all(isinstance(part, str | Clip) for part in prompt)

    def _parts_of(self, shown: Any) -> list[Part]:
        return self._layout.video(shown)

    def _texts(self, prompt: Prompt) -> list[str]:
        """Applies the chat template, and returns the texts around the images and clips."""
        text = self._rendered(*self._chat(prompt)[0]["content"])
        marks = self._processor.image_token, self._layout.video_mark
        return re.split("|".join(map(re.escape, marks)), text)

    def _laid_out(self, prompt: Prompt, endings: Sequence[str]) -> tuple[list[Run], list[Run]]:
        """Returns the runs up to the last visual token, and the remaining text for each ending."""
        versions = [self._texts([*prompt, ending]) for ending in endings]
        shown = (part for part in prompt if not isinstance(part, str))
        parts: list[Part] = []
        for text, each in zip(versions[0], shown, strict=False):
            parts += [text, *self._parts_of(each)]
        closing = ""
        while parts and isinstance(parts[-1], str):
            closing = f"{parts.pop()}{closing}"
        prefix = self._layout.runs(parts)
        start = prefix[-1].end if prefix else 0
        return prefix, [self._layout.text(closing + texts[-1], start) for texts in versions]

    @contextmanager
    def _reading(
        self, prompt: Prompt, endings: Sequence[str], to_write: int
    ) -> Iterator[tuple[Any, list[Run]]]:
        """Prefills a KV cache with all that the endings share, reusing the last prompt's prefix."""
        prefix, last_runs = self._laid_out(prompt, endings)
        self._check_fits(_length(prefix) + max(len(run.rows) for run in last_runs) + to_write)
        common = min(
            min(_common_prefix([last_runs[0]], [run]), len(run.rows) - 1) for run in last_runs
        )
        prefix += [last_runs[0].cut(0, common)] * bool(common)
        last_runs = [run.cut(common) for run in last_runs]
        (earlier, cache), self._prefix = self._prefix or ([], None), None
        if known := _common_prefix(earlier, prefix):
            _crop(cache, known)
        cache = self._decoder.read(_after(prefix, known), cache if known else None)
        self._prefix = prefix, cache
        try:
            yield cache, last_runs
        finally:
            _crop(cache, _length(prefix))


def _length(runs: Sequence[Run]) -> int:
    return sum(len(run.rows) for run in runs)


def _crop(cache: Any, length: int) -> None:
    for layer in cache.layers:
        if (excess := layer.get_seq_length() - length) > 0:
            layer.crop(-excess)


def _common_prefix(these: Sequence[Run], those: Sequence[Run]) -> int:
    """Counts the leading tokens that both sequences of runs have in common."""
    count = 0
    for one, other in zip(these, those, strict=False):
        # KV blocks stay on the CPU, and torch cannot compare them with rows on a GPU.
        if one.rows.device != other.rows.device:
            return count
        if not all(map(torch.equal, one, other)):
            length = min(len(one.rows), len(other.rows))
            one, other = one.cut(0, length), other.cut(0, length)
            if one.is_kv or other.is_kv or not all(map(torch.equal, one[1:], other[1:])):
                return count
            return count + int((one.rows == other.rows).all(dim=1).cumprod(dim=0).sum())
        count += len(one.rows)
    return count


def _after(runs: Sequence[Run], count: int) -> list[Run]:
    starts = accumulate((len(run.rows) for run in runs), initial=0)
    pairs = zip(runs, starts, strict=False)
    return [run.cut(max(0, count - start)) for run, start in pairs if start + len(run.rows) > count]
