"""How a family of models lays out texts, token grids and KV blocks. Each adapter fills it in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from mmmem.backends.adapters.decoder import Run
from mmmem.backends.hub import quiet_transformers
from mmmem.types import Block, Clip, Piece, RGBImage

Part = str | Piece | Block


class Layout(ABC):
    frames_per_grid = 1
    position_axes = 1
    side_inputs = 0
    """How many further vectors are concatenated to each visual token's embedding."""

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.video_mark: str = processor.video_token
        """The placeholder for a video in the chat template."""

    @abstractmethod
    def encode(self, images: Sequence[RGBImage]) -> Tensor:
        """Encodes `frames_per_grid` frames as a grid [rows, columns, width] of visual tokens."""

    def video_inputs(self, images: Sequence[RGBImage]) -> Any:
        prepare = self.processor.video_processor
        with quiet_transformers():
            inputs = prepare([list(images)], do_sample_frames=False, return_tensors="pt")
        return inputs.to(self.model.device, self.model.dtype)

    def time_of(self, times: Sequence[float]) -> float:
        return times[0]

    def opening(self, clip: Clip) -> list[Part]:
        return []

    def frame(self, piece: Piece) -> list[Part]:
        return [piece]

    def closing(self) -> list[Part]:
        return []

    def positions(self, pieces: Sequence[Piece]) -> Tensor:
        """The position ids [axes, tokens], from 0, of pieces with no text between them."""
        return torch.arange(sum(piece.tokens.shape[:2].numel() for piece in pieces))[None]

    def language_inputs(self, run: Run) -> dict[str, Any]:
        return {"inputs_embeds": run.rows[None]}

    def video(self, clip: Clip) -> list[Part]:
        frames = [part for piece in clip.pieces for part in self.frame(piece)]
        return [*(clip.blocks or self.opening(clip)), *frames, *self.closing()]

    def runs(self, parts: Iterable[Part], start: int = 0) -> list[Run]:
        """Embeds the parts as runs, each starting after the highest position so far."""
        runs = []
        for _, alike in groupby(parts, lambda p: p if isinstance(p, Block) else type(p)):
            group: list[Any] = list(alike)
            if isinstance(group[0], str):
                runs.append(self.text("".join(group), start))
            else:
                run = _block_run(group[0]) if isinstance(group[0], Block) else self._grids(group)
                runs.append(run._replace(positions=run.positions + start))
            start = runs[-1].end
        return runs

    def text(self, text: str, start: int) -> Run:
        return self.words(self.processor.tokenizer.encode(text, add_special_tokens=False), start)

    def words(self, tokens: list[int], start: int) -> Run:
        rows = self.model.get_input_embeddings()(torch.tensor(tokens, device=self.model.device))
        rows = torch.nn.functional.pad(rows, (0, self.side_inputs * rows.shape[1]))
        positions = torch.arange(start, start + len(tokens)).expand(self.position_axes, -1)
        return Run(rows, positions, torch.zeros(len(tokens), dtype=torch.bool))

    def _grids(self, pieces: Sequence[Piece]) -> Run:
        like = self.model.get_input_embeddings().weight
        rows = torch.cat([piece.tokens.flatten(0, 1).to(like) for piece in pieces])
        return Run(rows, self.positions(pieces), torch.ones(len(rows), dtype=torch.bool))


def _block_run(block: Block) -> Run:
    """Closes the gaps that eviction left in the positions, since a model's range is limited."""
    ranks = block.positions.T.unique(return_inverse=True)[1]
    return Run(block.keys_and_values, ranks, torch.zeros(len(block.positions), dtype=torch.bool))
