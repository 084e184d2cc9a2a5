"""The frozen values that cross mmmem's layers. Times are seconds from a stream's first frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mmmem.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


TierName = Literal["spatial", "episodic", "abstract", "text", "objects", "things", "latent"]
Origin = Literal["caption", "speech", "subtitle", "screen", "note", "correction"]
SAMPLE_RATE = 16_000

RGBImage: TypeAlias = NDArray[np.uint8]

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of a picture."""

Floats = NDArray[np.float32]
TimeRange = tuple[float, float]
"""A start and an end, in seconds."""


@dataclass(frozen=True)
class Pose:
    """Takes the optical camera frame to the world frame `world`: metres, z up."""

    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float] = (0, 0, 0, 1)
    """x, y, z, w."""
    world: str = "world"

    def __post_init__(self) -> None:
        sizes = len(self.position), len(self.quaternion)
        if (
            sizes != (3, 4)
            or not all(abs(number) < 1e9 for number in self.numbers())
            or not any(self.quaternion)
        ):
            raise InputError(
                "a pose takes three coordinates below 1e9 m and a quaternion x, y, z, w"
            )

    def numbers(self) -> list[float]:
        return [float(number) for number in (*self.position, *self.quaternion)]

    @classmethod
    def of(cls, numbers: Sequence[float], world: str = "world") -> Pose:
        x, y, z, qx, qy, qz, qw = map(float, numbers)
        return cls((x, y, z), (qx, qy, qz, qw), world)


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, in pixels. The centre of the first pixel is at 0, 0."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (all(map(math.isfinite, astuple(self))) and self.fx > 0 and self.fy > 0):
            raise InputError("intrinsics take positive focal lengths fx, fy and a centre cx, cy")

    @classmethod
    def from_view(cls, degrees: float, width: int, height: int) -> Intrinsics:
        """From the field of view from left to right."""
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def scaled(self, x: float, y: float) -> Intrinsics:
        return Intrinsics(
            self.fx * x, self.fy * y, (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        )


@dataclass(frozen=True, eq=False)
class Depth:
    """Shows the same view as its frame's picture, at a size of its own."""

    metres: NDArray[np.float32] = field(repr=False)
    """Along the optical axis, [height, width]; NaN where unknown."""
    intrinsics: Intrinsics


@dataclass(frozen=True, eq=False)
class Frame:
    time: float
    picture: RGBImage = field(repr=False)
    """Upright RGB bytes, [height, width, 3]."""
    duration: float = 0.0
    """How long it is known to last. The next frame of the stream ends it in any case."""
    pose: Pose | None = None
    depth: Depth | None = None
    gap: str | None = None
    """Why frames are missing before this one, if they are."""
    features: Tensor | None = field(default=None, repr=False)
    """Its embedding, if that was computed elsewhere. The image may then be missing."""


@dataclass(frozen=True, eq=False)
class Crop:
    box: Box
    key: Tensor


@dataclass(frozen=True, eq=False)
class Features:
    """A frame and what the encoder made of it. Without a key, the gate found it unchanged."""

    frame: Frame
    key: Tensor | None = None
    """The image-text embedding, [width], of unit length."""
    grid: Tensor | None = None
    """The encoder's patch features, [rows, columns, channels]."""
    crops: tuple[Crop, ...] = ()
    """Of what differs from a fixed camera's background."""


@dataclass(frozen=True)
class Passage:
    """Words with a time: an entry of the text tier."""

    start: float
    end: float
    text: str
    origin: Origin
    language: str | None = None
    source: str = ""
    id: int | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Query:
    """What to look for, and where. A time filter is seconds into each stream, or a date."""

    text: str | None = None
    picture: RGBImage | None = field(default=None, repr=False)
    after: float | datetime | None = None
    before: float | datetime | None = None
    sources: tuple[str, ...] = ()
    near: tuple[float, ...] | None = None
    """With `radius` in metres: only frames taken this close to x, y and, if it is given, z."""
    radius: float = 0.0
    possible_dates: tuple[float, ...] = ()
    """The time filters that were bare numbers which could also be dates."""


@dataclass(frozen=True)
class Moment:
    source: str
    """The name of the stream."""
    start: float
    end: float
    time: float
    """The best instant, which `jpeg` shows."""
    at: str | None
    """The date of `time` in ISO 8601, if the stream's start is known."""
    score: float
    text: str
    """Its words, or the caption of its event; empty while there is none."""
    tier: TierName = "episodic"
    jpeg: bytes = field(default=b"", repr=False)
    pose: Pose | None = None
    """Of the camera at `time`."""
    keyframe: int | None = None
    """Names its picture for as long as the memory keeps it."""
    box: Box | None = None
    """An object, or a change before a fixed camera: left, top, right and bottom, from 0 to 1."""
    origin: Origin = "caption"
    """Of `text`."""

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "jpeg"}


