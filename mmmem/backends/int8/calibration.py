"""How large each channel of the tower gets, measured on pictures that are drawn here."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from mmmem.backends.protocols import Floats
from mmmem.pictures import Picture

_SIDE = 448


@dataclass(frozen=True)
class Channels:
    """The input of one linear layer, channel by channel."""

    mean: Floats
    spread: Floats
    """The largest distance from the mean."""


def drawn_picture(seed: int) -> Picture:
    """Overlapping shapes of falling size, which have roughly the statistics of photographs."""
    random = np.random.default_rng(seed)
    tint = random.integers(40, 215, 3)
    image = Image.new("RGB", (_SIDE, _SIDE), tuple(tint))
    draw = ImageDraw.Draw(image)
    for number in range(10 * 2 ** (seed % 8)):
        centre = random.uniform(0, _SIDE, 2)
        radii = _SIDE / 2 / (1 + number) ** 0.5 * random.uniform(0.3, 1.5, 2)
        colour = (tint + random.normal(0, 60) + random.normal(0, 30, 3)).clip(0, 255).astype(int)
        shape = draw.ellipse if number % 2 else draw.rectangle
        shape([*(centre - radii), *(centre + radii)], fill=tuple(colour))
    if seed % 3 == 0:
        draw.text((30, _SIDE // 2), f"Platform {seed} closed", font_size=50)
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(seed % 4)))
    noisy: Picture = (blurred + random.normal(0, 6, blurred.shape)).clip(0, 255).astype(np.uint8)
    return noisy


@torch.inference_mode()
def measure_channels(model: Any, pixels: torch.Tensor) -> dict[str, Channels]:
    """By the name of each linear layer in the model's blocks."""
    measured = {}

    def measure(name: str, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        mean = tokens.mean(dim=0)
        measured[name] = Channels(mean.numpy(), (tokens - mean).abs().amax(dim=0).numpy())

    hooks = [
        layer.register_forward_pre_hook(partial(measure, name))
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and name.startswith("encoder.")
    ]
    model(pixels)
    for hook in hooks:
        hook.remove()
    return measured
