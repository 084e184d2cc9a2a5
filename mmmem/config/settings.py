"""The types and limits of the settings. Their defaults and meanings are in `default.yaml`."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from mmmem.config import plugins

Fraction = Annotated[float, Field(ge=0, le=1)]
Cosine = Annotated[float, Field(ge=-1, le=1)]
Name = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EncoderSettings(Section):
    backend: Name
    model: Name
    revision: Name | None
    precision: Literal["auto", "int8", "fp32", "half"]
    batch_size: int = Field(ge=1, le=1024)


class SamplingSettings(Section):
    fps: float = Field(ge=0.001, le=120)
    chunk_seconds: float = Field(ge=0.1, le=3600)
    piece_chunks: int = Field(ge=1)

    def piece_length(self) -> float:
        return self.piece_chunks * self.chunk_seconds


class GateSettings(Section):
    frame_change: float = Field(ge=0, le=2)
    region_change: float = Field(ge=0, le=2)
    metres: float = Field(ge=0)
    degrees: float = Field(ge=0, le=180)
    crops: int = Field(ge=0, le=8)


class ImageSettings(Section):
    longest_side: int = Field(ge=64, le=4096)
    quality: int = Field(ge=1, le=100)


class SpatialSettings(Section):
    frames: int = Field(ge=1, le=256)


class EpisodicSettings(Section):
    similarity: Cosine
    longest_seconds: float = Field(gt=0)


class AbstractSettings(Section):
    slots: int = Field(ge=2, le=4096)
    policy: Name


class LatentSettings(Section):
    method: Name | None
    tokens: int = Field(ge=1, le=1_000_000)
    frame_side: Annotated[int, Field(ge=1, le=64)] | None
    slot_side: int = Field(ge=1, le=64)
    recent: int = Field(ge=0, le=1024)
    segment: int = Field(ge=1, le=256)
    per_segment: int = Field(ge=1, le=4096)
    slots: int = Field(ge=1, le=4096)
    policy: Name
    gist_slots: int = Field(ge=0, le=4096)
    retrieved: int = Field(ge=0, le=1024)
    kv_precision: Literal["int8", "half"]


class PlaceSettings(Section):
    nodes: int = Field(ge=2, le=4096)
    without_poses: bool
    belief: Fraction
    radius: float = Field(gt=0)
    forget: Literal["least_attended", "oldest"]
    tokens: bool
    global_node: bool


class ThingSettings(Section):
    tokens: int = Field(ge=0, le=4096)


class MapSettings(Section):
    floor: float
    height: float = Field(gt=0)


class CaptionSettings(Section):
    enabled: bool
    prompt: Name
    max_tokens: int = Field(ge=1, le=512)
    batch_size: int = Field(ge=1, le=256)


class WordSettings(Section):
    enabled: bool
    subtitles: bool
    speech: bool
    speech_model: Name
    language: Annotated[str, Field(pattern="^[a-z]{2,3}$")] | None
    screen: bool
    screen_seconds: float = Field(ge=0)
    sentence_model: Name


class ObjectSettings(Section):
    enabled: bool
    keyframes_for_a_question: int = Field(ge=0)
    detector: Name
    side: int = Field(ge=64, le=2048)
    min_score: Fraction
    same_object: Cosine
    proposer: Name | None


class TrackSettings(Section):
    model: Name
    fps: float = Field(ge=0.1, le=120)
    patches: int = Field(ge=64, le=4096)
    frames: int = Field(ge=1, le=256)
    eviction: Literal["oldest", "consolidate", "relevance"]
    prototypes: int = Field(ge=2, le=100_000)
    frames_for_a_question: int = Field(ge=0)


class SoundSettings(Section):
    enabled: bool
    model: Name


class VideoLLMSettings(Section):
    model: Name
    precision: Literal["auto", "int8", "fp32", "half"]
    cache_megabytes: float = Field(ge=0)
    max_images: int = Field(ge=1, le=1024)
    timeout_seconds: float = Field(gt=0, le=86_400)
    retries: int = Field(ge=0, le=10)


def is_served(model: str) -> bool:
    """Whether it is `NAME@URL`: a model on a server."""
    return "://" in model


class RecallSettings(Section):
    min_text_similarity: Cosine | None
    min_image_similarity: Cosine
    min_thing_similarity: Cosine
    min_thing_image_similarity: Cosine
    sure_similarity: Cosine | None
    min_lead: Cosine | None
    min_meaning: Cosine
    caption_weight: Fraction
    join_margin: Fraction


class VisitSettings(Section):
    min_score: Cosine | None
    min_score_at_rest: Cosine | None
    rise: Fraction | None
    slack: Fraction | None
    same_thing: Cosine
    rival_margin: Fraction | None
    pause_seconds: float = Field(ge=0)
    pause_seconds_at_rest: float = Field(ge=0)


class AnswerSettings(Section):
    read: Literal["auto", "pictures", "attention"]
    attention_tokens: int = Field(ge=1, le=1_000_000)
    retrieved_frames: int = Field(ge=1, le=32)
    recent_frames: int = Field(ge=0, le=32)
    coverage_frames: int = Field(ge=0, le=32)
    order: bool
    captions: Literal["always", "whole", "never"]
    option_rotations: int = Field(ge=1, le=26)
    min_similarity: Cosine
    min_support: Fraction
    min_support_in_doubt: Fraction
    passages: int = Field(ge=0, le=256)
    reranker: Name | None
    reader: Name | None
    max_tokens: int = Field(ge=1, le=2048)


class AgentSettings(Section):
    method: Name
    rounds: int = Field(ge=1, le=10)
    confidence: Fraction
    in_words: bool
    frames: int = Field(ge=1, le=64)
    characters: int = Field(ge=200, le=1_000_000)
    calls: int = Field(ge=0, le=100)
    pictures: int = Field(ge=0, le=1000)


class StorageSettings(Section):
    budget: Annotated[ByteSize, Field(gt=0)] | None
    max_keyframes: Annotated[int, Field(ge=1)] | None
    live_budget: Annotated[ByteSize, Field(gt=0)] | None = None

    def has_any(self) -> bool:
        return any(self.model_dump().values())

    def is_below(self, other: "StorageSettings") -> bool:
        """Whether any of its limits is lower than the other's."""
        ours, theirs = self.model_dump(), other.model_dump()
        return any((ours[name] or math.inf) < (theirs[name] or math.inf) for name in ours)


