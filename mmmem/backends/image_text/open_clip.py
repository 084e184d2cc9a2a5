"""Any open_clip model, from a folder or repository with `open_clip_config.json` and safetensors."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image

from mmmem.backends.devices import choose_device, choose_dtype, inference
from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.protocols import EncoderIdentity
from mmmem.config.extras import needing
from mmmem.errors import ModelError
from mmmem.types import Floats, RGBImage, unit_length


class OpenClipEncoder:
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        if precision == "int8":
            raise ModelError("open_clip has no int8 path; set encoder.precision=auto")
        self._checkpoint = checkpoint
        self._device = choose_device(device)
        self._dtype = choose_dtype(precision, self._device)
        self._rules = checkpoint.config("open_clip_config.json").get("preprocess_cfg", {})

    @property
    def identity(self) -> EncoderIdentity:
        checkpoint, steps = self._checkpoint, json.dumps(self._rules, sort_keys=True)
        return EncoderIdentity("open_clip", checkpoint.name, checkpoint.revision, steps)

    @inference
    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        model, preprocess, _ = self._parts
        pixels = torch.stack([preprocess(Image.fromarray(image)) for image in images])
        output = model.forward_intermediates(
            image=pixels.to(self._device, self._dtype), image_indices=1
        )
        embeddings = output["image_features"].float().cpu().numpy()
        grids = output["image_intermediates"][-1].permute(0, 2, 3, 1)
        return unit_length(embeddings), grids.float().cpu().numpy()

    @inference
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        model, _, tokenizer = self._parts
        embeddings = model.encode_text(tokenizer(list(texts)).to(self._device))
        return unit_length(embeddings.float().cpu().numpy())

    @cached_property
    def _parts(self) -> tuple[Any, Any, Any]:
        with needing("open-clip", "this encoder"):
            import open_clip
        name = f"local-dir:{self._checkpoint.folder}"
        with loading(self._checkpoint.name):
            model, preprocess = open_clip.create_model_from_pretrained(name)
            tokenizer = open_clip.get_tokenizer(name)
        return model.to(self._device, self._dtype).eval(), preprocess, tokenizer


ENCODER = OpenClipEncoder
