"""What mmmem asks of a model. Any object with these methods can stand in for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from mmmem.types import Block, Clip, Floats, Piece

if TYPE_CHECKING:
    from torch import Tensor

    from mmmem.types import Box, Passage, RGBImage


Prompt = Sequence["str | RGBImage | Clip"]
"""In the order in which the model reads them. Only a `LatentLLM` gets a clip."""


@dataclass(frozen=True)
class EncoderIdentity:
    """What decides whether two keys can be compared. Device and precision do not."""

    backend: str
    model: str
    revision: str
    """A commit on the Hub, or the digest of a local folder's weights."""
    preprocessing: str

    def is_compatible(self, other: EncoderIdentity) -> bool:
        # The name is left out, so that a folder of weights may move.
        mine = self.backend, self.revision, self.preprocessing
        return mine == (other.backend, other.revision, other.preprocessing)

    def __str__(self) -> str:
        return f"{self.model}@{self.revision[:8]} ({self.backend})"


class Encoder(Protocol):
    """An image-text model: pictures and texts become unit vectors in one space."""

    @property
    def identity(self) -> EncoderIdentity: ...

    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        """Keys [pictures, width] and patch grids [pictures, rows, columns, channels]."""

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Keys [texts, width]."""


class VideoLLM(Protocol):
    @property
    def name(self) -> str: ...

    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        """The reply. `on_text` gets it piece by piece while it is written."""

    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        """A reply for each picture on its own."""

    def count_tokens(self, prompt: Prompt) -> int: ...

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        """[endings, labels]: after the prompt and each ending, each label's log-probability."""


class LatentLLM(VideoLLM, Protocol):
    """A video-LLM that also reads clips."""

    revision: str
    frames_per_grid: int

    def value(self, images: Sequence[RGBImage], times: Sequence[float]) -> Piece:
        """Of up to `frames_per_grid` frames in a row."""

    def read_on(
        self, context: Sequence[Block], pieces: Sequence[Piece]
    ) -> tuple[list[Block], Callable[[], Tensor]]:
        """A block for each piece, and a pass that gives a reply's attention to every token."""


class VoiceDetector(Protocol):
    step: int

    def probabilities(self, samples: Floats) -> Floats:
        """For each `step` of the next samples, that someone speaks in it."""


class Transcriber(Protocol):
    name: str

    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        """Of up to 30 s at 16 kHz. Without a `language`, it takes the `usual` one when in doubt."""


class ScreenReader(Protocol):
    name: str

    def lines(self, image: RGBImage) -> list[str]: ...


class SentenceEncoder(Protocol):
    name: str

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Keys [texts, width] of unit length, near one another where the texts mean the same."""


class Detection(NamedTuple):
    label: str
    box: Box
    score: float


class Detector(Protocol):
    name: str

    def detect(self, image: RGBImage, least_score: float) -> list[Detection]: ...


class VisualTokenCache(Protocol):
    """Keeps what a video-LLM made of a picture. It may forget."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, value: bytes) -> None: ...
