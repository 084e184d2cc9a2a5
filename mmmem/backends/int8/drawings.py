"""Images for calibration, drawn from a seed, so that no footage has to be shipped."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from mmmem.types import RGBImage

_DRAWING_SIDE = 448


def drawn_image(seed: int) -> RGBImage:
    """A calibration image: shapes of falling size, with roughly the statistics of a photograph."""
    random = np.random.default_rng(seed)
    tint = random.integers(40, 215, 3)
    image = Image.new("RGB", (_DRAWING_SIDE, _DRAWING_SIDE), tuple(tint))
    draw = ImageDraw.Draw(image)
    for number in range(10 * 2 ** (seed % 8)):
        centre = random.uniform(0, _DRAWING_SIDE, 2)
        radii = _DRAWING_SIDE / 2 / (1 + number) ** 0.5 * random.uniform(0.3, 1.5, 2)
        colour = (tint + random.normal(0, 60) + random.normal(0, 30, 3)).clip(0, 255).astype(int)
        shape = draw.ellipse if number % 2 else draw.rectangle
        shape([*(centre - radii), *(centre + radii)], fill=tuple(colour))
    if seed % 3 == 0:
        draw.text((30, _DRAWING_SIDE // 2), f"Platform {seed} closed", font_size=50)
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(seed % 4)))
    noisy: RGBImage = (blurred + random.normal(0, 6, blurred.shape)).clip(0, 255).astype(np.uint8)
    return noisy
