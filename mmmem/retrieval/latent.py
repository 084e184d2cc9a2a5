"""Reads the slots of a latent method, or the abstract tier, by a question's attention."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from mmmem.backends.models import Models
from mmmem.io.images import from_jpeg
from mmmem.memory.latent.methods import named_method
from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import pooled
from mmmem.memory.slots import Slot
from mmmem.retrieval.tiers import typical_row, within
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream


class StoredQuestion(Question):
    """A question to a stored memory, whose keyframes are used to filter and retrieve slots."""

    def __init__(self, text: str, options: Sequence[str], view: View, models: Models) -> None:
        queries = torch.tensor(models.encoder.encode_texts([text, *options]))
        super().__init__(queries, (), text, options)
        self._view, self._models = view, models

    @cached_property
    def stream(self) -> Stream:
        """The stream to read: the one with the frame that is most similar to the question."""
        return self._view.stream_of(int(self._frame_scores.argmax()))

    def in_scope(self, slots: Iterable[Slot]) -> list[Slot]:
        """Filters slots by their keyframes, since those last until the next one, unlike a slot."""
        view = self._view
        return [s for s in slots if not view.filtered or typical_row(view, s) is not None]

    def retrieve(self, count: int) -> list[Slot]:
        """The archived slots whose best frames are most like the question."""
        table, stored = self._view.table, self._view.store.latent
        if not (archive := stored.archive(self.stream)):
            return []
        ids, starts, _ = zip(*archive, strict=True)
        rows = np.flatnonzero((table.stream == self.stream.id) & (table.time < archive[-1][2]))
        owners = np.searchsorted(starts, table.time[rows], "right") - 1
        best = np.full(len(ids), -np.inf)
        np.maximum.at(best, owners[owners >= 0], self._frame_scores[rows[owners >= 0]])
        chosen = np.argsort(-best, kind="stable")[:count]
        return [stored.get(ids[index]) for index in chosen if best[index] > -np.inf]

    def frames_like(self, slots: Iterable[Slot], side: int | None) -> Iterable[Slot]:
        """Lazily yields the visual tokens of each slot's most typical keyframe."""
        view = self._view
        for slot in slots:
            row = typical_row(view, slot)
            if row is not None and (jpeg := view.store.keyframes.jpeg(int(view.table.id[row]))):
                image = from_jpeg(jpeg)
                piece = self._models.latent_llm().visual_tokens(
                    [image], [float(view.table.time[row])]
                )
                frame = Slot(piece.tokens.float(), slot.weight, slot.spans, piece.time)
                yield pooled(replace(frame, key=slot.search_key), side)

    @cached_property
    def _frame_scores(self) -> np.ndarray:
        cosines = self._view.table.embeddings(slice(None)) @ self.key.numpy()
        return np.where(self._view.inside, cosines, -np.inf)

    @torch.no_grad()
    def readable_slots(self) -> list[Slot]:
        """What the stream's latent method reads for the question, or else its abstract tier."""
        store, stream = self._view.store, self.stream
        if (name := stream.settings.latent.method) is None:
            return within(self._view, store.states.slots(stream))
        tiers = store.latent.loaded(stream, self._models)
        is_empty = not tiers and not store.latent.archive(stream, 1)
        return [] if is_empty else self.in_scope(named_method(name).read(tiers, self))
