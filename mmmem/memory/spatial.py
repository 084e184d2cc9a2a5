"""The spatial tier: the newest frames in full, first in, first out."""

from collections import deque
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmmem.memory.slots import NO_POSE
from mmmem.pictures import Picture
from mmmem.values import Frame


@dataclass(frozen=True, eq=False)
class Recent:
    """Pictures and grids are not part of the saved state, and are None after loading it."""

    time: float
    pose: tuple[float, ...]
    key: Tensor
    grid: Tensor | None = None
    picture: Picture | None = None


class SpatialQueue:
    def __init__(self, size: int) -> None:
        self.entries: deque[Recent] = deque(maxlen=size)

    def add(self, frame: Frame, key: Tensor, grid: Tensor | None) -> None:
        self.entries.append(Recent(frame.time, NO_POSE, key, grid))
        self.refresh(frame)

    def refresh(self, frame: Frame) -> None:
        """An unchanged frame stands in for the newest, so that "now" is now."""
        pose = tuple(frame.pose.numbers()) if frame.pose else NO_POSE
        self.entries[-1] = replace(
            self.entries[-1], time=frame.time, pose=pose, picture=frame.picture
        )

    def state_dict(self) -> dict[str, Tensor]:
        keys = [entry.key for entry in self.entries]
        rows = [[entry.time, *entry.pose] for entry in self.entries]
        return {
            "spatial.keys": torch.stack(keys) if keys else torch.empty(0, dtype=torch.float32),
            "spatial.entries": torch.tensor(rows, dtype=torch.float64),
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        rows = zip(state["spatial.keys"], state["spatial.entries"].tolist(), strict=True)
        self.entries.clear()
        self.entries.extend(Recent(time, tuple(pose), key) for key, (time, *pose) in rows)
