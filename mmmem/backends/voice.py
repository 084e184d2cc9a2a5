"""Silero's voice activity detector, run from the ONNX file in its package.

The package itself is never imported, since that would set torch to one thread.
"""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from mmmem.backends.onnx_runtime import open_session
from mmmem.types import Floats

_WEIGHTS = "silero_vad/data/silero_vad_16k_sequence.onnx"
_CONTEXT = 64


class SileroDetector:
    """Carries its recurrent state from call to call, so each recording needs its own."""

    step = 512

    def __init__(self) -> None:
        self._session = open_session(Path(str(distribution("silero-vad").locate_file(_WEIGHTS))))
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._tail = np.zeros(_CONTEXT, np.float32)

    def probabilities(self, samples: Floats) -> Floats:
        padded, self._tail = np.concatenate([self._tail, samples]), samples[-_CONTEXT:]
        windows = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT + self.step)
        inputs = {"input": windows[:: self.step].copy(), "h": self._state[0], "c": self._state[1]}
        probabilities, *self._state = self._session.run(["speech_probs", "hn", "cn"], inputs)
        return np.asarray(probabilities).ravel()
