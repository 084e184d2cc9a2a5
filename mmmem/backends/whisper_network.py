"""Whisper's network in plain torch. Importing transformers takes longer than a minute of speech."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mmmem.backends.hub import Checkpoint
from mmmem.backends.weights import Weights
from mmmem.errors import ModelError
from mmmem.types import SAMPLE_RATE, Floats

_WINDOW, _HOP, _SECONDS = 400, 160, 30


class Decoding(NamedTuple):
    """For each layer of the decoder, its keys and values as [heads, positions, width]."""

    audio: list[tuple[Tensor, Tensor]]
    tokens: list[tuple[Tensor, Tensor]]


def _mel_filters(bands: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)[:, None]
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


class WhisperNetwork:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        config = checkpoint.config("config.json")
        self._weights = Weights(checkpoint, "model.").tensors(device, dtype)
        self._vocabulary = self._weights["decoder.embed_tokens.weight"]
        head = Weights(checkpoint, "proj_out.").tensors(device, dtype)
        self._head = head.get("weight", self._vocabulary)
        self._heads = config["encoder_attention_heads"]
        self._layers = {
            side: [f"{side}.layers.{number}" for number in range(config[f"{side}_layers"])]
            for side in ("encoder", "decoder")
        }
        if any(f"{name}.fc2.bias" not in self._weights for name in chain(*self._layers.values())):
            raise ModelError(f"{checkpoint.name} lacks weights that Whisper needs; choose another")
        self._filters = torch.from_numpy(_mel_filters(config["num_mel_bins"]))

    def listen(self, samples: Floats) -> Decoding:
        """Encodes up to 30 s. The result has no tokens yet."""
        states = self.encoded(np.pad(samples, (0, max(0, _SECONDS * SAMPLE_RATE - len(samples)))))
        states = self._norm(states, "encoder.layer_norm")
        audio = [self._keys(states, f"{layer}.encoder_attn") for layer in self._layers["decoder"]]
        return Decoding(audio, [(keys[:, :0], values[:, :0]) for keys, values in audio])

    def encoded(self, samples: Floats, layers: int | None = None) -> Tensor:
        """The encoder's states [steps, width] after so many layers, by default all."""
        states = self._spectrogram(samples[: _SECONDS * SAMPLE_RATE]).to(self._vocabulary)
        for number in 1, 2:
            kernel = self._parameters(f"encoder.conv{number}")
            states = functional.gelu(functional.conv1d(states, *kernel, stride=number, padding=1))
        states = states.T + self._weights["encoder.embed_positions.weight"][: states.shape[1]]
        for layer in self._layers["encoder"][:layers]:
            name = f"{layer}.self_attn"
            normed = self._norm(states, f"{name}_layer_norm")
            query, key, value = (self._by_head(normed, f"{name}.{n}_proj")[None] for n in "qkv")
            mix = functional.scaled_dot_product_attention(query, key, value)[0]
            states = states + self._out(mix, name)
            states = states + self._mlp(states, layer)
        return states

    def step(self, token: int, before: Decoding) -> tuple[Tensor, Tensor, Decoding]:
        """Returns the next logits, and the attention [layers, heads, steps] to the audio."""
        position = self._weights["decoder.embed_positions.weight"][before.tokens[0][0].shape[1]]
        states, tokens, attention = (self._vocabulary[token] + position)[None], [], []
        for layer, audio, past in zip(self._layers["decoder"], *before, strict=True):
            normed = self._norm(states, f"{layer}.self_attn_layer_norm")
            keys, values = self._keys(normed, f"{layer}.self_attn")
            tokens.append((torch.cat([past[0], keys], 1), torch.cat([past[1], values], 1)))
            states = states + self._attend(normed, *tokens[-1], f"{layer}.self_attn")[0]
            normed = self._norm(states, f"{layer}.encoder_attn_layer_norm")
            update, weights = self._attend(normed, *audio, f"{layer}.encoder_attn")
            states = states + update
            states = states + self._mlp(states, layer)
            attention.append(weights[:, 0])
        logits = functional.linear(self._norm(states, "decoder.layer_norm"), self._head)[0]
        return logits.float().cpu(), torch.stack(attention), Decoding(before.audio, tokens)

    def _spectrogram(self, samples: Floats) -> Tensor:
        sound = torch.tensor(samples, dtype=torch.float32)
        window = torch.hann_window(_WINDOW, dtype=torch.float32)
        power = torch.stft(sound, _WINDOW, _HOP, window=window, return_complex=True).abs() ** 2
        levels = (self._filters @ power[:, :-1]).clamp(min=1e-10).log10()
        return (levels.clamp(min=float(levels.max()) - 8) + 4) / 4

    def _attend(
        self, states: Tensor, keys: Tensor, values: Tensor, name: str
    ) -> tuple[Tensor, Tensor]:
        queries = self._by_head(states, f"{name}.q_proj")
        weights = (queries / queries.shape[2] ** 0.5 @ keys.mT).softmax(dim=2)
        return self._out(weights @ values, name), weights

    def _keys(self, states: Tensor, name: str) -> tuple[Tensor, Tensor]:
        return self._by_head(states, f"{name}.k_proj"), self._by_head(states, f"{name}.v_proj")

    def _by_head(self, states: Tensor, name: str) -> Tensor:
        by_token = torch.unflatten(self._linear(states, name), 1, (self._heads, -1))
        return by_token.transpose(0, 1).contiguous()

    def _out(self, mix: Tensor, name: str) -> Tensor:
        return self._linear(mix.transpose(0, 1).flatten(1), f"{name}.out_proj")

    def _mlp(self, states: Tensor, layer: str) -> Tensor:
        hidden = self._linear(self._norm(states, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self._linear(functional.gelu(hidden), f"{layer}.fc2")

    def _linear(self, states: Tensor, name: str) -> Tensor:
        return functional.linear(states, *self._parameters(name))

    def _norm(self, states: Tensor, name: str) -> Tensor:
        return functional.layer_norm(states, states.shape[-1:], *self._parameters(name))

    def _parameters(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
