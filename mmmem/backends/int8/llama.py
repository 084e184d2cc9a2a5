"""A Llama decoder in int8, with a KV cache that it writes in place.

Its activations have outliers that would take all of int8's range. So before each product the
channels are scaled by the norms of their weights, and mixed by a Hadamard matrix in blocks of 64
(as in QuaRot). The weights undo both, and no calibration text is needed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mmmem.backends.hub import Checkpoint
from mmmem.backends.int8.conversion import Conversion, converted
from mmmem.backends.weights import Weights
from mmmem.types import Floats

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

BLOCK = 64
_SHARED_BITS = np.bitwise_count(np.arange(BLOCK)[:, None] & np.arange(BLOCK))
_HADAMARD = ((-1.0) ** _SHARED_BITS / np.sqrt(BLOCK)).astype(np.float32)
_SPARE_TOKENS = 64


class KVCache:
    """The keys and values of sequences that are equally long. Lower `length` to drop the last."""

    def __init__(self, tensors: Floats) -> None:
        self.tensors = tensors
        """[2 * layers, sequences, heads, capacity, head width]."""
        self.length = 0

    def reserve(self, length: int) -> None:
        *leading, capacity, width = self.tensors.shape
        if length > capacity:
            grown = np.zeros((*leading, length + _SPARE_TOKENS, width), np.float32)
            grown[..., : self.length, :] = self.tensors[..., : self.length, :]
            self.tensors = grown

    def drop(self, sequence: int) -> None:
        """Removes a sequence. The last one takes its place."""
        self.tensors[:, sequence, :, : self.length] = self.tensors[:, -1, :, : self.length]
        self.tensors = self.tensors[:, :-1]


class Int8Llama:
    def __init__(self, checkpoint: Checkpoint, prefix: str, config: dict[str, Any]) -> None:
        self._checkpoint, self._config = checkpoint, config
        self._weights = Weights(checkpoint, prefix)
        self._heads = config["num_attention_heads"]
        self._kv_heads = config["num_key_value_heads"]
        self._head_width = config["hidden_size"] // self._heads
        self._session = converted(checkpoint, "decoder", self._convert, torch.get_num_threads())
        self._logits, *self._presents = (each.name for each in self._session.get_outputs())

    def embeddings(self, tokens: list[int]) -> Floats:
        return self._weights.rows("embed_tokens.weight", tokens)

    def new_cache(self, sequences: int) -> KVCache:
        shape = len(self._presents), sequences, self._kv_heads, 0, self._head_width
        return KVCache(np.zeros(shape, np.float32))

    def read(self, embeddings: Floats, cache: KVCache) -> Floats:
        """Adds [sequences, tokens, width] to the cache, and returns each next token's logits.

        Several sequences with a past take one token at a time; that is the kernel's limit.
        """
        length = cache.length + embeddings.shape[1]
        cache.reserve(length)
        binding = self._session.io_binding()
        inputs = {
            "embeddings": np.ascontiguousarray(embeddings),
            "last": np.full(len(embeddings), length - 1, np.int32),
            "length": np.array([length], np.int32),
        }
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output(self._logits)
        for number, tensor in enumerate(cache.tensors):
            place = "cpu", 0, np.float32, tensor.shape, tensor.ctypes.data
            binding.bind_input(f"past{number}", *place)
            binding.bind_output(self._presents[number], *place)
        self._session.run_with_iobinding(binding)
        cache.length = length
        return np.array(binding.get_outputs()[0].numpy()[0])

    def _convert(self, graph: Graph) -> Conversion:
        config, weights, width = self._config, self._weights, self._config["hidden_size"]
        embeddings = graph.input("embeddings", np.float32, ["sequences", "tokens", width])
        lengths = graph.input("last", np.int32, ["sequences"]), graph.input("length", np.int32, [1])
        by_sequence = graph.op("Concat", graph.op("Shape", embeddings, end=2), [-1], axis=0)
        rotary, hadamard = list(map(graph.constant, self._rotary())), graph.constant(_HADAMARD)

        def norm(tokens: str, weight: Floats) -> str:
            epsilon = config["rms_norm_eps"]
            return graph.op("SimplifiedLayerNormalization", tokens, weight, epsilon=epsilon)

        def product(tokens: str, weight: Floats, size: Floats | float = 1) -> str:
            """`tokens @ weight.T`. `size` is how large each channel of the tokens tends to be."""
            scale = np.sqrt(np.linalg.norm(weight, axis=0).clip(1e-6) / size)
            blocks = graph.op("Reshape", graph.op("Mul", tokens, scale), [-1, BLOCK])
            mixed = graph.op("Reshape", graph.op("MatMul", blocks, hadamard), [1, -1, len(scale)])
            undoing = ((weight / scale).reshape(-1, BLOCK) @ _HADAMARD).reshape(weight.shape)
            return graph.int8_product(mixed, undoing.T)

        def attention(tokens: str, layer: Weights) -> str:
            joined = np.vstack([layer[f"self_attn.{name}_proj.weight"] for name in "qkv"])
            packed = product(norm(tokens, layer["input_layernorm.weight"]), joined)
            shape = ["sequences", self._kv_heads, "capacity", self._head_width]
            past = [graph.input(f"past{len(presents) + n}", np.float32, shape) for n in range(2)]
            mix, *present = graph.ops(
                "com.microsoft.GroupQueryAttention",
                3,
                *(graph.op("Reshape", packed, by_sequence), "", "", *past, *lengths, *rotary),
                num_heads=self._heads,
                kv_num_heads=self._kv_heads,
                do_rotary=1,
            )
            presents.extend(present)
            return product(mix, layer["self_attn.o_proj.weight"])

        def mlp(tokens: str, layer: Weights) -> str:
            gate, up, down = (layer[f"mlp.{name}_proj.weight"] for name in ("gate", "up", "down"))
            normed = norm(tokens, layer["post_attention_layernorm.weight"])
            both = product(normed, np.vstack([gate, up]))
            gates, values = graph.ops("Split", 2, both, axis=2, num_outputs=2)
            hidden = graph.op("Mul", graph.op("com.microsoft.QuickGelu", gates, alpha=1.0), values)
            return product(hidden, down, np.linalg.norm(up, axis=1).clip(1e-6))

        presents: list[str] = []
        tokens = graph.op("Reshape", embeddings, [1, -1, width])
        for layer in weights.numbered("layers"):
            tokens = graph.op("Add", tokens, attention(tokens, layer))
            tokens = graph.op("Add", tokens, mlp(tokens, layer))
        last = graph.op("Gather", graph.op("Reshape", tokens, by_sequence), -1, axis=1)
        everything = Weights(self._checkpoint)
        is_tied = "lm_head.weight" not in everything
        head = weights["embed_tokens.weight"] if is_tied else everything["lm_head.weight"]
        return Conversion([product(norm(last, weights["norm.weight"]), head), *presents])

    def _rotary(self) -> tuple[Floats, Floats]:
        """The cosines and sines of the rotary position embedding, as [positions, pairs]."""
        base = self._config.get("rope_parameters", self._config)["rope_theta"]
        frequencies = base ** -(np.arange(0, self._head_width, 2) / self._head_width)
        angles = np.outer(np.arange(self._config["max_position_embeddings"]), frequencies)
        return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
