"""SmolVLM2's image tower and connector in int8, at any resolution up to its own."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from mmmem.backends.hub import Checkpoint
from mmmem.backends.int8.conversion import Conversion, converted
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.int8.vit import Tokens, VisionTransformer, patches_of
from mmmem.backends.weights import Weights
from mmmem.types import Floats, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.int8.graph import Graph

PATCH_SIDE, FULL_SIDE, PATCHES_IN_A_TOKEN = 16, 32, 4
"""The model was trained on 32 x 32 patches of 16 pixels, and joins 4 x 4 into a visual token."""
TOKENS = (FULL_SIDE // PATCHES_IN_A_TOKEN) ** 2
MERGING_BLOCKS = 0, 2, 4


class Detail(NamedTuple):
    side: int
    """The image is scaled to so many patches across. If they are few, their features are repeated,
    since the decoder says no to nearly everything when it gets fewer tokens than it knows."""
    merges: tuple[int, ...] = (0,) * len(MERGING_BLOCKS)
    """How many patches are merged into others in each of the merging blocks."""


_CALIBRATION_SEEDS, _PROBE_SEED, _CALIBRATION = range(8), 100, Detail(20)


class Int8SmolTower:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._weights = checkpoint, Weights(checkpoint, "model.vision_model.")
        self._rules = checkpoint.image_processing()
        self._positions = cache(self._interpolated_positions)
        self._session = converted(checkpoint, "image tower", self._convert, torch.get_num_threads())

    def __call__(self, image: RGBImage, detail: Detail) -> Floats:
        """The image's visual tokens [tokens, width]."""
        return np.asarray(self._session.run(None, self._inputs(image, detail))[0])

    def _inputs(self, image: RGBImage, detail: Detail) -> dict[str, Any]:
        side, rules = detail.side, self._rules
        resized = Image.fromarray(image).resize([side * PATCH_SIDE] * 2, rules["resample"])
        mean, deviation = (np.array(rules[f"image_{name}"], np.float32) for name in ("mean", "std"))
        pixels = np.asarray((np.asarray(resized, np.float32) / 255 - mean) / deviation, np.float32)
        patches = patches_of(pixels, PATCH_SIDE)
        counts = zip(MERGING_BLOCKS, detail.merges, strict=True)
        merges = {f"merges{block}": np.array([count]) for block, count in counts}
        nearest = ((np.arange(FULL_SIDE) + 0.5) * side / FULL_SIDE).astype(np.int64)
        layout = _by_token(nearest[:, None, None] * side + nearest[:, None]).ravel()
        order = _by_token(np.arange(side**2).reshape(side, side, 1)).ravel()
        inputs = {"patches": _by_token(patches), "positions": self._positions(side)}
        return inputs | merges | {"layout": np.argsort(order)[layout]}

    def _interpolated_positions(self, side: int) -> Floats:
        table = torch.from_numpy(self._weights["embeddings.position_embedding.weight"])
        grid = table.T.unflatten(1, [FULL_SIDE] * 2)
        scaled = functional.interpolate(grid[None], side, mode="bicubic")[0]
        return _by_token(scaled.permute(1, 2, 0).numpy())

    def _convert(self, graph: Graph) -> Conversion:
        seeds = *_CALIBRATION_SEEDS, _PROBE_SEED
        inputs = [self._inputs(drawn_image(seed), _CALIBRATION) for seed in seeds]

        def given(name: str) -> Tokens:
            samples = np.concatenate([each[name] for each in inputs])
            return Tokens(graph.input(name, np.float32, [1, "count", samples.shape[2]]), samples)

        config = self._checkpoint.config("config.json")["vision_config"]
        merges = {block: graph.input(f"merges{block}", np.int64, [1]) for block in MERGING_BLOCKS}
        model = VisionTransformer(graph, self._weights, config)
        features = model.features(given("patches"), given("positions"), merges)
        connector = Weights(self._checkpoint)["model.connector.modality_projection.proj.weight"].T
        layout = graph.input("layout", np.int64, [FULL_SIDE**2])
        joined = graph.op(
            "Reshape", graph.op("Gather", features.name, layout, axis=1), [TOKENS, -1]
        )
        exact = features.samples[-1, inputs[-1]["layout"]].reshape(TOKENS, -1) @ connector
        return Conversion([graph.op("MatMul", joined, connector)], (inputs[-1], exact))


def _by_token(patches: NDArray[Any]) -> NDArray[Any]:
    """Flattens [side, side, width] so that the patches of each visual token follow one another."""
    tokens, width = len(patches) // PATCHES_IN_A_TOKEN, patches.shape[2]
    blocks = patches.reshape(tokens, PATCHES_IN_A_TOKEN, tokens, PATCHES_IN_A_TOKEN, width)
    return blocks.swapaxes(1, 2).reshape(1, -1, width)