@dataclass(frozen=True)
class Step:
    """One round of an agent."""

    looked_for: str
    found: list[Moment]
    """What this round added to the evidence."""
    answer: str
    confidence: float
    """From 0 to 1."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"found": [moment.to_json() for moment in self.found]}


@dataclass(frozen=True)
class Answer:
    answer: str
    choice: int | None
    """The index of the chosen option, from 0; None for an open question."""
    abstained: bool
    evidence: list[Moment]
    """A moment for each picture and passage that the model got, or for its most attended slots."""
    trace: list[Step] = field(default_factory=list)
    """Empty unless an agent answered."""

    def to_json(self) -> dict[str, Any]:
        lists: dict[str, Any] = {"evidence": self.evidence, "trace": self.trace}
        return vars(self) | {name: [each.to_json() for each in lists[name]] for name in lists}


@dataclass(frozen=True)
class SeenObject:
    id: int
    label: str
    sightings: list[Moment]
    """Each time that it was in view, oldest first, with its clearest picture and its box there."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"sightings": [moment.to_json() for moment in self.sightings]}


@dataclass(frozen=True)
class Entry:
    """One caption for all that say the same."""

    text: str
    spans: list[tuple[float, float]]


@dataclass(frozen=True)
class Chapter:
    source: str
    start: float
    end: float
    title: str
    seen: list[Entry]
    said: list[Passage]
    """The most typical of its speech, subtitles and on-screen text, and all its notes."""
    picture: Moment | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"picture": self.picture and self.picture.to_json()}


@dataclass(frozen=True)
class Summary:
    text: str
    chapters: list[Chapter]

    def to_json(self) -> dict[str, Any]:
        return {"summary": self.text, "chapters": [each.to_json() for each in self.chapters]}


@dataclass(frozen=True)
class Location:
    position: tuple[float, ...] | None
    """x, y and z in the world of `seen_from`; None if its frames had no depth."""
    seen_from: Pose
    first_time: float
    time: float
    """When it was seen there first and last, in the stream of `evidence`."""
    evidence: Moment

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"evidence": self.evidence.to_json()}


@dataclass(frozen=True)
class Place:
    source: str
    time: float
    """Of the first visit, whose key and pose it keeps."""
    last_time: float
    visits: int
    pose: Pose | None
    neighbours: list[int]
    """The numbers, in their stream's list, of the places that were next on the way."""


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    cause: str


@dataclass(frozen=True)
class Visit:
    moment: Moment
    """From the arrival to the departure, with the clearest picture."""
    arrived: str | None
    left: str | None
    """Local dates in ISO 8601, if the stream's start is known."""
    ongoing: bool
    """It was still there in the stream's last frame."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"moment": self.moment.to_json()}


@dataclass(frozen=True)
class Fault:
    """What `check` found."""

    problem: str
    repairable: bool
    repaired: bool


@dataclass(frozen=True)
class StreamInfo:
    name: str
    path: str | None
    started_at: str | None
    seconds: float
    frames_seen: int
    frames_encoded: int
    complete: bool
    world: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    pinned: list[tuple[float, float]] = field(default_factory=list)
    forgotten: list[tuple[float, float]] = field(default_factory=list)
    camera: str | None = None
    """The name by which it is chosen together with the other files of a recorder's camera."""
    thinned: bool = False
    """A limit has taken something from it."""


@dataclass(frozen=True)
class Info:
    """What a memory holds."""

    path: str | None
    preset: str
    encoder: str
    format_version: int
    seconds: float
    frames_seen: int
    """Frames that were sampled and reached the gate."""
    frames_encoded: int
    keyframes: int
    """Those of the encoded frames that no limit has removed."""
    events: int
    captions: int
    bytes: int
    budget: int | None
    streams: list[StreamInfo]
    things: int = 0
    latent_bytes: int = 0
    """The part of `bytes` that holds the video-LLM's tokens or KV blocks."""
    passages: dict[str, int] = field(default_factory=dict)
    """Of the text tier but captions, by origin."""
    objects: int = 0
    covered: float = 1.0
    """The share of the files' footage that the full pass has reached."""
    live_budget: int | None = None
    """The limit of its cameras alone."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Piece:
    tokens: Tensor
    """The video-LLM's own, [rows, columns, width], of a frame or of a slot."""
    time: float


@dataclass(frozen=True, eq=False)
class Block:
    """What the language model made of one piece, or the tokens that are left of that."""

    keys_and_values: Tensor
    """[tokens, layers, 2, heads, width]. The keys are turned to no position."""
    positions: Tensor
    """[tokens, axes], from the block's start."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Read as a video of so many seconds: first its blocks, then its pieces."""

    pieces: Sequence[Piece]
    seconds: float
    blocks: Sequence[Block] = ()


def unit_length(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
