"""SmolVLM2: 8 x 8 tokens a frame, between markers and after the frame's time."""

from collections.abc import Sequence
from datetime import timedelta
from math import isqrt
from typing import Any

import torch
from num2words import num2words
from PIL import Image
from torch import Tensor
from transformers.models.smolvlm import video_processing_smolvlm as wording

from mmmem.backends.adapters.adapter import Adapter
from mmmem.backends.adapters.decoder import joined
from mmmem.backends.adapters.layout import Layout, Part
from mmmem.backends.devices import inference
from mmmem.backends.protocols import Prompt
from mmmem.types import Clip, Piece, RGBImage


class SmolLayout(Layout):
    def encode(self, images: Sequence[RGBImage]) -> Tensor:
        batch = [[Image.fromarray(images[0])]]
        pixels = self.processor.image_processor(batch, return_tensors="pt").pixel_values
        (tokens,) = self.model.model.get_image_features(pixels.to(self.model.device)).pooler_output
        return torch.unflatten(tokens, 0, [isqrt(len(tokens))] * 2)

    def opening(self, clip: Clip) -> list[Part]:
        count, length = num2words(len(clip.pieces)), timedelta(seconds=int(clip.seconds))
        return [wording.DEFAULT_VIDEO_INTRO.format(frame_count=count, video_duration=length)]

    def frame(self, piece: Piece) -> list[Part]:
        time = "{:02d}:{:02d}".format(*divmod(int(piece.time), 60))
        return [wording.FRAME_TIMESTAMP_MESSAGE.format(timestamp=time), *self.image_parts(piece)]

    def image_parts(self, piece: Piece) -> list[Part]:
        edge = self.processor.fake_image_token
        return [edge, self.processor.global_image_token, piece, edge]

    def closing(self) -> list[Part]:
        return [wording.DEFAULT_MEDIA_OUTTRO]


class SmolVLM(Adapter):
    """An image has the same visual tokens as a video frame, so images use the token cache too."""

    layout = SmolLayout
    _layout: SmolLayout

    @inference
    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        """Generates in one batch, since decoding for many images takes little longer than one."""
        prompts = (self._laid_out([image], [instruction]) for image in images)
        embeds = torch.stack([joined(prefix + ending).rows for prefix, ending in prompts])
        inputs = {"inputs_embeds": embeds, "attention_mask": torch.ones_like(embeds[..., 0]).long()}
        self._check_fits(embeds.shape[1] + max_tokens)
        return list(map(self._decoded, self._generated(inputs, max_tokens)))

    def _lays_out(self, prompt: Prompt) -> bool:
        return True

    def _parts_of(self, shown: Any) -> list[Part]:
        if isinstance(shown, Clip):
            return super()._parts_of(shown)
        return self._layout.image_parts(self.visual_tokens([shown], [0]))


ADAPTER = SmolVLM
