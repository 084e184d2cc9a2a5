"""The immutable values that mmmem's layers share. Times are seconds from a stream's start."""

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

TierName = Literal[
    "spatial", "episodic", "abstract", "text", "objects", "things", "latent", "sound"
]
Origin = Literal["caption", "speech", "subtitle", "screen", "note", "correction"]
Intent = Literal[
    "detail", "check", "when", "video", "order", "duration", "frequency", "count",
    "change", "absent", "list", "describe", "steps", "compare", "summary", "again",
    "unusual", "follow",
]  # fmt: skip
Relation = Literal[
    "where", "room", "in", "on", "under", "beside", "between",
    "nearest", "farthest", "distance", "route", "count", "rooms",
]  # fmt: skip
NameKind = Literal["thing", "action", "sound"]
Pick = Literal["first", "last", "start", "end", "most", "least"]
SAMPLE_RATE = 16_000

RGBImage: TypeAlias = NDArray[np.uint8]
Floats = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of an image's width and height."""
TimeRange = tuple[float, float]
"""A start and an end, in seconds."""


@dataclass(frozen=True)
class Pose:
    """The transform from the optical camera frame to the world frame `world`: metres, z up."""

    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float] = (0, 0, 0, 1)
    """x, y, z, w."""
    world: str = "world"

    def __post_init__(self) -> None:
        has_sizes = (len(self.position), len(self.quaternion)) == (3, 4)
        if not (has_sizes and all(abs(n) < 1e9 for n in self.numbers()) and any(self.quaternion)):
            raise InputError(
                "a pose takes three coordinates below 1e9 m and a quaternion x, y, z, w"
            )

    def numbers(self) -> list[float]:
        """Returns the position and the quaternion as seven numbers."""
        return [float(number) for number in (*self.position, *self.quaternion)]

    @classmethod
    def of(cls, numbers: Sequence[float], world: str = "world") -> Pose:
        """Makes a pose in `world` from seven `numbers`: x, y, z in metres, then the quaternion."""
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
        """Makes the intrinsics of a centred camera with square pixels.

        Args:
            degrees: The horizontal field of view.
            width: The image's width in pixels.
            height: The image's height in pixels.
        """
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def scaled(self, x: float, y: float) -> Intrinsics:
        """Returns the intrinsics of the image resized by the factors `x` across and `y` down."""
        return Intrinsics(
            self.fx * x, self.fy * y, (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        )


@dataclass(frozen=True, eq=False)
class Depth:
    """A depth image. It shows the same view as its frame's image, at a resolution of its own."""

    metres: NDArray[np.float32] = field(repr=False)
    """Along the optical axis, [height, width]; NaN where unknown."""
    intrinsics: Intrinsics


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a stream, with its time in seconds."""

    time: float
    picture: RGBImage = field(repr=False)
    """Upright RGB bytes, [height, width, 3]."""
    duration: float = 0.0
    """The seconds that it is known to last. The stream's next frame ends it in any case."""
    pose: Pose | None = None
    depth: Depth | None = None
    gap: str | None = None
    """Why frames are missing before this one, if they are."""
    features: Tensor | None = field(default=None, repr=False)
    """Its embedding, if that was computed elsewhere. The image may then be missing."""


@dataclass(frozen=True, eq=False)
class Crop:
    """A region of a frame, with its embedding as `key`."""

    box: Box
    key: Tensor


@dataclass(frozen=True, eq=False)
class Features:
    """A frame with the encoder's output. If `key` is None, the gate found the frame unchanged."""

    frame: Frame
    key: Tensor | None = None
    """The image-text embedding, [width], of unit length."""
    grid: Tensor | None = None
    """The encoder's patch features, [rows, columns, channels]."""
    crops: tuple[Crop, ...] = ()
    """The regions that differ from a fixed camera's background model."""


@dataclass(frozen=True)
class _Result:
    def to_json(self) -> dict[str, Any]:
        """Returns its fields as a dict for JSON, without the `jpeg` of any moment."""

        def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {n: list(v) if isinstance(v, tuple) else v for n, v in pairs if n != "jpeg"}

        return asdict(self, dict_factory=fields)


@dataclass(frozen=True)
class Passage(_Result):
    """A text with a time range: one entry of the text tier."""

    start: float
    end: float
    text: str
    origin: Origin
    language: str | None = None
    source: str = ""
    id: int | None = None


@dataclass(frozen=True, eq=False)
class Query:
    """What to look for, and where. A time filter is seconds into each stream, or a date."""

    text: str | None = None
    picture: RGBImage | None = field(default=None, repr=False)
    after: float | datetime | None = None
    before: float | datetime | None = None
    sources: tuple[str, ...] = ()
    near: tuple[float, ...] | None = None
    """A point x, y and optionally z. Only frames taken within `radius` metres of it count."""
    radius: float = 0.0
    possible_dates: tuple[float, ...] = ()
    """The time filters that were bare numbers which could also be dates."""
    within: TimeRange = (-math.inf, math.inf)
    """A further filter in seconds, for an edge whose `after` or `before` is a date."""

    @property
    def is_timed(self) -> bool:
        """Whether it has an `after` or a `before`."""
        return (self.after, self.before) != (None, None)


@dataclass(frozen=True)
class Moment(_Result):
    """A time range of one stream that a search found or an answer cites, with its best frame."""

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
    """Its passage, or the caption of its event; empty while there is none."""
    tier: TierName = "episodic"
    jpeg: bytes = field(default=b"", repr=False)
    pose: Pose | None = None
    """The camera's pose at `time`."""
    keyframe: int | None = None
    """The id of its keyframe, which is valid until that is evicted or forgotten."""
    box: Box | None = None
    """Around an object, or a change in a fixed view: left, top, right and bottom, from 0 to 1."""
    origin: Origin = "caption"
    """Where `text` comes from."""


@dataclass(frozen=True)
class Step(_Result):
    """One round of an agent, or one call of a tool."""

    looked_for: str
    """The text of the search, or the tool with its arguments."""
    found: list[Moment]
    """What this step added to the evidence."""
    answer: str
    """The round's answer, or what the model said with its call."""
    confidence: float | None
    """From 0 to 1, and None for a call."""
    tool: str | None = None


@dataclass(frozen=True)
class PlacePlan:
    """A question about where things are, which geometry answers."""

    relation: Relation
    subjects: tuple[str, ...] = ()
    """The things or rooms that are sought."""
    landmarks: tuple[str, ...] = ()
    """What they are related to, or measured from. By default that is the camera."""
    is_check: bool = False
    """Whether the answer is yes or no."""


@dataclass(frozen=True)
class QuestionPlan(_Result):
    """How a question is read. `Memory.ask` takes one in place of its own reading."""

    intent: Intent = "detail"
    """The operation that answers it."""
    subjects: tuple[str, ...] = ()
    """What to look or listen for."""
    pick: Pick | None = None
    """Which of several occurrences is meant, or which end of the recording."""
    channel: Literal["said", "written"] | None = None
    after: str | None = None
    """The event after which the answer lies. `before` and `during` are alike."""
    before: str | None = None
    during: str | None = None
    videos: tuple[str, ...] = ()
    """Recordings, by their names or their subjects."""
    since: float | str | None = None
    """Seconds into each stream, or a date in ISO 8601. `until` is alike."""
    until: float | str | None = None
    text: str = ""
    """The question without the words that became `since` and `until`."""
    is_follow_up: bool = False
    is_english: bool = True
    confidence: float = 1.0
    """The planner's probability for `intent`."""
    found: tuple[str, ...] = ()
    """What each step found, once the plan has been run."""
    place: PlacePlan | None = None
    """How it is read as a question about a map. That comes first, if the memory has one."""


@dataclass(frozen=True)
class Answer(_Result):
    """The answer to a question, with the moments that it rests on."""

    answer: str
    choice: int | None
    """The index of the chosen option, from 0; None for an open question."""
    abstained: bool
    evidence: list[Moment]
    """A moment for each frame and passage that the model got, or for its most attended slots."""
    trace: list[Step] = field(default_factory=list)
    """Empty unless an agent answered, or a model that calls tools."""
    plan: QuestionPlan | None = None
    """How the question was read, and what each step found."""


@dataclass(frozen=True)
class SeenObject(_Result):
    """One object that the detector found, with all its tracks."""

    id: int
    label: str
    sightings: list[Moment]
    """Each time that it was in view, oldest first, with its clearest frame and its box there."""


@dataclass(frozen=True, eq=False)
class TrackPoint:
    """Where a followed object is in one frame. `box` and `mask` are None while it is hidden."""

    source: str
    time: float
    box: Box | None
    """Left, top, right and bottom, from 0 to 1."""
    mask: Mask | None = field(repr=False)
    """[height, width] of `picture`, true on the object."""
    picture: RGBImage = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Returns its time and its box, as a dict for JSON."""
        return {"time": self.time, "box": self.box and list(self.box)}


@dataclass(frozen=True)
class Example:
    """One example of a taught name. A picture or a sound file has no source and no times."""

    id: int
    source: str | None
    start: float | None
    end: float | None
    is_wrong: bool
    """Whether it shows what the name is not."""


@dataclass(frozen=True)
class Name(_Result):
    """A name that was taught by examples."""

    name: str
    kind: NameKind
    examples: list[Example]


@dataclass(frozen=True)
class Entry:
    """One caption that stands for a group of similar ones, with all their time ranges."""

    text: str
    spans: list[TimeRange]


@dataclass(frozen=True)
class Chapter(_Result):
    source: str
    start: float
    end: float
    title: str
    seen: list[Entry]
    said: list[Passage]
    """The most typical of its speech, subtitles and on-screen text, and all its notes."""
    picture: Moment | None
    heard: list[Entry] = field(default_factory=list)
    """The taught sounds in it."""


@dataclass(frozen=True)
class Summary:
    """A summary of the streams, with their chapters."""

    text: str
    chapters: list[Chapter]

    def to_json(self) -> dict[str, Any]:
        """Returns a dict for JSON, with the text as "summary" and without the images."""
        return {"summary": self.text, "chapters": [each.to_json() for each in self.chapters]}


@dataclass(frozen=True)
class Location(_Result):
    """Where a thing is, and the sighting that shows it."""

    position: tuple[float, ...] | None
    """x, y and z in the world of `seen_from`; None if its frames had no depth."""
    seen_from: Pose
    first_time: float
    time: float
    """When it was last seen there, in the stream of `evidence`. `first_time` is the first."""
    evidence: Moment
    confidence: float = 1.0
    """From 0 to 1: how likely it is what was sought. A match has at least 0.5."""


@dataclass(frozen=True)
class Instance(Location):
    """One thing that is there now."""

    name: str = ""
    size: float = 0.0
    """Its width or its height, whichever is larger, in metres."""
    room: str | None = None
    on: str | None = None
    """The name of what it stands on, if that is a known thing."""


@dataclass(frozen=True)
class Room(_Result):
    """A part of the map that doorways divide from the rest."""

    name: str
    """Its kind, such as "kitchen". Rooms of one kind are numbered from the second on."""
    confidence: float
    """From 0 to 1: how likely that kind is."""
    centre: tuple[float, float]
    """The x and y of the middle of its open floor."""
    area: float
    """The square metres of its free floor."""
    neighbours: list[str]
    things: list[str]
    """The names of its things, the surest first."""
    world: str


@dataclass(frozen=True)
class Route(_Result):
    """The shortest safe way over the map."""

    waypoints: list[tuple[float, float]]
    """The x and y of the start, of each bend and of the end, with straight lines between."""
    metres: float
    rooms: list[str]
    """Those that it passes through, in order."""
    world: str


@dataclass(frozen=True)
class Experience(_Result):
    """A task that an agent has tried, with its plan and how that went."""

    id: int
    task: str
    plan: list[str]
    succeeded: bool
    outcome: str
    moment: Moment
    """Its time range, with the view at its start. The score is its similarity to the query."""
    has_demonstration: bool
    """Whether `Memory.follow` can repeat its route."""


@dataclass(frozen=True)
class Place:
    """A node of a stream's place graph."""

    source: str
    time: float
    """The time of the first visit, whose embedding and pose it keeps."""
    last_time: float
    visits: int
    pose: Pose | None
    neighbours: list[int]
    """The indices of the adjacent places in their stream's list."""


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    cause: str


@dataclass(frozen=True)
class Visit(_Result):
    """One stay of something in a stream's view."""

    moment: Moment
    """From the arrival to the departure, with the clearest frame."""
    arrived: str | None
    left: str | None
    """Local dates in ISO 8601, if the stream's start is known."""
    ongoing: bool
    """Whether it was still there in the stream's last frame."""


@dataclass(frozen=True)
class Fault:
    """A problem that `Memory.check` found."""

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
    pinned: list[TimeRange] = field(default_factory=list)
    forgotten: list[TimeRange] = field(default_factory=list)
    camera: str | None = None
    """The name that selects it together with the other files of the same recorder's camera."""
    thinned: bool = False
    """Whether anything of it has been evicted to meet a limit."""


@dataclass(frozen=True)
class Info(_Result):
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
    """Encoded frames that have not been evicted."""
    events: int
    captions: int
    bytes: int
    budget: int | None
    streams: list[StreamInfo]
    things: int = 0
    latent_bytes: int = 0
    """The part of `bytes` that holds the video-LLM's tokens or KV blocks."""
    passages: dict[str, int] = field(default_factory=dict)
    """The number of texts of each origin, except captions."""
    objects: int = 0
    covered: float = 1.0
    """The share of the files' footage that the full pass has reached."""
    live_budget: int | None = None
    """The limit on its live streams alone, in bytes."""


@dataclass(frozen=True, eq=False)
class Piece:
    tokens: Tensor
    """The video-LLM's visual tokens for a frame or a slot, [rows, columns, width]."""
    time: float


@dataclass(frozen=True, eq=False)
class Block:
    """The language model's KV cache for one piece, or for those of its tokens that were kept."""

    keys_and_values: Tensor
    """[tokens, layers, 2, heads, width]. The keys have no rotary position applied."""
    positions: Tensor
    """[tokens, axes], from the block's start."""


@dataclass(frozen=True, eq=False)
class Clip:
    """What the video-LLM reads as a video of `seconds`: first its blocks, then its pieces."""

    pieces: Sequence[Piece]
    seconds: float
    blocks: Sequence[Block] = ()


def unit_length(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
