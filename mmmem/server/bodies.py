"""The JSON bodies of requests, and their validation."""

import io
from typing import Any

import numpy as np
from PIL import Image
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from mmmem.errors import InputError
from mmmem.io.images import as_image
from mmmem.sources.live import PendingFrame
from mmmem.types import NameKind, Pose, RGBImage

MAX_PIXELS = 4096 * 4096
_FORMATS = "JPEG", "PNG", "WEBP", "PPM"


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Question(Body):
    question: str
    options: list[str] = []
    after: float | str | None = None
    before: float | str | None = None
    source: str | list[str] | None = None
    pictures: bool = False
    stream: bool = False
    conversation: str | None = Field(None, min_length=1, max_length=100)


class Search(Body):
    q: str | None = None
    image: Base64Bytes | None = None
    k: int = 5
    after: float | str | None = None
    before: float | str | None = None
    source: str | list[str] | None = None
    always: bool = False
    pictures: bool = False

    def picture(self) -> RGBImage | None:
        return None if self.image is None else _decoded(self.image)


class NewNote(Body):
    text: str
    source: str
    at: float | str | None = None
    until: float | str | None = None
    correct: bool = False


class NewTrack(Body):
    text: str | None = None
    at: float | str | None = None
    box: tuple[float, float, float, float] | None = None
    after: float | str | None = None
    before: float | str | None = None
    source: str | None = None


class NewExample(Body):
    name: str
    image: Base64Bytes | None = None
    after: float | str | None = None
    before: float | str | None = None
    source: str | None = None
    kind: NameKind | None = None
    wrong: bool = False

    def pictures(self) -> list[RGBImage]:
        return [] if self.image is None else [_decoded(self.image)]


class NewStandingQuestion(Body):
    question: str
    source: str | None = Field(None, max_length=200)
    confirm: bool = False


class SentPose(Body):
    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float] = (0, 0, 0, 1)
    world: str = Field("world", min_length=1, max_length=200)


class SentDepth(Body):
    width: int = Field(ge=1)
    height: int = Field(ge=1)
    data: Base64Bytes
    """Metres as little-endian float32, row by row."""

    def metres(self) -> Any:
        if len(self.data) != 4 * self.width * self.height:
            raise InputError("the depth's data must be width x height float32 numbers")
        return np.frombuffer(self.data, "<f4").reshape(self.height, self.width)


class SentFrame(Body):
    image: Base64Bytes
    source: str = "camera"
    time: float | None = Field(None, ge=0)
    pose: SentPose | None = None
    depth: SentDepth | None = None
    intrinsics: list[float] | list[list[float]] | None = None

    def as_pending(self) -> PendingFrame:
        return PendingFrame(
            _decoded(self.image),
            stream_time=self.time,
            pose=Pose(**self.pose.model_dump()) if self.pose else None,
            depth=self.depth and self.depth.metres(),
            intrinsics=self.intrinsics,
        )


def _decoded(content: bytes) -> RGBImage:
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                return as_image(image)
    except Image.DecompressionBombError:
        pass
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"the image is no whole {', '.join(_FORMATS)} file") from None
    raise InputError(f"the image has over {MAX_PIXELS:,} pixels; scale it down")
