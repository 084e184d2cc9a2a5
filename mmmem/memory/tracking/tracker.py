"""Follows one object by propagating its mask through a `PatchMemory`.

Only a window around the object is encoded, so a far person gets as many patches as a near car.
While the object is hidden, the window goes on at its speed, and the whole frame is searched too.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from mmmem.config.settings import TrackSettings
from mmmem.memory.tracking.patch_memory import Patches, PatchMemory
from mmmem.memory.tracking.window import PatchEncoder, Vector, Window, bounds_of, mask_of_box
from mmmem.types import Box, Mask, RGBImage

_MARGIN, _LEAST_EXTENT = 0.6, 32
_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_SEARCHES, _COASTING_SECONDS = 0.3, (0.5, 2), 1.5
_SECONDS_OF_SPEED, _SECONDS_OF_SIZE, _CROWDED_SECONDS, _RATE_IN_A_CROWD = 0.25, 0.5, 1.5, 0.15
# These are shares of the object's usual area.
_TO_STAY, _TO_RETURN, _PARTLY_HIDDEN, _TO_WRITE, _OF_A_RIVAL, _MERGED = (
    0.12,
    0.3,
    0.7,
    0.6,
    0.1,
    1.4,
)
# These are shares of its size, by which its mask may reach beyond its usual box.
_REACH, _REACH_IN_A_CROWD = 0.35, 0.08
_LIKE_NEARBY, _LIKE_ELSEWHERE, _PLACES_TRIED = 0.6, 0.78, 2


class _Found(NamedTuple):
    mask: Mask
    patches: Patches
    """Those that are surely the object or surely not."""
    likeness: float
    """The mean cosine of the object's patches to their nearest in the memory."""
    is_crowded: bool
    """Whether something else in the window looks like it."""
    is_merged: bool


