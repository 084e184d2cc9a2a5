"""OWL-ViT's image tower in int8."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mmmem.backends.hub import Checkpoint
from mmmem.backends.int8.conversion import Conversion, converted
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.int8.vit import Tokens, VisionTransformer, patches_of
from mmmem.backends.weights import Weights
from mmmem.types import Floats, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

_CALIBRATION_SEEDS, _PROBE_SEED = range(8), 100
_CLIP_DEFAULTS = {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "patch_size": 32}


class Int8OwlTower:
    """Maps an image to the features of the class token and of each patch."""

    def __init__(self, checkpoint: Checkpoint, to_pixels: Callable[[RGBImage], Floats]) -> None:
        self._checkpoint, self._to_pixels = checkpoint, to_pixels
        self._config: dict[str, Any] = (
            _CLIP_DEFAULTS | checkpoint.config("config.json")["vision_config"]
        )
        threads = torch.get_num_threads()
        self._session = converted(checkpoint, "image tower", self._convert, threads)

    def __call__(self, image: RGBImage) -> Floats:
        return np.asarray(self._session.run(None, {"patches": self._tokens(image)})[0][0])

    def _tokens(self, image: RGBImage) -> Floats:
        """The class token is an empty patch, whose position embedding carries its value."""
        patches = patches_of(self._to_pixels(image), self._config["patch_size"])
        return np.pad(patches.reshape(1, -1, patches.shape[2]), ((0, 0), (1, 0), (0, 0)))

    def _convert(self, graph: Graph) -> Conversion:
        weights = Weights(self._checkpoint, "owlvit.vision_model.")
        images = [drawn_image(seed) for seed in (*_CALIBRATION_SEEDS, _PROBE_SEED)]
        samples = np.concatenate([self._tokens(image) for image in images])
        patches = Tokens(graph.input("patches", np.float32, [1, *samples.shape[1:]]), samples)
        positions = weights["embeddings.position_embedding.weight"]
        positions[0] += weights["embeddings.class_embedding"]
        model = VisionTransformer(graph, weights, self._config)
        tokens = model.embedded(patches, Tokens(graph.constant(positions), positions))
        features = model.encoded(model.norm(tokens, weights.under("pre_layernorm")), {})
        return Conversion([features.name], ({"patches": samples[-1:]}, features.samples[-1:]))
