"""Embeds sounds with the first half of Whisper's encoder. Its later layers keep only speech."""

from collections.abc import Sequence

import numpy as np
from torch.nn import functional

from mmmem.backends.calibration import kept_embeddings
from mmmem.backends.devices import choose_device, choose_dtype, inference, using
from mmmem.backends.drawn_sounds import drawn_sound
from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.protocols import EncoderIdentity
from mmmem.backends.whisper_network import WhisperNetwork
from mmmem.errors import ModelError
from mmmem.types import Floats, unit_length

_DRAWN_SOUNDS, _SECONDS = 128, 2


class WhisperSounds:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.name, self._device = checkpoint.name, choose_device(device)
        if (config := checkpoint.config("config.json")).get("model_type") != "whisper":
            raise ModelError(f"{self.name} is no Whisper model, which sounds.model must be")
        self._layers = -(-config["encoder_layers"] // 2)
        with loading(self.name), using(self._device):
            dtype = choose_dtype("auto", self._device)
            self._network = WhisperNetwork(checkpoint, self._device, dtype)
        # A few channels are large for any sound, so each is standardised over drawn sounds.
        identity = EncoderIdentity("whisper", self.name, checkpoint.revision, "sounds")
        drawn = kept_embeddings(identity, self._of_seeds, [*map(str, range(_DRAWN_SOUNDS))], True)
        self._mean, self._deviation = drawn.mean(axis=0), drawn.std(axis=0) + 1e-6

    def encode_sound(self, samples: Floats) -> Floats:
        return unit_length((self._pooled(samples) - self._mean) / self._deviation)

    def _of_seeds(self, seeds: Sequence[str]) -> Floats:
        return np.array([self._pooled(drawn_sound(int(seed), _SECONDS)) for seed in seeds])

    @inference
    def _pooled(self, samples: Floats) -> Floats:
        states = self._network.encoded(samples, self._layers).float()
        return np.asarray(functional.layer_norm(states, states.shape[1:]).mean(dim=0).cpu())
