"""Background models of a fixed camera: one of its pixels, and one of its embeddings."""

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from mmmem.types import Box, Floats, RGBImage

SIZE = 128, 72
_MIN_CONTRAST = 24
_MIN_PIXELS, _JOIN_PIXELS = 8, 3
_NEW_VIEW_SHARE, _NEW_VIEW_SECONDS = 0.35, 20
# The background moves one grey level under the foreground this often, so it absorbs it in hours.
_SECONDS_PER_LEVEL = 300
_MOVED_SHARE = 0.1
_GHOST_EDGE_RATIO = 2
SAME_VIEW = 0.9
SETTLED_SECONDS = 30
# A camera that was turned elsewhere learns its new view within this time.
_MAX_MARGIN_SECONDS = 600

Mask = NDArray[np.bool_]


class Background:
    """An approximate running median: each background pixel moves one grey level per frame."""

    def __init__(self, max_regions: int) -> None:
        self._max_regions = max_regions
        self._view = self._encoded = np.empty(0, np.uint8)
        self._last_time = self._last_matched = 0.0
        self._encoded_regions = 0
        self.boxes: list[Box] = []
        """The last frame's foreground regions: those that moved first, then the largest."""

    def has_news(self, image: RGBImage, time: float) -> bool:
        """Updates the model, and says if a region came, moved or went since `note_encoded`."""
        self._now = now = np.array(Image.fromarray(image).resize(SIZE, Image.Resampling.BOX))
        if not self._view.size:
            self._view, self._encoded, self._last_matched = now, now, time
        differing, regions = _changed_pixels(now, self._view), []
        if differing.mean() < _NEW_VIEW_SHARE:
            regions = self._regions(differing)
            is_due = time // _SECONDS_PER_LEVEL != self._last_time // _SECONDS_PER_LEVEL
            follows = (is_due | ~scipy.ndimage.binary_dilation(differing))[..., None]
            steps = np.sign(now.astype(np.int16) - self._view) * follows
            self._view, self._last_matched = (self._view + steps).astype(np.uint8), time
        elif time - self._last_matched >= _NEW_VIEW_SECONDS:
            self._view, self._last_matched = now, time
        self._last_time = time
        self.boxes = [box for *_, box in regions]
        return len(regions) != self._encoded_regions or any(moved for moved, *_ in regions)

    def note_encoded(self) -> None:
        self._encoded, self._encoded_regions = self._now, len(self.boxes)

    def _regions(self, differing: Mask) -> list[tuple[bool, int, Box]]:
        labels, _ = scipy.ndimage.label(
            scipy.ndimage.binary_dilation(differing, iterations=_JOIN_PIXELS)
        )
        labels *= differing
        fresh, regions = _changed_pixels(self._now, self._encoded), []
        for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
            if (pixels := int((mask := labels == label).sum())) < _MIN_PIXELS:
                continue
            if self._is_ghost(mask):
                around = scipy.ndimage.binary_dilation(mask)[..., None]
                self._view = np.where(around, self._now, self._view)
                continue
            edges = np.array([columns.start, rows.start, columns.stop, rows.stop])
            left, top, right, bottom = (edges / np.tile(SIZE, 2)).round(3).tolist()
            has_moved = bool(fresh[rows, columns].sum() >= _MOVED_SHARE * pixels)
            regions.append((has_moved, pixels, (left, top, right, bottom)))
        return sorted(regions, reverse=True)[: self._max_regions]

    def _is_ghost(self, mask: Mask) -> bool:
        """An object that left the background leaves a ghost, with edges only in the model."""
        before, now = (_outline_contrast(image, mask) for image in (self._view, self._now))
        return before > _GHOST_EDGE_RATIO * now

    def state_dict(self) -> dict[str, Tensor]:
        numbers = self._last_time, self._last_matched, self._encoded_regions
        return {
            "background.pictures": torch.from_numpy(np.stack([self._view, self._encoded])),
            "background.numbers": torch.tensor(numbers, dtype=torch.float64),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._view, self._encoded = state["background.pictures"].numpy()
        self._last_time, self._last_matched, regions = state["background.numbers"].tolist()
        self._encoded_regions = int(regions)


def _changed_pixels(image: RGBImage, other: RGBImage) -> Mask:
    """Marks the pixels that differ, ignoring a change of exposure and isolated specks."""
    change = image.astype(np.int16) - other
    change -= np.median(change[::4, ::4], axis=(0, 1)).astype(np.int16)
    red, green, blue = np.abs(change).transpose(2, 0, 1) > _MIN_CONTRAST
    return np.asarray(scipy.ndimage.binary_opening(red | green | blue, np.ones((2, 2))))


def _outline_contrast(image: RGBImage, mask: Mask) -> float:
    levels = image.astype(np.int16)
    steps = (np.diff(levels, axis=axis)[np.diff(mask, axis=axis)] for axis in (0, 1))
    return float(sum(np.abs(each).sum() for each in steps))


class BackgroundEmbedding:
    """Finds the usual view by a majority vote over time (Boyer-Moore).

    Seconds spent on the view add to its margin, others subtract, and at zero it is replaced.
    """

    def __init__(self) -> None:
        self._view: Floats = np.empty(0, np.float32)
        self._last_embedding = self._view
        self._margin = self._last_time = 0.0

    def settled(self) -> Floats | None:
        """The background's unit embedding, once its margin is large enough."""
        return self._unit() if self._margin >= SETTLED_SECONDS else None

    def is_crossed_by(self, time: float, embedding: Floats) -> bool:
        """Updates the model, and says whether the stream leaves the usual view or returns to it."""
        last_embedding, seconds = self._last_embedding, time - self._last_time
        self._last_embedding, self._last_time = embedding, time
        if not last_embedding.size:
            self._view = embedding
            return False
        if self._matches(last_embedding):
            share = np.float32(seconds / (self._margin + seconds + 1e-9))
            self._view = self._view + (last_embedding - self._view) * share
            self._margin = min(self._margin + seconds, _MAX_MARGIN_SECONDS)
        elif seconds <= self._margin:
            self._margin -= seconds
        else:
            self._view = last_embedding
            self._margin = min(seconds - self._margin, _MAX_MARGIN_SECONDS)
        is_settled = self._margin >= SETTLED_SECONDS
        return is_settled and self._matches(embedding) != self._matches(last_embedding)

    def _matches(self, embedding: Floats) -> bool:
        return float(embedding @ self._unit()) >= SAME_VIEW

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
