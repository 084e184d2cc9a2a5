"""Three uses of a BERT: sentence embeddings, reranking passages, and marking an answer in them.

They are plain torch, like SigLIP's text tower, which spares a search the import of transformers.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mmmem.backends.hub import Checkpoint, loading
from mmmem.errors import ModelError
from mmmem.types import Floats, unit_length

_MAX_ANSWER_TOKENS = 40

Adapters = Mapping[str, Tensor]
"""Low-rank updates (LoRA) of linear layers, as `LAYER.down` and `LAYER.up`."""


class Bert:
    max_tokens = 256

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self._config = checkpoint.name, checkpoint.config("config.json")
        if (kind := self._config.get("model_type")) not in ("bert", "roberta"):
            raise ModelError(f"{self.name} is no BERT; choose a sentence model such as MiniLM")
        self._first_position = self._config["pad_token_id"] + 1 if kind == "roberta" else 0
        with loading(self.name):
            weights = load_file(checkpoint.folder / "model.safetensors")
            self.weights = {name.removeprefix(f"{kind}."): each for name, each in weights.items()}
            self._tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self.max_tokens)

    def tokens(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids of the text's tokens, and the range of characters that each covers."""
        encoding = self._tokenizer.encode(text)
        return encoding.ids, encoding.offsets

    def states(
        self, ids: Tensor, mask: Tensor | None, adapters: Adapters, segments: Tensor | int = 0
    ) -> list[Tensor]:
        """Each layer's output [texts, tokens, width]. `mask` is false for padding."""
        words, positions, types = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        inputs = words[ids] + positions[self._first_position :][: ids.shape[1]] + types[segments]
        states = [self._norm("embeddings", inputs.float())]
        for number in range(self._config["num_hidden_layers"]):
            states.append(self._layer(f"encoder.layer.{number}", states[-1], mask, adapters))
        return states[1:]

    def _pairs(self, question: str, passages: Sequence[str]) -> tuple[list[Encoding], Tensor]:
        """The tokens of the question with each passage, and the last layer's output."""
        pairs = self._tokenizer.encode_batch([(question, each) for each in passages])
        ids, segments, mask = (
            pad_sequence([torch.tensor(getattr(each, name)) for each in pairs], batch_first=True)
            for name in ("ids", "type_ids", "attention_mask")
        )
        return pairs, self.states(ids, mask.bool(), {}, segments)[-1]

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


class BertSentences(Bert):
    """Embeds one text at a time on the CPU, so that an embedding never depends on its batch."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._embedding = lru_cache(maxsize=8192)(self._encode)
        with loading(self.name):
            self._embedding("")

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        return np.stack([self._embedding(text) for text in texts])

    @torch.inference_mode()
    def _encode(self, text: str) -> Floats:
        states = self.states(torch.tensor([self.tokens(text)[0]]), None, {})[-1]
        return unit_length(states[0].mean(dim=0).numpy())


class Reranker(Bert):
    max_tokens = 128

    @torch.inference_mode()
    def logits(self, question: str, passages: Sequence[str]) -> Floats:
        """How well each passage answers the question."""
        first = self._pairs(question, passages)[1][:, 0]
        with loading(self.name):
            pooled = functional.linear(first, *self._parameters("pooler.dense")).tanh()
            return functional.linear(pooled, *self._parameters("classifier"))[:, 0].numpy()


class Reader(Bert):
    max_tokens = 512

    @torch.inference_mode()
    def span(self, question: str, text: str) -> tuple[int, int, float]:
        """The characters of the likeliest answer, and its log-odds against there being none."""
        (pair,), states = self._pairs(question, [text])
        with loading(self.name):
            starts, ends = functional.linear(states[0], *self._parameters("qa_outputs")).T
        is_text = torch.tensor([each == 1 for each in pair.sequence_ids])
        allowed = (is_text[:, None] & is_text).triu().tril(_MAX_ANSWER_TOKENS)
        totals = (starts[:, None] + ends).masked_fill(~allowed, -torch.inf)
        first, last = divmod(int(totals.argmax()), len(totals))
        margin = float(totals.max() - starts[0] - ends[0])
        return pair.offsets[first][0], pair.offsets[last][1], margin
