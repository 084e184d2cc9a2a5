"""LLaVA-OneVision: a video is its frames' pooled tokens and one newline token, without times."""

from collections.abc import Sequence
from math import isqrt

import torch
from torch import Tensor

from mmmem.backends.adapters.adapter import Adapter
from mmmem.backends.adapters.layout import Layout, Part
from mmmem.types import Piece, RGBImage


class OneVisionLayout(Layout):
    def encode(self, images: Sequence[RGBImage]) -> Tensor:
        pixels = self.video_inputs(images)["pixel_values_videos"]
        with_newline = self.model.model.get_video_features(pixels).pooler_output[0]
        return torch.unflatten(with_newline[:-1], 0, [isqrt(len(with_newline))] * 2)

    def closing(self) -> list[Part]:
        return [Piece(self.model.model.image_newline[None, None], 0)]


class LlavaOneVision(Adapter):
    layout = OneVisionLayout


ADAPTER = LlavaOneVision
