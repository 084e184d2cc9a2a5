"""Object proposals from OWL-ViT, an open-vocabulary detector.

It predicts a box for each patch. A box's objectness is its best score for any everyday name, and a
thing that has no name in that list still resembles one.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import isqrt

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from mmmem.backends.calibration import kept_embeddings, thing_names
from mmmem.backends.devices import choose_device, choose_dtype, inference, wants_int8
from mmmem.backends.hub import Checkpoint, pretrained
from mmmem.backends.protocols import EncoderIdentity
from mmmem.backends.weights import Weights
from mmmem.errors import ModelError
from mmmem.types import Box, Floats, RGBImage, unit_length

_LEAST_OBJECTNESS, _NMS_IOU, _MOST = 0.1, 0.5, 30
_SHARE_BESIDE_A_TEXT = 0.1


class OwlProposer:
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        config = checkpoint.config("config.json")
        if (kind := config.get("model_type")) != "owlvit":
            raise ModelError(
                f"{checkpoint.name} is a {kind} model; objects.proposer takes OWL-ViT, or null"
            )
        self._checkpoint, self._precision = checkpoint, precision
        self._device, self._rules = choose_device(device), checkpoint.image_processing()
        # At any other size than the trained one its boxes are looser.
        self._side = config["vision_config"].get("image_size", 768)
        self._heads = {
            f"{part}.{name}": tensor
            for part in ("layer_norm", "box_head", "class_head")
            for name, tensor in Weights(checkpoint, f"{part}.")
            .tensors(torch.device("cpu"), torch.float32)
            .items()
        }
        identity = EncoderIdentity("owlvit", checkpoint.name, checkpoint.revision, "")
        prompts = [_prompt(f"a {name}") for name in thing_names()]
        self._names = torch.from_numpy(kept_embeddings(identity, self._embed, prompts, keep=True))
        vars(self).pop("_text_model", None)

    @inference
    def propose(self, image: RGBImage, text: str | None = None) -> list[tuple[Box, float]]:
        tokens, heads = torch.from_numpy(self._tower(image)), self._heads
        norm = heads["layer_norm.weight"], heads["layer_norm.bias"]
        features = functional.layer_norm(tokens[1:] * tokens[:1], tokens.shape[1:], *norm)
        boxes, scores = self._boxes(features), self._objectness(features, self._names)
        if text:  # it reads only English, so the everyday things stay, behind those of the text
            own = self._objectness(features, torch.from_numpy(self._embed([_prompt(text)])))
            scores = own.maximum(scores * _SHARE_BESIDE_A_TEXT)
        kept = nms(boxes, scores, _NMS_IOU)[:_MOST]
        kept = kept[scores[kept] >= _LEAST_OBJECTNESS * (_SHARE_BESIDE_A_TEXT if text else 1)]
        return [(tuple(boxes[row].tolist()), float(scores[row])) for row in kept]

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self._heads[f"{name}.weight"], self._heads[f"{name}.bias"])

    def _objectness(self, features: Tensor, names: Tensor) -> Tensor:
        embeddings = functional.normalize(self._layer("class_head.dense0", features))
        best = (embeddings @ names.T).amax(dim=1, keepdim=True)
        scale = functional.elu(self._layer("class_head.logit_scale", features)) + 1
        return ((best + self._layer("class_head.logit_shift", features)) * scale).sigmoid()[:, 0]

    def _boxes(self, features: Tensor) -> Tensor:
        """The head corrects a box of one patch's size at each patch."""
        for name in "dense0", "dense1":
            features = functional.gelu(self._layer(f"box_head.{name}", features))
        side = isqrt(len(features))
        places = torch.cartesian_prod(*[torch.arange(1, side + 1)] * 2).flip(1)
        prior = functional.pad(places, (0, 2), value=1).div(side).logit(eps=1e-4)
        centres, sizes = (self._layer("box_head.dense2", features) + prior).sigmoid().chunk(2, 1)
        return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)

    def _pixels(self, image: RGBImage) -> Floats:
        resized = Image.fromarray(image).resize((self._side, self._side), Image.Resampling.BICUBIC)
        mean, std = (np.array(self._rules[f"image_{n}"], np.float32) for n in ("mean", "std"))
        return np.asarray((np.array(resized, np.float32) / 255 - mean) / std, np.float32)

    @cached_property
    def _tower(self) -> Callable[[RGBImage], Floats]:
        if wants_int8(self._precision, self._device):
            from mmmem.backends.int8.owl_vit import Int8OwlTower

            return Int8OwlTower(self._checkpoint, self._pixels)

        from transformers import OwlViTForObjectDetection

        dtype = choose_dtype(self._precision, self._device)
        whole = pretrained(OwlViTForObjectDetection, self._checkpoint, dtype)
        model = whole.owlvit.vision_model.to(self._device)

        def tower(image: RGBImage) -> Floats:
            pixels = torch.from_numpy(self._pixels(image)).to(self._device, dtype)
            states = model(pixels.permute(2, 0, 1)[None]).last_hidden_state
            return np.asarray(model.post_layernorm(states)[0].float().cpu())

        return tower

    @cached_property
    def _text_model(self) -> Callable[[Sequence[str]], Tensor]:
        from transformers import AutoTokenizer, OwlViTForObjectDetection

        model = pretrained(OwlViTForObjectDetection, self._checkpoint, torch.float32).owlvit
        tokenizer = AutoTokenizer.from_pretrained(self._checkpoint.folder)
        most = model.config.text_config.max_position_embeddings
        options = {"padding": True, "truncation": True, "max_length": most, "return_tensors": "pt"}
        return lambda texts: model.text_projection(
            model.text_model(**tokenizer(texts, **options)).pooler_output
        )

    def _embed(self, texts: Sequence[str]) -> Floats:
        with torch.inference_mode():
            return unit_length(self._text_model(texts).numpy())


def _prompt(text: str) -> str:
    return f"a photo of {text}"
