"""The abstract tier: a stream of any length in a fixed number of slots."""

from dataclasses import replace

from torch import Tensor

from mmmem.memory.policies import Policy
from mmmem.memory.slots import NO_POSE, Slot, Span, slots_from_tensors, slots_to_tensors
from mmmem.values import Frame


class AbstractTier:
    """The newest key has the last slot to itself, since its weight is still growing."""

    def __init__(self, size: int, policy: Policy, stream: int) -> None:
        self._size = size
        self._policy = policy
        self._stream = stream
        self.slots: list[Slot] = []

    def add(self, frame: Frame, key: Tensor) -> None:
        span = Span(self._stream, frame.time, frame.time)
        pose = tuple(frame.pose.numbers()) if frame.pose else NO_POSE
        newest = Slot(key, 0.0, (span,), frame.time, pose)
        self.slots = [*self._policy(self.slots, self._size - 1), newest]

    def hold_until(self, time: float) -> None:
        if self.slots:
            newest = self.slots[-1]
            span = Span(self._stream, newest.time, time)
            self.slots[-1] = replace(newest, weight=time - newest.time, spans=(span,))

    def state_dict(self) -> dict[str, Tensor]:
        return slots_to_tensors(self.slots)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.slots = slots_from_tensors(state)
