"""The interface of each kind of model. Any object with these methods can stand in for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from mmmem.types import Block, Clip, Floats, Piece

if TYPE_CHECKING:
    from torch import Tensor

    from mmmem.types import Box, Mask, Passage, RGBImage


Prompt = Sequence["str | RGBImage | Clip"]
"""Texts and images in the order in which the model reads them. Only a `LatentLLM` gets clips."""


@dataclass(frozen=True)
class EncoderIdentity:
    """What decides whether two embeddings can be compared. Device and precision do not."""

    backend: str
    model: str
    revision: str
    """A commit on the Hub, or the digest of a local folder's weights."""
    preprocessing: str

    def is_compatible(self, other: EncoderIdentity) -> bool:
        """Whether `other` embeds alike. The name is ignored, so a folder of weights may move."""
        mine = self.backend, self.revision, self.preprocessing
        return mine == (other.backend, other.revision, other.preprocessing)

    def __str__(self) -> str:
        return f"{self.model}@{self.revision[:8]} ({self.backend})"


class Encoder(Protocol):
    """An image-text model, which embeds images and texts as unit vectors in one space.

    If it has a true attribute `is_thread_safe`, an ingest calls it from several threads at once.
    """

    @property
    def identity(self) -> EncoderIdentity: ...

    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        """Embeds `images` as [images, width], with patch grids [images, rows, columns, width]."""

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Embeds `texts` as [texts, width]."""


class VideoLLM(Protocol):
    @property
    def name(self) -> str: ...

    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        """Replies to `prompt` in up to `max_tokens`, and streams the text to `on_text` if given."""

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        """Replies to `instruction` for each of `images` separately, in up to `max_tokens` each."""

    def count_tokens(self, prompt: Prompt) -> int:
        """The number of tokens in `prompt`, visual tokens included."""

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        """Log-probabilities [endings, labels] of `labels` after `prompt` and each of `endings`."""


class LatentLLM(VideoLLM, Protocol):
    """A video-LLM that also takes clips of visual tokens and KV blocks."""

    revision: str
    frames_per_grid: int

    def visual_tokens(self, images: Sequence[RGBImage], times: Sequence[float]) -> Piece:
        """Encodes up to `frames_per_grid` consecutive frames as one grid of visual tokens."""

    def prefill(
        self, context: Sequence[Block], pieces: Sequence[Piece]
    ) -> tuple[list[Block], Callable[[], Tensor]]:
        """Returns each piece's KV block, and a function for a reply's attention to each token."""


class VoiceDetector(Protocol):
    step: int

    def probabilities(self, samples: Floats) -> Floats:
        """The probability of speech in each `step` samples, continuing from the last call."""


class Transcriber(Protocol):
    name: str

    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        """Transcribes up to 30 s at 16 kHz. With no `language`, it takes `usual` when in doubt."""


class SoundEncoder(Protocol):
    name: str

    def encode_sound(self, samples: Floats) -> Floats:
        """A unit embedding [width] of two seconds at 16 kHz."""


class ScreenReader(Protocol):
    name: str

    def lines(self, image: RGBImage) -> list[str]:
        """The lines of text, from the top down. Several threads call it at once."""


class SentenceEncoder(Protocol):
    name: str

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Unit embeddings [texts, width], which are close where the texts mean the same."""


class Detection(NamedTuple):
    label: str
    box: Box
    score: float


class Detector(Protocol):
    name: str

    def detect(self, image: RGBImage, least_score: float) -> list[Detection]: ...


class Proposer(Protocol):
    """Finds the regions of an image that show some thing, without saying which."""

    def propose(self, image: RGBImage, text: str | None = None) -> list[tuple[Box, float]]:
        """Returns boxes with their objectness from 0 to 1, the surest first, or those of `text`."""


class ObjectTracker(Protocol):
    """Follows one object. Each call returns its mask, or None while it is hidden."""

    def start(self, image: RGBImage, time: float, prompt: Box | Mask) -> Mask | None: ...

    def follow(self, image: RGBImage, time: float) -> Mask | None: ...


class VisualTokenCache(Protocol):
    """Caches a video-LLM's visual tokens by name. It may evict any entry."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, value: bytes) -> None: ...
