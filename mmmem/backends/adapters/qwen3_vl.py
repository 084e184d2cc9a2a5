"""Qwen3-VL: Qwen2.5-VL's pairs and grids, with times as text and features for several layers.

Those DeepStack features are concatenated to each token's embedding, and pooled and merged with it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmem.backends.adapters.adapter import Adapter
from mmmem.backends.adapters.decoder import Run
from mmmem.backends.adapters.layout import Part
from mmmem.backends.adapters.qwen2_5_vl import QwenLayout
from mmmem.types import Piece


class Qwen3Layout(QwenLayout):
    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.side_inputs = len(model.config.vision_config.deepstack_visual_indexes)
        self._start, self._end = processor.vision_start_token, processor.vision_end_token
        self.video_mark = f"{self._start}{self.video_mark}{self._end}"

    def tokens_in(self, features: Any) -> Tensor:
        layers = [features.pooler_output, *features.deepstack_features]
        return torch.cat([tokens for (tokens,) in layers], dim=1)

    def time_of(self, times: Sequence[float]) -> float:
        return (times[0] + times[-1]) / 2

    def time_position(self, seconds: float) -> int:
        return 0

    def frame(self, piece: Piece) -> list[Part]:
        return [f"<{piece.time:.1f} seconds>{self._start}", piece, self._end]

    def language_inputs(self, run: Run) -> dict[str, Any]:
        embeds, *deep = run.rows.chunk(1 + self.side_inputs, dim=1)
        return {
            "inputs_embeds": embeds[None],
            "visual_pos_masks": run.visual[None],
            "deepstack_visual_embeds": [layer[run.visual] for layer in deep],
        }


class Qwen3VL(Adapter):
    layout = Qwen3Layout


ADAPTER = Qwen3VL
