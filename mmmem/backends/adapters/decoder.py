"""The language model of a video-LLM, run on embeddings and KV blocks at given positions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask


class Run(NamedTuple):
    """A run of consecutive tokens."""

    rows: Tensor
    """Embeddings [tokens, width], or attention keys and values as in a `Block`."""
    positions: Tensor
    """[axes, tokens]"""
    visual: Tensor
    """[tokens], True for visual tokens."""

    @property
    def end(self) -> int:
        return int(self.positions.max()) + 1

    def cut(self, first: int, last: int | None = None) -> "Run":
        return Run(self.rows[first:last], self.positions[:, first:last], self.visual[first:last])

    @property
    def is_kv(self) -> bool:
        return self.rows.ndim > 2


def joined(runs: Sequence[Run]) -> Run:
    rows, positions, visual = zip(*runs, strict=True)
    return Run(torch.cat(rows), torch.cat(positions, dim=1), torch.cat(visual))


def _probed_attention(module: Any, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Any:
    if probe := options.pop("probe", None):
        probe(query[0], key[0], options["scaling"])
    return sdpa_attention_forward(module, query, key, *rest, **options)


AttentionInterface.register("probed_sdpa", _probed_attention)
AttentionMaskInterface.register("probed_sdpa", sdpa_mask)


class Decoder:
    def __init__(self, model: Any, inputs_of: Callable[[Run], dict[str, Any]]) -> None:
        model.set_attn_implementation({"text_config": "probed_sdpa"})
        self._language, self._head = model.get_decoder(), model.get_output_embeddings()
        self._inputs_of = inputs_of
        self._device, self._dtype = model.device, model.dtype

    def read(self, runs: Sequence[Run], cache: Any = None) -> Any:
        """Appends `runs` to the KV cache, or to a new one, and returns it."""
        cache = DynamicCache(config=self._language.config) if cache is None else cache
        for is_kv, group in groupby(runs, lambda run: run.is_kv):
            (self._append if is_kv else self._forward)(joined(list(group)), cache)
        return cache

    def next_logits(self, endings: Sequence[Run], cache: Any) -> Tensor:
        """Scores all endings in one pass, in which each attends only to the cache and itself."""
        lengths = torch.tensor([len(ending.rows) for ending in endings], device=self._device)
        owner = torch.repeat_interleave(lengths)
        visible = (owner[:, None] == owner).tril()
        hidden = torch.nn.functional.pad(~visible, (cache.get_seq_length(), 0))
        mask = torch.zeros_like(hidden, dtype=self._dtype).masked_fill(hidden, -torch.inf)
        states = self._forward(joined(endings), cache, attention_mask=mask[None, None])
        return torch.as_tensor(self._head(states[lengths.cumsum(dim=0) - 1]))

    def reply(self, run: Run, cache: Any, embed: Callable[[list[int], int], Run]) -> Iterator[int]:
        """Decodes greedily and endlessly; the caller decides when to stop."""
        while True:
            yield (token := int(self._head(self._forward(run, cache)[-1]).argmax()))
            run = embed([token], run.end)

    def attention(self, run: Run, cache: Any) -> Tensor:
        """The attention of `run` to each cached token, summed over layers, heads and queries."""
        count, weights = cache.get_seq_length(), []

        def probe(query: Tensor, key: Tensor, scaling: float) -> None:
            by_key_head = query.reshape(len(key), -1, key.shape[-1])
            weights.append(
                (by_key_head @ key[:, :count].mT * scaling).float().softmax(2).sum([0, 1])
            )

        self._forward(run, cache, probe=probe)
        return torch.stack(weights).sum(dim=0).cpu()

    def keys_and_values(self, run: Run, cache: Any) -> Tensor:
        """The keys and values of `run`, which ends the cache, with the keys' RoPE undone."""
        count = len(run.rows)
        pairs = [[each.keys[0, :, -count:], each.values[0, :, -count:]] for each in cache.layers]
        rows = torch.stack([torch.stack(pair) for pair in pairs]).permute(3, 0, 1, 2, 4).float()
        cos, sin = (part[:, None, None] for part in self._rotation(run))
        rows[:, :, 0] = _rotated(rows[:, :, 0], cos, -sin) / (cos**2 + sin**2)
        return rows.cpu()

    def _append(self, run: Run, cache: Any) -> None:
        cos, sin = self._rotation(run)
        for layer, rows in enumerate(run.rows.unbind(dim=1)):
            keys, values = rows.to(self._device).permute(1, 2, 0, 3)[:, None]
            cache.update(_rotated(keys, cos, sin).to(self._dtype), values.to(self._dtype), layer)

    def _rotation(self, run: Run) -> tuple[Tensor, Tensor]:
        in_fp32 = torch.empty(0, dtype=torch.float32, device=self._device)
        cos, sin = self._language.rotary_emb(in_fp32, self._position_ids(run))
        return cos[0], sin[0]

    def _forward(self, run: Run, cache: Any, **options: Any) -> Tensor:
        inputs = self._inputs_of(run) | {"position_ids": self._position_ids(run)}
        output = self._language(**inputs, cache=cache, use_cache=True, **options)
        return torch.as_tensor(output.last_hidden_state[0])

    def _position_ids(self, run: Run) -> Tensor:
        return run.positions[:, None].squeeze(0).to(self._device)


def _rotated(keys: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = keys.chunk(2, dim=-1)
    return keys * cos + torch.cat([-second, first], dim=-1) * sin
