"""Sentence embeddings from a mean-pooled BERT, such as sentence-transformers' MiniLM.

It is plain torch, like SigLIP's text tower, which spares a search the import of transformers.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from mmmem.backends.hub import Checkpoint, loading
from mmmem.errors import ModelError
from mmmem.types import Floats, unit_length

_MAX_TOKENS = 256

Adapters = Mapping[str, Tensor]
"""Low-rank updates (LoRA) of linear layers, as `LAYER.down` and `LAYER.up`."""


class BertSentences:
    """Embeds one text at a time on the CPU, so that an embedding never depends on its batch."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self._config = checkpoint.name, checkpoint.config("config.json")
        if self._config.get("model_type") != "bert":
            raise ModelError(f"{self.name} is no BERT; choose a sentence model such as MiniLM")
        with loading(self.name):
            self.weights = load_file(checkpoint.folder / "model.safetensors")
            self._tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_MAX_TOKENS)
            self._embedding = lru_cache(maxsize=8192)(self._encode)
            self._embedding("")

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return np.stack([self._embedding(text) for text in texts])

    def tokens(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids of the text's tokens, and the range of characters that each covers."""
        encoding = self._tokenizer.encode(text)
        return encoding.ids, encoding.offsets

    def states(self, ids: Tensor, mask: Tensor | None, adapters: Adapters) -> list[Tensor]:
        """Each layer's output [texts, tokens, width]. `mask` is false for padding."""
        words, positions, types = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        states = [
            self._norm("embeddings", (words[ids] + positions[: ids.shape[1]] + types[0]).float())
        ]
        for number in range(self._config["num_hidden_layers"]):
            states.append(self._layer(f"encoder.layer.{number}", states[-1], mask, adapters))
        return states[1:]

    @torch.inference_mode()
    def _encode(self, text: str) -> Floats:
        states = self.states(torch.tensor([self.tokens(text)[0]]), None, {})[-1]
        return unit_length(states[0].mean(dim=0).numpy())

    def _layer(self, name: str, states: Tensor, mask: Tensor | None, adapters: Adapters) -> Tensor:
        def linear(part: str, inputs: Tensor) -> Tensor:
            outputs = functional.linear(inputs, *self._parameters(layer := f"{name}.{part}"))
            if f"{layer}.down" not in adapters:
                return outputs
            return outputs + inputs @ adapters[f"{layer}.down"] @ adapters[f"{layer}.up"]

        heads = self._config["num_attention_heads"], -1
        queries, keys, values = (
            linear(f"attention.self.{part}", states).unflatten(2, heads).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        allowed = None if mask is None else mask[:, None, None]
        read = functional.scaled_dot_product_attention(queries, keys, values, allowed)
        update = linear("attention.output.dense", read.transpose(1, 2).flatten(2))
        states = self._norm(f"{name}.attention.output", states + update)
        update = linear("output.dense", functional.gelu(linear("intermediate.dense", states)))
        return self._norm(f"{name}.output", states + update)

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = self._parameters(f"{name}.LayerNorm")
        epsilon = self._config["layer_norm_eps"]
        return functional.layer_norm(states, states.shape[-1:], weight, bias, epsilon)

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"].float(), self.weights[f"{name}.bias"].float()
