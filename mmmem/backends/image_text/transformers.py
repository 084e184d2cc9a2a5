"""SigLIP and SigLIP2 through transformers. Each tower is loaded only when it is needed."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from math import isqrt

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from mmmem.backends.devices import choose_device, choose_dtype, using, wants_int8
from mmmem.backends.hub import Checkpoint, loading, pretrained
from mmmem.backends.protocols import EncoderIdentity
from mmmem.backends.siglip_text import TextTower
from mmmem.errors import ModelError
from mmmem.io.terminal import busy
from mmmem.types import Floats, RGBImage, unit_length

ImageTower = Callable[[Sequence[RGBImage]], tuple[Floats, Floats]]
"""Maps images to pooled and patch features [images, patches, width]."""


class SiglipEncoder:
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        kind = checkpoint.config("config.json").get("model_type")
        if kind != "siglip":
            raise ModelError(
                f"{checkpoint.name} is a {kind} model; encoder.backend=transformers takes SigLIP "
                "and SigLIP2 of fixed resolution, and encoder.backend=open_clip takes other kinds"
            )
        self._checkpoint = checkpoint
        self._device = choose_device(device)
        self._quantised = wants_int8(precision, self._device)
        self.is_thread_safe = self._device.type != "mps"
        self._dtype = choose_dtype(precision, self._device)
        rules = checkpoint.image_processing()
        self._size = rules["size"]["width"], rules["size"]["height"]
        self._resample = Image.Resampling(rules["resample"])
        self._mean, self._std = rules["image_mean"], rules["image_std"]
        # Cached, since an agent asks for the same goal at every step.
        self._embed = lru_cache(1024)(lambda text: unit_length(self._text_tower([text]))[0])

    @property
    def identity(self) -> EncoderIdentity:
        steps = f"stretch {self._size} {self._resample.name}, mean {self._mean}, std {self._std}"
        checkpoint = self._checkpoint
        return EncoderIdentity("transformers", checkpoint.name, checkpoint.revision, steps)

    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        with using(self._device):
            pooled, patches = self._image_tower(images)
        side = isqrt(patches.shape[1])
        return unit_length(pooled), patches.reshape(len(patches), side, side, -1)

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        with using(self._device):
            return np.stack([self._embed(text) for text in texts])

    def _pixels(self, image: RGBImage) -> Floats:
        pixels = np.array(Image.fromarray(image).resize(self._size, self._resample), np.float32)
        pixels -= 255 * np.array(self._mean, np.float32)
        pixels /= 255 * np.array(self._std, np.float32)
        return pixels

    def _pixels_on_device(self, images: Sequence[RGBImage]) -> torch.Tensor:
        """As `_pixels`, but [images, 3, height, width], and only bytes cross to the device."""
        mode = "bilinear" if self._resample == Image.Resampling.BILINEAR else "bicubic"
        width, height = self._size

        def resized(alike: Iterable[RGBImage]) -> torch.Tensor:
            batch = torch.from_numpy(np.stack(list(alike))).to(self._device).permute(0, 3, 1, 2)
            # Pillow rounds after each axis, and the model notices that in smooth images.
            for size in (batch.shape[2], width), (height, width):
                batch = functional.interpolate(batch.float(), size, mode=mode, antialias=True)
                batch = (batch + 0.5).floor().clamp(0, 255)
            return batch

        pixels = torch.cat([resized(alike) for _, alike in groupby(images, np.shape)]) / 255
        mean, std = (pixels.new_tensor(each)[:, None, None] for each in (self._mean, self._std))
        return (pixels - mean) / std

    @cached_property
    def _text_tower(self) -> TextTower:
        with busy(f"Loading {self._checkpoint.name}"), loading(self._checkpoint.name):
            return TextTower(self._checkpoint, self._device, self._dtype)

    @cached_property
    def _image_tower(self) -> ImageTower:
        if self._quantised:
            from mmmem.backends.int8.siglip import Int8Tower

            return Int8Tower(self._checkpoint, self._pixels)

        from transformers import SiglipVisionModel

        model = pretrained(SiglipVisionModel, self._checkpoint, self._dtype).to(self._device)

        @torch.inference_mode()
        def tower(images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
            output = model(self._pixels_on_device(images))
            pooled, patches = output.pooler_output, output.last_hidden_state
            return pooled.float().cpu().numpy(), patches.float().cpu().numpy()

        return tower


ENCODER = SiglipEncoder