class ArchiveSettings(Section):
    big_seconds: float = Field(ge=0)
    sketch_seconds: float = Field(ge=0)
    index_above: int = Field(ge=0, le=10**12)
    index_segment: int = Field(ge=1, le=10**6)


class StreamSettings(Section):
    """How frames become tiers. A stream keeps these from its first frame to its last."""

    sampling: SamplingSettings
    gate: GateSettings
    pictures: ImageSettings
    spatial: SpatialSettings
    episodic: EpisodicSettings
    abstract: AbstractSettings
    latent: LatentSettings
    places: PlaceSettings
    things: ThingSettings
    map: MapSettings

    def differences(self, other: "StreamSettings") -> list[str]:
        """Names the settings that `other` has otherwise, except a floor that depth has found."""
        ours, theirs = self.model_dump(), other.model_dump()
        theirs["map"]["floor"] = other.map.floor or self.map.floor
        return [
            f"{section}.{key}"
            for section in StreamSettings.model_fields
            for key, value in ours[section].items()
            if theirs[section][key] != value
        ]


class Settings(StreamSettings):
    name: Name
    encoder: EncoderSettings
    storage: StorageSettings
    archive: ArchiveSettings
    captions: CaptionSettings
    words: WordSettings
    objects: ObjectSettings
    track: TrackSettings
    sounds: SoundSettings
    video_llm: VideoLLMSettings
    recall: RecallSettings
    visits: VisitSettings
    answer: AnswerSettings
    agent: AgentSettings

    def smallest_budget(self) -> int:
        """Returns the bytes that one stream needs after all eviction, at 768 dimensions."""
        embedding, tables, small_keyframe = 768 * 4, 70_000, 8_000
        state = (self.spatial.frames + 1.5 * self.abstract.slots) * embedding
        state += bool(self.gate.crops) * 120_000  # the background model, and larger images
        state += self.places.without_poses * self.places.nodes * embedding / 2
        return math.ceil((tables + state + self.spatial.frames * small_keyframe) / 1e5) * 100_000

    def code_fingerprint(self, with_agent: bool = True) -> str:
        names = self.encoder.backend, self.abstract.policy, self.latent.policy, self.latent.method
        return plugins.fingerprint([*names, self.agent.method if with_agent else None])

    def for_stream(self) -> StreamSettings:
        return StreamSettings(**{name: getattr(self, name) for name in StreamSettings.model_fields})
