"""The part of a frame that the tracker encodes, as patches and as finer cells for the mask."""

import math
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from mmmem.memory.tracking.patch_memory import Patches
from mmmem.types import Box, Mask, RGBImage

Vector = NDArray[np.float64]
"""An x and a y, in pixels."""
_CELLS, _COLOUR_LEVELS = 4, 5
_ENLARGEMENT, _FEW_PATCHES, _LEAST_PATCHES = 1.6, 100, 4
_SHARE_OF_COLOUR = 0.45
"""In a key. The features alone make every pedestrian look like the one that is followed."""


class PatchEncoder(Protocol):
    patch_side: int

    def patches(self, image: RGBImage) -> Tensor:
        """Features [rows, columns, width] of an image whose sides are multiples of a patch's."""


class Window(NamedTuple):
    corner: NDArray[np.int_]
    size: NDArray[np.int_]
    keys: Tensor
    """[patches, width]."""
    colours: Tensor
    """[bins, rows of cells, columns of cells]: each cell's share in each colour."""

    @classmethod
    def of(
        cls, image: RGBImage, centre: Vector, extent: Vector, encoder: PatchEncoder, patches: int
    ) -> "Window":
        size, side = np.minimum(extent, image.shape[1::-1]).round().astype(int), encoder.patch_side
        corner = (centre - size / 2).round().clip(0, image.shape[1::-1] - size).astype(int)
        # A small window is enlarged only a little, unless too few patches would then show it.
        patches = min(patches, max(_FEW_PATCHES, size.prod() * (_ENLARGEMENT / side) ** 2))
        scale = math.sqrt(patches / size.prod())
        columns, rows = (size * scale).round().clip(_LEAST_PATCHES).astype(int).tolist()
        (left, top), (right, bottom) = corner, corner + size
        cut = Image.fromarray(image[top:bottom, left:right])
        features = encoder.patches(np.array(cut.resize((columns * side, rows * side))))
        small = cut.resize((columns * _CELLS, rows * _CELLS), Image.Resampling.BILINEAR)
        colours = _colour_bins(torch.tensor(np.array(small)).permute(2, 0, 1) / 255)
        histograms = functional.avg_pool2d(colours, _CELLS).sqrt().flatten(1).T
        parts = (features.flatten(0, 1), 1 - _SHARE_OF_COLOUR), (histograms, _SHARE_OF_COLOUR)
        keys = torch.cat([functional.normalize(each) * share**0.5 for each, share in parts], dim=1)
        return cls(corner, size, keys, colours)

    @property
    def cell_size(self) -> Vector:
        return np.asarray(self.size / self.colours.shape[:0:-1])

    def places(self) -> Vector:
        """The centre of each cell, as [rows, columns, 2]."""
        axes = (np.arange(count) + 0.5 for count in self.colours.shape[:0:-1])
        return np.asarray(self.corner + np.stack(np.meshgrid(*axes), axis=2) * self.cell_size)

    def cells_of(self, mask: Mask) -> Tensor:
        (left, top), (right, bottom) = self.corner, self.corner + self.size
        cut = torch.tensor(mask[top:bottom, left:right])[None].float()
        rows, columns = self.colours.shape[1:]
        return functional.adaptive_avg_pool2d(cut, (rows, columns))[0]

    def mask_of(self, cells: Tensor, shape: tuple[int, ...]) -> Mask:
        (left, top), (width, height) = self.corner, self.size.tolist()
        resized = functional.interpolate(cells[None, None], (height, width), mode="bilinear")
        mask = np.zeros(shape[:2], bool)
        mask[top : top + height, left : left + width] = resized[0, 0].numpy() >= 0.5
        return mask

    def patches(self, cells: Tensor) -> Patches:
        return Patches(self.keys, functional.avg_pool2d(cells[None].float(), _CELLS).flatten())

    def refined(self, values: Tensor) -> Tensor:
        """Scales the patches' values up to cells, and moves their edge to where colours change."""
        cells, bins = _enlarged(values.view(1, len(self.colours[0]) // _CELLS, -1)), self.colours

        def around(each: Tensor) -> Tensor:
            return _enlarged(functional.avg_pool2d(functional.avg_pool2d(each, _CELLS), 3, 1, 1))

        share = around(cells)[0].clamp(0.02, 0.98)
        inside, outside = ((around(bins * each) * bins).sum(0) for each in (cells, 1 - cells))
        odds = (inside / share + 0.01) / (outside / (1 - share) + 0.01)
        return (cells[0].logit(0.01) + odds.log()).sigmoid()

    def object_in(self, box: Tensor) -> Tensor:
        """Of the cells of a box, those that are unlike everything outside it."""
        shares = self.patches(box).values
        is_inside, is_outside = shares > 0.3, shares < 0.1
        if not (is_outside.any() and is_inside.sum() > 2):
            return box
        cosines = self.keys @ self.keys.T
        nearest = cosines[:, is_outside].topk(min(3, int(is_outside.sum())), dim=1).values
        apart = 1 - nearest.mean(dim=1)
        low, high = apart[is_inside].quantile(torch.tensor([0.1, 0.8]))
        values = ((apart - low) / (high - low + 1e-6)).clamp(0, 1) * is_inside
        neighbours = (cosines / 0.1).fill_diagonal_(-math.inf).softmax(dim=1)
        for _ in range(2):
            values = neighbours @ values
            values = (1.3 * values / (values.max() + 1e-6)).clamp(max=1) * is_inside
        found = self.refined(values) * box
        return found if (found >= 0.5).sum() >= 0.05 * box.sum() else box


def _enlarged(patches: Tensor) -> Tensor:
    return functional.interpolate(patches[None], scale_factor=_CELLS, mode="bilinear")[0]


def _colour_bins(colours: Tensor) -> Tensor:
    levels = torch.arange(_COLOUR_LEVELS)[:, None, None]
    shares = (1 - (colours[:, None] * (_COLOUR_LEVELS - 1) - levels).abs()).clamp(0)
    return torch.flatten(shares[0, :, None, None] * shares[1, :, None] * shares[2], 0, 2)


def mask_of_box(box: Box, shape: tuple[int, ...]) -> Mask:
    mask, edges = np.zeros(shape[:2], bool), np.multiply(box, shape[1::-1] * 2)
    (left, top), (right, bottom) = np.floor(edges[:2]).astype(int), np.ceil(edges[2:]).astype(int)
    mask[top:bottom, left:right] = True
    return mask


def box_of(mask: Mask) -> Box:
    centre, size = bounds_of(mask)
    edges = np.append(centre - size / 2, centre + size / 2) / (mask.shape[::-1] * 2)
    return tuple(edges.round(4).tolist())


def bounds_of(mask: Mask) -> tuple[Vector, Vector]:
    """The centre and the size of the box around a mask."""
    low, high = np.array([np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (0, 1)]).T
    return (low + high + 1) / 2, (high + 1 - low).astype(float)
