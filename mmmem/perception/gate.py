"""The change gate, which skips a frame that looks like the last encoded one."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from mmmem.config.settings import GateSettings
from mmmem.perception.background import Background
from mmmem.types import Box, Floats, Frame, RGBImage

THUMBNAIL_SIDE = 28
REGION_SIDE = 4
_AT_REST_METRES, _AT_REST_DEGREES = 0.02, 1  # from one frame to the next


def thumbnail_of(image: RGBImage) -> RGBImage:
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.array(Image.fromarray(image).resize(size, Image.Resampling.BOX))


def change_between(one: RGBImage, other: RGBImage) -> Floats:
    """For each pixel, from 0 to 2."""
    return np.asarray(np.abs(one.astype(np.float32) - other).mean(axis=2) / 127.5)


def most_in_a_region(change: Floats) -> float:
    regions = np.lib.stride_tricks.sliding_window_view(change, (REGION_SIDE, REGION_SIDE))
    return float(regions.mean(axis=(2, 3)).max())


class ChangeGate:
    """Compares thumbnails as a whole and region by region, so that a small object is noticed.

    The reference is the last frame that passed and not the last frame, so slow change adds up.
    """

    def __init__(self, settings: GateSettings) -> None:
        self._settings = settings
        self._reference = np.empty(0, np.uint8)
        self._poses = np.zeros((2, 7))  # of the reference and of the last frame
        self._background = Background(settings.crops) if settings.crops else None
        self.boxes: list[Box] = []
        """The foreground regions of the last frame that passed."""

    def passes(self, frame: Frame) -> bool:
        image, pose = frame.picture, frame.pose
        if pose and self._is_between_views(np.array(pose.numbers())) and not frame.gap:
            return False
        background = None if pose else self._background
        has_news = background is not None and background.has_news(image, frame.time)
        thumbnail = thumbnail_of(image)
        if self._reference.size and not (has_news or frame.gap or self._differs(thumbnail)):
            return False
        self.boxes = background.boxes if background else []
        if background:
            background.note_encoded()
        self._reference, self._poses[0] = thumbnail, self._poses[1]
        return True

    def _is_between_views(self, pose: NDArray[np.float64]) -> bool:
        """Whether the camera is moving but still near the reference pose. Pixels cannot tell."""
        pose[3:] /= np.linalg.norm(pose[3:])
        metres, last_metres = np.linalg.norm(self._poses[:, :3] - pose[:3], axis=1)
        cosines = abs(self._poses[:, 3:] @ pose[3:]).clip(max=1)
        degrees, last_degrees = np.degrees(2 * np.arccos(cosines))
        self._poses[1] = pose
        is_moving = last_metres > _AT_REST_METRES or last_degrees > _AT_REST_DEGREES
        is_near = metres < self._settings.metres and degrees < self._settings.degrees
        return bool(is_moving and is_near)

    def _differs(self, thumbnail: RGBImage) -> bool:
        change = change_between(thumbnail, self._reference)
        return bool(
            change.mean() >= self._settings.frame_change
            or most_in_a_region(change) >= self._settings.region_change
        )

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "gate.reference": torch.tensor(self._reference),
            "gate.poses": torch.tensor(self._poses),
        } | (self._background.state_dict() if self._background else {})

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """A stream that had ended or was rebuilt has no saved gate, so the gate starts afresh."""
        if "gate.reference" not in state:
            return
        self._reference = state["gate.reference"].numpy()
        self._poses = state["gate.poses"].numpy().copy()
        if self._background:
            self._background.load_state_dict(state)
