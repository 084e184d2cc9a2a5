"""What a latent method may ask of a question: its attention, and the things that it retrieves.

The question's and the slots' embeddings are the queries and keys of the attention, since they
share a space without training. The tokens are its values.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mmmem.errors import InputError
from mmmem.memory.slots import Slot, precise

_SHARPNESS = 100  # about the scale at which SigLIP and CLIP were trained


class Question:
    def __init__(
        self, queries: Tensor, archived: Sequence[Slot], text: str = "", options: Sequence[str] = ()
    ) -> None:
        """`queries` are the embeddings of the text, and then of each option."""
        self.text, self.options = text, options
        self._queries, self._archived, self.key = precise(queries), archived, queries[0]

    def attention(self, slots: Sequence[Slot]) -> Tensor:
        """Sums to 1. Half of it is the options', if there are any."""
        if any(slot.search_key.shape != self.key.shape for slot in slots):
            raise InputError(
                "a slot that is read needs a `key` as wide as the question's embedding"
            )
        keys = torch.nn.functional.normalize(
            torch.stack([s.search_key for s in slots]).to(self._queries)
        )
        each = torch.softmax(_SHARPNESS * self._queries @ keys.T, dim=1)
        return (each[0] + each[1:].mean(dim=0)) / 2 if len(each) > 1 else each[0]

    def by_attention(self, slots: Sequence[Slot]) -> list[Slot]:
        """The most attended first."""
        if not slots:
            return []
        return [
            slots[index] for index in self.attention(slots).argsort(descending=True, stable=True)
        ]

    def in_scope(self, slots: Iterable[Slot]) -> list[Slot]:
        """Those that the question's filters leave."""
        return list(slots)

    def retrieve(self, count: int) -> list[Slot]:
        """The archived slots that are most like the question."""
        return self.by_attention(self._archived)[:count]

    def frames_like(self, slots: Iterable[Slot], side: int | None) -> Iterable[Slot]:
        """For each, the tokens of its most typical keyframe. Only a store keeps keyframes."""
        return ()
