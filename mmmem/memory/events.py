"""The episodic tier cuts a stream into events. Only the open one is in RAM."""

import torch
from torch import Tensor

from mmmem.config.settings import EpisodicSettings
from mmmem.perception.background import BackgroundEmbedding


class OpenEvent:
    """A run of embeddings that resemble their mean. Events are numbered from 0 within their stream.

    Before a fixed camera all embeddings are alike, so each visit is made an event as well.
    """

    def __init__(self, settings: EpisodicSettings) -> None:
        self._settings = settings
        self.number = -1
        self._start = 0.0
        self._embedding_sum = torch.empty(0, dtype=torch.float32)
        self.background = BackgroundEmbedding()
        self._has_crops = False

    def add(self, time: float, embedding: Tensor, has_crops: bool, after_a_gap: bool) -> None:
        is_cut = (
            self.background.is_crossed_by(time, embedding.numpy()) or has_crops != self._has_crops
        )
        self._has_crops = has_crops
        if not (is_cut or after_a_gap) and self._continues(time, embedding):
            self._embedding_sum = self._embedding_sum + embedding
        else:
            self.number, self._start, self._embedding_sum = self.number + 1, time, embedding

    def _continues(self, time: float, embedding: Tensor) -> bool:
        return (
            self.number >= 0
            and time - self._start < self._settings.longest_seconds
            and float(embedding @ self._embedding_sum / self._embedding_sum.norm())
            >= self._settings.similarity
        )

    def state_dict(self) -> dict[str, Tensor]:
        event = torch.tensor([self.number, self._start, self._has_crops], dtype=torch.float64)
        own = {"episodic.event": event, "episodic.key_sum": self._embedding_sum.clone()}
        return own | self.background.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        number, self._start, has_crops = state["episodic.event"].tolist()
        self._has_crops = bool(has_crops)
        self.number, self._embedding_sum = int(number), state["episodic.key_sum"]
        self.background.load_state_dict(state)
