"""Background models of a fixed camera: one of its pixels, and one of its embeddings.

A majority vote over seconds: time spent on the view adds to its lead, other time takes from it, and
the view is replaced when its lead is gone.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from torch import Tensor

from mmmem.types import Box, Floats, RGBImage

SIZE = 128, 72
_CONTRAST = 24
_FEWEST_PIXELS, _JOINED_WITHIN = 8, 3
_ANOTHER_VIEW, _SECONDS_TO_ADOPT_A_VIEW = 0.35, 20
# At a level for each, what stays becomes background within hours.
_SECONDS_FOR_A_LEVEL = 300
_MOVED = 0.1
_GHOST_EDGES = 2

Mask = NDArray[np.bool_]

_ALIKE = 0.9
_SETTLED_SECONDS = 30
# A camera that was turned elsewhere learns its new view within this time.
_LARGEST_MARGIN_SECONDS = 600


class Background:
    """Follows the light by one level a frame, except where something stands."""

    def __init__(self, most_regions: int) -> None:
        self._most_regions = most_regions
        self._view = self._encoded = np.empty(0, np.uint8)
        self._last_time = self._last_like_the_view = 0.0
        self._encoded_regions = 0
        self.boxes: list[Box] = []
        """Of the last frame: those that moved first, then the largest."""

    def has_news(self, image: RGBImage, time: float) -> bool:
        """Takes the next frame. Did a region appear, move or go since the last `note_encoded`?"""
        self._now = now = np.array(Image.fromarray(image).resize(SIZE, Image.Resampling.BOX))
        if not self._view.size:
            self._view, self._encoded, self._last_like_the_view = now, now, time
        differing, regions = _differing(now, self._view), []
        if differing.mean() < _ANOTHER_VIEW:
            regions = self._regions(differing)
            is_due = time // _SECONDS_FOR_A_LEVEL != self._last_time // _SECONDS_FOR_A_LEVEL
            follows = (is_due | ~ndimage.binary_dilation(differing))[..., None]
            steps = np.sign(now.astype(np.int16) - self._view) * follows
            self._view, self._last_like_the_view = (self._view + steps).astype(np.uint8), time
        elif time - self._last_like_the_view >= _SECONDS_TO_ADOPT_A_VIEW:
            self._view, self._last_like_the_view = now, time
        self._last_time = time
        self.boxes = [box for *_, box in regions]
        return len(regions) != self._encoded_regions or any(moved for moved, *_ in regions)

    def note_encoded(self) -> None:
        self._encoded, self._encoded_regions = self._now, len(self.boxes)

    def _regions(self, differing: Mask) -> list[tuple[bool, int, Box]]:
        labels, _ = ndimage.label(ndimage.binary_dilation(differing, iterations=_JOINED_WITHIN))
        labels *= differing
        fresh, regions = _differing(self._now, self._encoded), []
        for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            if (pixels := int((mask := labels == label).sum())) < _FEWEST_PIXELS:
                continue
            if self._is_a_ghost(mask):
                around = ndimage.binary_dilation(mask)[..., None]
                self._view = np.where(around, self._now, self._view)
                continue
            edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
            left, top, right, bottom = (edges / np.tile(SIZE, 2)).round(3).tolist()
            has_moved = bool(fresh[rows, columns].sum() >= _MOVED * pixels)
            regions.append((has_moved, pixels, (left, top, right, bottom)))
        return sorted(regions, reverse=True)[: self._most_regions]

    def _is_a_ghost(self, mask: Mask) -> bool:
        """Where a part of the background has left, the outline is in the background alone."""
        before, now = (_outline_contrast(image, mask) for image in (self._view, self._now))
        return before > _GHOST_EDGES * now

    def state_dict(self) -> dict[str, Tensor]:
        numbers = self._last_time, self._last_like_the_view, self._encoded_regions
        return {
            "background.pictures": torch.from_numpy(np.stack([self._view, self._encoded])),
            "background.numbers": torch.tensor(numbers, dtype=torch.float64),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._view, self._encoded = state["background.pictures"].numpy()
        self._last_time, self._last_like_the_view, regions = state["background.numbers"].tolist()
        self._encoded_regions = int(regions)


def _differing(image: RGBImage, other: RGBImage) -> Mask:
    """Apart from a change of exposure, and from specks."""
    change = image.astype(np.int16) - other
    change -= np.median(change[::4, ::4], axis=(0, 1)).astype(np.int16)
    red, green, blue = np.abs(change).transpose(2, 0, 1) > _CONTRAST
    return np.asarray(ndimage.binary_opening(red | green | blue, np.ones((2, 2))))


def _outline_contrast(image: RGBImage, mask: Mask) -> float:
    levels = image.astype(np.int16)
    steps = (np.diff(levels, axis=axis)[np.diff(mask, axis=axis)] for axis in (0, 1))
    return float(sum(np.abs(each).sum() for each in steps))


class BackgroundEmbedding:
    def __init__(self) -> None:
        self._view: Floats = np.empty(0, np.float32)
        self._last_embedding = self._view
        self._margin = self._last_time = 0.0

    def settled(self) -> Floats | None:
        """Its key, once it has had the stream for long enough."""
        return self._unit() if self._margin >= _SETTLED_SECONDS else None

    def is_crossed_by(self, time: float, embedding: Floats) -> bool:
        """Takes the next key, and tells whether the stream leaves the view or returns to it."""
        last_embedding, seconds = self._last_embedding, time - self._last_time
        self._last_embedding, self._last_time = embedding, time
        if not last_embedding.size:
            self._view = embedding
            return False
        if self._shows(last_embedding):
            share = np.float32(seconds / (self._margin + seconds + 1e-9))
            self._view = self._view + (last_embedding - self._view) * share
            self._margin = min(self._margin + seconds, _LARGEST_MARGIN_SECONDS)
        elif seconds <= self._margin:
            self._margin -= seconds
        else:
            self._view, self._margin = (
                last_embedding,
                min(seconds - self._margin, _LARGEST_MARGIN_SECONDS),
            )
        return self._margin >= _SETTLED_SECONDS and self._shows(embedding) != self._shows(
            last_embedding
        )

    def _shows(self, embedding: Floats) -> bool:
        return float(embedding @ self._unit()) >= _ALIKE

    def _unit(self) -> Floats:
        return self._view / np.float32(np.linalg.norm(self._view))

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "resting.keys": torch.from_numpy(np.stack([self._view, self._last_embedding])),
            "resting.times": torch.tensor([self._margin, self._last_time], dtype=torch.float64),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._view, self._last_embedding = state["resting.keys"].numpy()
        self._margin, self._last_time = state["resting.times"].tolist()
