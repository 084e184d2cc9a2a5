"""A latent method on tensors that the caller has, with no store."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mmmem.config.settings import StreamSettings
from mmmem.errors import InputError
from mmmem.memory.latent.methods import named_method
from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, pooled, within_budget
from mmmem.memory.slots import Slot, Span

if TYPE_CHECKING:
    from mmmem.backends.protocols import LatentLLM


class LatentMemory:
    """One stream's visual tokens under a latent method, in RAM. Gradients pass through it.

    Args:
        settings: Those of a latent preset, as `load_settings("ma-lmm")` gives them.
        model: The video-LLM, as `Memory.models.video_llm`. Only the methods that keep KV blocks
            need it.
    """

    def __init__(self, settings: StreamSettings, model: "LatentLLM | None" = None) -> None:
        if settings.latent.method is None:
            raise InputError("these settings name no latent.method; choose a preset such as ma-lmm")
        self._method, self._period = named_method(settings.latent.method), 1 / settings.sampling.fps
        self.tiers = Tiers(settings.latent, model)
        self._last, self._end = -math.inf, 0.0

    def write(
        self,
        tokens: Tensor,
        embeddings: Tensor,
        time: Tensor | None = None,
        end: float | None = None,
    ) -> None:
        """Takes the stream's next frames.

        Args:
            tokens: [frames, rows, columns, width]: the visual tokens of each.
            embeddings: [frames, width of the queries], by which questions find them.
            time: [frames], in seconds. By default they are one sampling period apart.
            end: When the last of them ends. By default it lasts one sampling period.
        """
        if tokens.ndim != 4 or embeddings.ndim != 2 or len(embeddings) != len(tokens):
            raise InputError(
                "give tokens as [frames, rows, columns, width], each with an embedding"
            )
        counted = [self._end + number * self._period for number in range(len(tokens))]
        if len(times := counted if time is None else list(map(float, time))) != len(tokens):
            raise InputError(f"give a time for each of the {len(tokens)} frames")
        if not times:
            return
        ends = [*times[1:], times[-1] + self._period if end is None else float(end)]
        if not all(a <= b for a, b in zip([self._last, *times], [times[0], *ends], strict=True)):
            raise InputError("the times of a stream must rise; use a new memory for another stream")
        self._last, self._end, side = times[-1], ends[-1], self.tiers.settings.frame_side
        frames = [
            pooled(Slot(grid.clone(), b - a, (Span(0, a, b),), a, key=key.clone()), side)
            for grid, key, a, b in zip(tokens, embeddings, times, ends, strict=True)
        ]
        self._method.write(self.tiers, frames)

    def read(self, query: Tensor) -> list[Slot]:
        """Returns the slots that the method gives a question, in time order, within its budget.

        `query` is the question's embedding, in the space of those that were written.
        """
        if not (self.tiers or self.tiers.archived):
            return []
        question = Question(torch.as_tensor(query).reshape(1, -1), self.tiers.archived)
        slots = question.by_attention(self._method.read(self.tiers, question))
        return sorted(within_budget(slots, self.tiers.settings.tokens), key=lambda slot: slot.time)
