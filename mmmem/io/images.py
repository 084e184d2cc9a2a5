"""Converts, resizes, crops and compresses images, which are uint8 RGB of [height, width, 3]."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageOps

from mmmem.errors import InputError, first_line, stored_content
from mmmem.types import Box, RGBImage

ImageLike: TypeAlias = Any
"""A PIL image, a path, or a NumPy, torch or decord array: see `as_image`."""

LARGEST_SIDE, MAX_PIXELS = 4096, 70_000_000
NO_IMAGE = np.zeros((0, 0, 3), np.uint8)
"""The image of a frame that was given only as an embedding."""
_CHANNELS = (1, 3, 4)
_CROP_MARGIN = 1.35
_BLANK_RANGE = 8
_COLOURS = "black gray white red orange yellow green lime cyan blue navy magenta".split()  # noqa: SIM905


def as_image(image: ImageLike) -> RGBImage:
    """Returns a copy of `image` as RGB bytes.

    Arrays may be grey, RGB or RGBA, with channels first or last, and hold integers from 0 to 255
    or floats from 0 to 1.
    """
    if isinstance(image, str | Path):
        with open_image(Path(image)) as opened:
            if opened.mode in ("L", "RGB", "RGBA"):  # before the copies that converting makes
                opened.thumbnail((LARGEST_SIDE, LARGEST_SIDE), reducing_gap=1)
            return _from_pil(opened)
    if isinstance(image, Image.Image):
        return _from_pil(image)
    if hasattr(image, "asnumpy"):
        image = image.asnumpy()
    elif hasattr(image, "detach"):
        image = (image.float() if image.is_floating_point() else image).detach().cpu().numpy()
    return _from_array(np.asarray(image))


def is_image(image: ImageLike) -> bool:
    return isinstance(image, np.ndarray) and (image.dtype, image.shape[2:]) == (np.uint8, (3,))


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Reads only the file's header. An image that would take too much RAM is refused."""
    _register_heic()
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            image.draft(None, fitted_size(*image.size, LARGEST_SIDE))  # only JPEG can
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        millions = MAX_PIXELS // 10**6
        raise InputError(f"{path} has over {millions} million pixels; scale it down") from None
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cannot read the image {path} ({cause}); give a JPEG or PNG") from None


@cache
def _register_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _from_pil(image: Image.Image) -> RGBImage:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _from_array(array: NDArray[Any]) -> RGBImage:
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and shape[2] not in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or not array.size:
        raise InputError(f"an array of shape {shape} is no image; give [height, width, 3]")
    if array.dtype != np.uint8:
        top = 1 if array.dtype.kind == "f" else 255
        # Resampling overshoots a little, so floats get some slack.
        if array.dtype.kind not in "fiu" or not -0.1 <= array.min() <= array.max() <= top + 0.1:
            raise InputError(
                f"an image of {array.dtype} must hold values from 0 to {top}; "
                "rescale it or convert it to uint8"
            )
        array = (array * (255 / top)).round().clip(0, 255)
    return np.array(np.broadcast_to(array[..., :3], (*array.shape[:2], 3)), np.uint8, order="C")


def image_digest(image: RGBImage) -> str:
    return hashlib.sha256(str(image.shape).encode() + image.tobytes()).hexdigest()[:32]


def fitted_size(width: float, height: float, longest_side: int) -> tuple[int, int]:
    scale = min(1, longest_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def shrink(image: RGBImage, longest_side: int) -> RGBImage:
    size = fitted_size(image.shape[1], image.shape[0], longest_side)
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


def crop(image: RGBImage, box: Box) -> RGBImage:
    """Cuts out a square around the box, since the encoder stretches whatever it gets."""
    height, width, _ = image.shape
    low, high = np.reshape(box, (2, 2)) * [width, height]
    side = int(min(max(2, (high - low).max() * _CROP_MARGIN), width, height))
    left, top = ((low + high - side) / 2).clip(0, [width - side, height - side]).astype(int)
    return image[top : top + side, left : left + side].copy()


def tight_crop(image: RGBImage, box: Box) -> RGBImage:
    """Cuts out little more than the box. In clutter, a square would show the neighbours too."""
    low, high = np.reshape(box, (2, 2)) * image.shape[1::-1]
    margin = 0.1 * (high - low) + 4
    left, top, right, bottom = np.append(low - margin, high + margin + 1).clip(0).astype(int)
    return image[top:bottom, left:right].copy()


def with_label(image: RGBImage, text: str) -> RGBImage:
    """Writes a few ASCII characters into the top left corner, white on black."""
    draw = ImageDraw.Draw(canvas := Image.fromarray(image))
    *_, right, bottom = draw.textbbox((3, 0), text, font_size=16)
    draw.rectangle((0, 0, right + 3, bottom + 3), "black")
    draw.text((3, 0), text, "white", font_size=16)
    return np.asarray(canvas)


def is_small(box: Box | None) -> TypeGuard[Box]:
    """Whether the box is too small for a model to make out in the whole image."""
    return box is not None and max(box[2] - box[0], box[3] - box[1]) <= 0.4


def blank_colour(image: RGBImage) -> str | None:
    """Names the colour of a uniform image, as with a lens cap or no signal, or returns None."""
    # Averaging takes out a sensor's noise, and leaves any line of text.
    cells = np.asarray(Image.fromarray(image).resize((64, 36), Image.Resampling.BOX), np.int16)
    if np.ptp(cells, axis=(0, 1)).max() > _BLANK_RANGE:
        return None
    mean = cells.mean(axis=(0, 1))
    return min(_COLOURS, key=lambda name: np.abs(mean - ImageColor.getrgb(name)).sum())


def to_jpeg(image: RGBImage, quality: int) -> bytes:
    if not image.size:
        return b""
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality, optimize=True)
    return file.getvalue()


@stored_content("an image")
def from_jpeg(jpeg: bytes) -> RGBImage:
    return np.array(Image.open(io.BytesIO(jpeg)))


@stored_content("an image")
def longest_side_of(jpeg: bytes) -> int:
    """Reads only the JPEG's header."""
    return max(Image.open(io.BytesIO(jpeg)).size)
