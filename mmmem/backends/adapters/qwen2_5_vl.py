"""Qwen2.5-VL: frames go in pairs, on grids of any size, at positions of time, row and column.

Its own video path assumes evenly spaced frames. Here each pair's position comes from its time.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmmem.backends.adapters.adapter import Adapter
from mmmem.backends.adapters.layout import Layout
from mmmem.types import Piece, RGBImage


class QwenLayout(Layout):
    frames_per_grid = 2
    position_axes = 3

    def encode(self, images: Sequence[RGBImage]) -> Tensor:
        inputs = self.video_inputs(images)
        grid = inputs["video_grid_thw"]
        features = self.model.model.get_video_features(inputs["pixel_values_videos"], grid)
        shape = grid[0, 1:] // self.model.config.vision_config.spatial_merge_size
        return torch.unflatten(self.tokens_in(features), 0, shape.tolist())

    def tokens_in(self, features: Any) -> Tensor:
        return torch.as_tensor(features.pooler_output[0])

    def positions(self, pieces: Sequence[Piece]) -> Tensor:
        grids = []
        for piece in pieces:
            step = torch.tensor([self.time_position(piece.time - pieces[0].time)])
            grids.append(torch.cartesian_prod(step, *map(torch.arange, piece.tokens.shape[:2])))
        return torch.cat(grids).T

    def time_position(self, seconds: float) -> int:
        return int(round(seconds * self.model.config.vision_config.tokens_per_second, 3))


class Qwen25VL(Adapter):
    layout = QwenLayout


ADAPTER = Qwen25VL
