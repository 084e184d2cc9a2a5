"""The change gate: a frame that looks like the last encoded one is not worth the model's time."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmmem.pictures import Picture
from mmmem.settings import GateSettings

THUMBNAIL_SIDE = 28
REGION_SIDE = 4


class ChangeGate:
    """Compares thumbnails, as a whole and in every region, so that a small thing gets through.

    The reference is the last frame that passed and not the last frame, so slow change adds up.
    """

    def __init__(self, settings: GateSettings) -> None:
        self._settings = settings
        self._reference = np.empty(0, np.uint8)

    def passes(self, picture: Picture) -> bool:
        size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
        thumbnail = np.array(Image.fromarray(picture).resize(size, Image.Resampling.BOX))
        if self._reference.size and not self._differs(thumbnail):
            return False
        self._reference = thumbnail
        return True

    def _differs(self, thumbnail: Picture) -> bool:
        change = np.abs(thumbnail.astype(np.float32) - self._reference).mean(axis=2) / 127.5
        regions = np.lib.stride_tricks.sliding_window_view(change, (REGION_SIDE, REGION_SIDE))
        return bool(
            change.mean() >= self._settings.frame_change
            or regions.mean(axis=(2, 3)).max() >= self._settings.region_change
        )

    def state_dict(self) -> dict[str, Tensor]:
        return {"gate.reference": torch.from_numpy(self._reference)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._reference = state["gate.reference"].numpy()
