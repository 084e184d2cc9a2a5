"""A latent method on tensors that the caller has, with no store."""

from typing import TYPE_CHECKING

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
        self._end = 0.0

    def write(self, tokens: Tensor, embeddings: Tensor, time: Tensor | None = None) -> None:
        """Takes the stream's next frames.

        Args:
            tokens: [frames, rows, columns, width]: the visual tokens of each.
            embeddings: [frames, width of the queries], by which questions find them.
            time: [frames], in seconds. By default they are one sampling period apart.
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
        self._end, side = times[-1] + self._period, self.tiers.settings.frame_side
        ends = [*times[1:], self._end]
        frames = [
            pooled(Slot(grid, end - start, (Span(0, start, end),), start, key=key), side)
            for grid, key, start, end in zip(tokens, embeddings, times, ends, strict=True)
        ]
        self._method.write(self.tiers, frames)

    def read(self, query: Tensor) -> list[Slot]:
        """Returns the slots that the method gives a question, in time order, within its budget.

        `query` is the question's embedding, in the space of those that were written.
        """
        if not (self.tiers or self.tiers.archived):
            return []
        question = Question(query[None], self.tiers.archived)
        slots = question.by_attention(self._method.read(self.tiers, question))
        return sorted(within_budget(slots, self.tiers.settings.tokens), key=lambda slot: slot.time)
