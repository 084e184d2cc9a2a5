"""SigLIP's text tower in plain torch. Importing transformers would double the time of a search."""

from collections.abc import Callable, Sequence
from itertools import count, takewhile

import torch
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from mmmem.backends.devices import inference
from mmmem.backends.hub import Checkpoint
from mmmem.backends.weights import NamedLayers
from mmmem.types import Floats

_PREFIX = "text_model."


def _tokenizer(checkpoint: Checkpoint, length: int) -> Callable[[str], list[int]]:
    """The tower reads its last position, so it needs the padding that it was trained with."""
    if (path := checkpoint.folder / "tokenizer.model").exists():
        # SigLIP2's vocabulary takes two seconds to load from its JSON file.
        pieces = SentencePieceProcessor(model_proto=path.read_bytes())
        end = [pieces.eos_id(), *[pieces.pad_id()] * length]
        return lambda text: [*pieces.encode(text)[: length - 1], *end][:length]
    tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
    padding = checkpoint.config("tokenizer_config.json")["pad_token"]
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(padding), length=length)
    tokenizer.enable_truncation(length)
    tokenizer.encode_special_tokens = True
    return lambda text: list(tokenizer.encode(text).ids)


class TextTower(NamedLayers):
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        weights: dict[str, Tensor] = {}
        for path in checkpoint.folder.glob("*.safetensors"):
            with safe_open(path, "pt") as file:
                names = (name for name in file.keys() if name.startswith(_PREFIX))  # noqa: SIM118
                weights |= {name.removeprefix(_PREFIX): file.get_tensor(name) for name in names}
        # The vocabulary is most of the model. It stays on disk, and only the rows in use are read.
        self._vocabulary = weights.pop("embeddings.token_embedding.weight")
        self._device = device
        self._weights = {name: weight.to(device, dtype) for name, weight in weights.items()}
        self._positions = self._weights["embeddings.position_embedding.weight"]
        config = checkpoint.config("config.json").get("text_config", {})
        self._heads = config.get("num_attention_heads", 12)
        self._epsilon = config.get("layer_norm_eps", 1e-6)
        self._tokens = _tokenizer(checkpoint, len(self._positions))

    @inference
    def __call__(self, texts: Sequence[str]) -> Floats:
        ids = torch.tensor([self._tokens(text.lower()) for text in texts])
        tokens = self._vocabulary[ids].to(self._positions) + self._positions
        blocks = (f"encoder.layers.{number}" for number in count())
        for block in takewhile(lambda name: f"{name}.mlp.fc1.bias" in self._weights, blocks):
            tokens = tokens + self._attention(self._norm(tokens, f"{block}.layer_norm1"), block)
            hidden = self._linear(self._norm(tokens, f"{block}.layer_norm2"), f"{block}.mlp.fc1")
            tokens += self._linear(functional.gelu(hidden, approximate="tanh"), f"{block}.mlp.fc2")
        last = self._norm(tokens[:, -1], "final_layer_norm")
        return self._linear(last, "head").float().cpu().numpy()

    def _attention(self, tokens: Tensor, block: str) -> Tensor:
        parts = (self._linear(tokens, f"{block}.self_attn.{name}_proj") for name in "qkv")
        query, key, value = (part.unflatten(2, (self._heads, -1)).transpose(1, 2) for part in parts)
        mix = functional.scaled_dot_product_attention(query, key, value)
        return self._linear(mix.transpose(1, 2).flatten(2), f"{block}.self_attn.out_proj")