class Tracker:
    def __init__(self, encoder: PatchEncoder, settings: TrackSettings) -> None:
        self._encoder, self._settings = encoder, settings

    def start(self, image: RGBImage, time: float, prompt: Box | Mask) -> Mask:
        mask = prompt if isinstance(prompt, np.ndarray) else mask_of_box(prompt, image.shape)
        (self._centre, self._size), self._velocity = bounds_of(mask), np.zeros(2)
        window, settings = self._window(image, self._centre), self._settings
        cells = window.cells_of(mask)
        if mask is not prompt:
            inner = mask & window.mask_of(cells := window.object_in(cells), image.shape)
            mask = inner if inner.any() else mask
        self._area, self._seen, self._written = float(mask.sum()), time, time
        self._crowded = self._searched = -math.inf
        self._last: Patches | None = window.patches(cells)
        sizes = settings.frames, settings.prototypes
        self.memory = PatchMemory(window.patches(cells), settings.eviction, *sizes)
        return mask

    def follow(self, image: RGBImage, time: float) -> Mask | None:
        """A frame from before the start is searched as a whole."""
        elapsed, was_hidden = time - self._seen, self._last is None
        if elapsed > 0 and (elapsed <= _COASTING_SECONDS or not was_hidden):
            expected = self._centre + self._velocity * min(elapsed, _COASTING_SECONDS)
            found = self._look(image, time, expected, 0.25 + 2.5 * elapsed)
            is_back = found.likeness >= _LIKE_NEARBY and self._share(found) >= _TO_RETURN
            if is_back if was_hidden else self._share(found) >= _TO_STAY:
                return self._go_on(found, time, expected)
        self._last = None
        # The longer it is away, the less often it is searched for.
        pause = np.clip(abs(elapsed) / 10, *_SECONDS_BETWEEN_SEARCHES)
        return None if 0 <= time - self._searched < pause else self._search(image, time)

    def _share(self, found: _Found) -> float:
        return float(found.mask.sum() / self._area)

    def _window(self, image: RGBImage, centre: Vector) -> Window:
        extent = (self._size + 2 * _MARGIN * np.sqrt(self._size.prod())).clip(_LEAST_EXTENT)
        return Window.of(image, centre, extent, self._encoder, self._settings.patches)

    def _search(self, image: RGBImage, time: float) -> Mask | None:
        """Looks closely at the places of the whole frame that are most like the object."""
        self._searched, whole = time, np.array(image.shape[1::-1], float)
        window = Window.of(image, whole / 2, whole, self._encoder, 2 * self._settings.patches)
        values, likeness = self.memory.read(window.keys)
        worth, places = self._held(window, window.refined(values * likeness)), window.places()
        for _ in range(_PLACES_TRIED):
            place = places.reshape(-1, 2)[worth.argmax()]
            worth[(abs(places - place) < self._size).all(axis=2)] = 0
            found = self._look(image, time, place, 1)
            if found.likeness >= _LIKE_ELSEWHERE and self._share(found) >= _TO_RETURN:
                self._centre, self._velocity = bounds_of(found.mask)[0], np.zeros(2)
                self._seen, self._written, self._last = time, time, found.patches
                return found.mask
        return None

    def _held(self, window: Window, cells: Tensor) -> Vector:
        """For each cell, how much of the object a box of its size around that cell holds."""
        blur = (self._size / window.cell_size)[::-1] / 4
        return np.asarray(scipy.ndimage.gaussian_filter(cells.numpy(), blur, mode="constant"))

    def _look(self, image: RGBImage, time: float, expected: Vector, doubt: float) -> _Found:
        """`doubt` is how far from `expected` it may be, in multiples of its size."""
        window = self._window(image, expected)
        values, likeness = self.memory.read(window.keys, self._last)
        cells, places = window.refined(values), window.places()
        prior = np.exp(-((places - expected) ** 2).sum(axis=2) / self._size.prod() / doubt**2 / 2)
        centre = places.reshape(-1, 2)[(self._held(window, cells) * prior).argmax()]
        beyond = (abs(places - centre) / self._size - 0.5).max(axis=2)
        own, rivals = _own_and_rivals(cells.numpy() >= 0.5, beyond)
        share_of_a_cell = window.cell_size.prod() / self._area
        is_crowded = rivals.sum() * share_of_a_cell > _OF_A_RIVAL
        is_crowded |= own.sum() * share_of_a_cell > _MERGED
        is_wary = is_crowded or abs(time - self._crowded) < _CROWDED_SECONDS
        rivals = scipy.ndimage.binary_dilation(rivals, iterations=2) & ~own
        kept = (beyond < (_REACH_IN_A_CROWD if is_wary else _REACH)) & ~rivals
        cells = cells * torch.tensor(kept)
        patches = window.patches(cells >= 0.5)
        # A doubtful patch is left out, or its error would grow with every frame. A rival stays in,
        # so that the memory learns to tell it from the object.
        is_rival = window.patches(torch.tensor(rivals)).values > 0.4
        is_sure = (patches.values >= 0.5) | (values <= 0.1) | is_rival
        return _Found(
            window.mask_of(cells, image.shape),
            patches.rows(is_sure.nonzero()[:, 0]),
            float(likeness @ patches.values / patches.values.sum().clamp(min=1e-6)),
            bool(is_crowded),
            bool((own & ~kept).sum() > 0.15 * own.sum()),
        )

    def _go_on(self, found: _Found, time: float, expected: Vector) -> Mask:
        """Among look-alikes the size is nearly held, and the motion counts as much as the mask."""
        (centre, size), share, elapsed = (
            bounds_of(found.mask),
            self._share(found),
            time - self._seen,
        )
        self._crowded = time if found.is_crowded else self._crowded
        is_wary = abs(time - self._crowded) < _CROWDED_SECONDS
        if is_wary and self._last and (found.is_merged or share < _PARTLY_HIDDEN):
            centre = (expected + centre) / 2
        change = (centre - self._centre) / elapsed - self._velocity
        self._velocity += -math.expm1(-elapsed / _SECONDS_OF_SPEED) * change
        pace = min(elapsed, 0.2) * (_RATE_IN_A_CROWD if is_wary else 1)
        rate = -math.expm1(-pace / _SECONDS_OF_SIZE)
        self._size, self._area = self._size * (size / self._size) ** rate, self._area * share**rate
        self._centre, self._seen, self._last = centre, time, found.patches
        is_clear = not found.is_merged and _TO_WRITE < share < 1 / _TO_WRITE
        if is_clear and time - self._written >= _SECONDS_BETWEEN_WRITES and len(found.patches.keys):
            self.memory.write(Patches(found.patches.keys, found.patches.values))
            self._written = time
        return found.mask


def _own_and_rivals(is_like_it: Mask, beyond: Vector) -> tuple[Mask, Mask]:
    """A connected part that lies mostly outside the object's box is something else."""
    parts, count = scipy.ndimage.label(is_like_it)
    inside = np.bincount(parts[beyond < 0.05], minlength=count + 1)
    rivals = is_like_it & (inside < 0.35 * np.bincount(parts.ravel()))[parts]
    return is_like_it & ~rivals, rivals
