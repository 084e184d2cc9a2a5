"""The visual tiers of one stream: a `StreamMemory` of one row, with its events and its places."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mmmem.config.settings import StreamSettings
from mmmem.errors import InputError
from mmmem.memory.events import OpenEvent
from mmmem.memory.policies import NamedPolicy, Policy, consolidate_streams
from mmmem.memory.slots import Slot, Slots, Span, in_stream, slots_from_tensors, slots_to_tensors
from mmmem.memory.spatial.places import PlaceGraph
from mmmem.memory.stream_memory import StreamMemory, StreamState
from mmmem.memory.tokens import PLACES, Row, Tokens, as_tokens, tier_sizes
from mmmem.types import Features, Frame


class Hierarchy:
    """The tiers of one stream in RAM, bounded whatever its length. It keeps no keyframes.

    Args:
        settings: The sizes of the tiers and the policy, as `load_settings` gives them.
        stream: The number that the slots' spans carry.
        policy: A consolidation policy in place of the one that the settings name.
    """

    def __init__(
        self, settings: StreamSettings, stream: int = 0, policy: Policy | None = None
    ) -> None:
        self._settings, self._stream = settings, stream
        self._policy = policy or NamedPolicy(settings.abstract.policy)
        self.frames: deque[Features] = deque(maxlen=settings.spatial.frames)
        """The frames of the FIFO that were written here, with their images and patch grids."""
        self._sizes = settings.spatial.frames, settings.abstract.slots
        self._state: StreamState | None
        self._unchanged: Frame | None
        self.reset()

    def reset(self) -> None:
        """Empties every tier."""
        self.event = OpenEvent(self._settings.episodic)
        self.places = PlaceGraph(self._settings.places)
        self._restore([], [])

    @property
    def recent(self) -> list[Slot]:
        """The FIFO, oldest first."""
        return state.recent.row(0) if (state := self._current()) else []

    @property
    def slots(self) -> list[Slot]:
        """The consolidated slots."""
        return in_stream(state.slots.row(0), self._stream) if (state := self._current()) else []

    def write(self, features: Features) -> int:
        """Takes the `features` of the stream's next frame, and returns the number of its event.

        Their `key` may have any dtype and device, and gradients reach it from `tokens`. A frame
        without one has not changed, so its duration is added to the newest slot.
        """
        frame, embedding = features.frame, features.key
        if embedding is None:
            if self._state is None:
                raise InputError("the first frame of a stream needs a key; encode it")
            self._unchanged = frame
            if self.frames:
                self.frames[-1] = replace(self.frames[-1], frame=frame)
        elif embedding.ndim != 1:
            raise InputError("a Hierarchy holds one stream; give batches to mmmem.StreamMemory")
        else:
            self._state = self._written(self._current(), frame, embedding, changed=True)
            self.frames.append(features)
            plain = embedding.detach().to("cpu", torch.float32, copy=True)
            self.event.add(frame.time, plain, bool(features.crops), frame.gap is not None)
            self.places.add(frame, plain)
        return self.event.number

    def tokens(self, width: int, things: Sequence[Row] = ()) -> Tokens:
        """Returns the tiers at a fixed size.

        Args:
            width: The length of an embedding, which an empty memory cannot know.
            things: The feature, time and pose of each thing that is to have a row.
        """
        places = self.places.features()
        return as_tokens(self.recent, self.slots, self._settings, width, places, things)

    def attend(self, attention: Tensor) -> None:
        """Records a reader's `attention` over the rows of `tokens`.

        When the graph of places is full, the least attended place is evicted.
        """
        if self._settings.places.tokens:
            first = sum(tier_sizes(self._settings)[:PLACES])
            self.places.attend(attention.detach().cpu()[first:])

    def continue_from(self, earlier: "Hierarchy", time: float) -> None:
        """Puts the slots and events of the `earlier` part, which lasts until `time`, first."""
        if slots := earlier.slots:
            span = Span(self._stream, slots[-1].time, time)
            slots[-1] = replace(slots[-1], weight=time - span.start, spans=(span,))
        slots = consolidate_streams([slots, self.slots], self._settings.abstract)
        self._restore(self.recent, slots)
        self.event.number += earlier.event.number + 1

    def shrink(self, slots: int) -> bool:
        """Keeps so many `slots` and one frame of the FIFO, and tells whether there were more."""
        if had_more := len(self.slots) > slots or len(self.recent) > 1:
            self._restore(self.recent[-1:], self._policy(self.slots, slots))
        return had_more

    def state_dict(self) -> dict[str, Tensor]:
        """Returns its state as plain tensors on the CPU, without images and patch grids."""
        recent = slots_to_tensors(self.recent)
        entries = recent["abstract.slots"].view(-1, 9)[:, 1:].contiguous()
        fifo = {"spatial.keys": recent["abstract.means"], "spatial.entries": entries}
        others = self.event.state_dict() | self.places.state_dict()
        return fifo | slots_to_tensors(self.slots) | others

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Goes on from a `state` that `state_dict` gave."""
        rows = zip(state["spatial.keys"], state["spatial.entries"].tolist(), strict=True)
        recent = [Slot(embedding, 0, (), time, tuple(pose)) for embedding, (time, *pose) in rows]
        slots, most = slots_from_tensors(state), self._settings.abstract.slots
        slots = self._policy(slots, most) if len(slots) > most else slots
        self._restore(recent[-self._settings.spatial.frames :], slots)
        self.event.load_state_dict(state)
        self.places.load_state_dict(state)

    def _current(self) -> StreamState | None:
        """Of a run of unchanged frames only the last matters, so it waits until it is needed."""
        if self._state and (frame := self._unchanged):
            ignored = self._state.recent.mean[0, 0]
            self._state, self._unchanged = self._written(self._state, frame, ignored, False), None
        return self._state

    def _written(
        self, state: StreamState | None, frame: Frame, embedding: Tensor, changed: bool
    ) -> StreamState:
        return StreamMemory(len(embedding), *self._sizes, self._policy, spans=True).forward(
            embedding[None, None],
            [frame.time],
            state and state.to(embedding.device, embedding.dtype),  # a loaded one is on the CPU
            pose=[frame.pose.numbers()] if frame.pose else None,
            duration=frame.duration,
            changed=None if changed else [[False]],
            gap=None if frame.gap is None else [[True]],
        )

    def _restore(self, recent: Sequence[Slot], slots: Sequence[Slot]) -> None:
        self.frames.clear()
        self._state = self._unchanged = None
        if recent and slots:
            fifo = Slots.of([recent], self._sizes[0])
            held = Slots.of([in_stream(slots, 0)], self._sizes[1])
            self._state = StreamState(replace(fifo, spans=None), held, fifo.time[:, -1])
