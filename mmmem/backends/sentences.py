"""Sentence embeddings from a mean-pooled BERT, such as sentence-transformers' MiniLM.

It is plain torch, like SigLIP's text tower, which spares a search the import of transformers.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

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


class BertSentences:
    """Embeds one text at a time on the CPU, so that an embedding never depends on its batch."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self._config = checkpoint.name, checkpoint.config("config.json")
        if self._config.get("model_type") != "bert":
            raise ModelError(f"{self.name} is no BERT; choose a sentence model such as MiniLM")
        with loading(self.name):
            self._weights = load_file(checkpoint.folder / "model.safetensors")
            self._tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(_MAX_TOKENS)
            self._embedding = lru_cache(maxsize=8192)(self._encode)
            self._embedding("")

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return np.stack([self._embedding(text) for text in texts])

    @torch.inference_mode()
    def _encode(self, text: str) -> Floats:
        tokens = self._tokenizer.encode(text).ids
        rows: dict[str, Any] = {"word": tokens, "position": slice(len(tokens)), "token_type": 0}
        parts = [self._weights[f"embeddings.{name}_embeddings.weight"][rows[name]] for name in rows]
        states = self._norm("embeddings", (parts[0] + parts[1] + parts[2]).float())
        for number in range(self._config["num_hidden_layers"]):
            states = self._layer(f"encoder.layer.{number}", states)
        return unit_length(states.mean(dim=0).numpy())

    def _layer(self, name: str, states: Tensor) -> Tensor:
        shape = len(states), self._config["num_attention_heads"], -1
        queries, keys, values = (
            self._linear(f"{name}.attention.self.{part}", states).view(shape).transpose(0, 1)
            for part in ("query", "key", "value")
        )
        read = functional.scaled_dot_product_attention(queries, keys, values)
        states = self._add_and_norm(
            f"{name}.attention.output", states, read.transpose(0, 1).flatten(1)
        )
        hidden = functional.gelu(self._linear(f"{name}.intermediate.dense", states))
        return self._add_and_norm(f"{name}.output", states, hidden)

    def _add_and_norm(self, name: str, states: Tensor, update: Tensor) -> Tensor:
        return self._norm(name, states + self._linear(f"{name}.dense", update))

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states, *self._parameters(name))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = self._parameters(f"{name}.LayerNorm")
        epsilon = self._config["layer_norm_eps"]
        return functional.layer_norm(states, states.shape[-1:], weight, bias, epsilon)

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"].float(), self._weights[f"{name}.bias"].float()
