"""The models of a memory. Each is loaded on first use, and shared within the process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, cast

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from mmmem.backends.calibration import (
    Calibration,
    calibration_of,
    kept_embeddings,
    room_names,
    thing_names,
)
from mmmem.backends.devices import choose_device, wants_int8
from mmmem.backends.hub import Checkpoint, at_hand, fetch
from mmmem.backends.protocols import (
    Detector,
    Encoder,
    EncoderIdentity,
    LatentLLM,
    ObjectTracker,
    Proposer,
    ScreenReader,
    SentenceEncoder,
    SoundEncoder,
    Transcriber,
    VideoLLM,
    VisualTokenCache,
    VoiceDetector,
)
from mmmem.backends.search_prompts import query_prompt
from mmmem.backends.user_models import HeldVideoLLM, Precomputed
from mmmem.config import plugins
from mmmem.config.presets import load_settings
from mmmem.config.settings import (
    CaptionSettings,
    EncoderSettings,
    Settings,
    VideoLLMSettings,
    is_served,
)
from mmmem.errors import MmmemError, ModelError
from mmmem.io.images import as_image, blank_colour
from mmmem.io.paths import bundled
from mmmem.io.terminal import busy
from mmmem.types import Floats, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.dinov2 import Dinov2
    from mmmem.backends.planner import EventPlanner, Planner, SpatialPlanner
    from mmmem.backends.sentences import BertSentences, Reader, Reranker
    from mmmem.backends.served_llm import ServedVideoLLM

PLANNER_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_CHECKED_IN_INT8 = {f"HuggingFaceTB/SmolVLM2-{size}-Video-Instruct" for size in ("256M", "500M")}


def is_own_encoder(settings: EncoderSettings) -> bool:
    """Whether the backend is a plug-in, which has its own weights and ignores `encoder.model`."""
    return settings.backend not in plugins.built_in("encoder.backend")


def embedding_width(encoder: Encoder) -> int:
    return int(encoder.encode_pictures([np.zeros((8, 8, 3), np.uint8)])[0].shape[1])


def shared_encoder(settings: EncoderSettings, device: str = "auto") -> Encoder:
    if is_own_encoder(settings):
        return cast(Encoder, plugins.find("encoder.backend", settings.backend))
    checkpoint = fetch(settings.model, settings.revision)
    return _encoder(settings.backend, checkpoint, settings.precision, device)


@lru_cache(maxsize=4)
def _encoder(backend: str, checkpoint: Checkpoint, precision: str, device: str) -> Encoder:
    kind = plugins.find("encoder.backend", backend).ENCODER
    return cast(Encoder, kind(checkpoint, precision, device))


def shared_video_llm(settings: VideoLLMSettings, device: str, cache: VisualTokenCache) -> VideoLLM:
    if is_served(settings.model):
        from mmmem.backends.served_llm import ServedVideoLLM

        local = settings.model_copy(update={"model": load_settings().video_llm.model})
        return ServedVideoLLM(settings, partial(shared_video_llm, local, device, cache))
    checkpoint = fetch(settings.model)
    in_floats = partial(_in_floats, checkpoint, settings.precision, device, cache)
    if not _runs_in_int8(checkpoint, settings, device):
        return in_floats()
    from mmmem.backends.int8.smolvlm import Int8SmolVLM

    return Int8SmolVLM(checkpoint, cache, cast(Callable[[], LatentLLM], in_floats))


def _preload_video_llm(settings: VideoLLMSettings, device: str) -> None:
    with suppress(MmmemError, OSError):  # its first use will report that
        checkpoint = None if is_served(settings.model) else at_hand(settings.model)
        # The name of a folder's conversion is a digest of all its weights, which is slow.
        if checkpoint and checkpoint.commit and _runs_in_int8(checkpoint, settings, device):
            from mmmem.backends.int8.smolvlm import preload_decoder

            preload_decoder(checkpoint)


def _runs_in_int8(checkpoint: Checkpoint, settings: VideoLLMSettings, device: str) -> bool:
    is_asked_for = settings.precision == "int8"
    is_known = checkpoint.name in _CHECKED_IN_INT8
    return wants_int8(settings.precision, choose_device(device)) and (is_asked_for or is_known)


def _in_floats(
    checkpoint: Checkpoint, precision: str, device: str, cache: VisualTokenCache
) -> VideoLLM:
    with busy(f"Loading {checkpoint.name}"):
        from mmmem.backends.adapters.adapter import Adapter

        model = _video_llm(checkpoint, precision, device)
    return model.with_token_cache(cache) if isinstance(model, Adapter) else model


@lru_cache(maxsize=1)
def _video_llm(checkpoint: Checkpoint, precision: str, device: str) -> VideoLLM:
    from mmmem.backends.transformers_llm import wrapper_for

    kind = wrapper_for(checkpoint.config("config.json").get("model_type"))
    return kind.load(checkpoint, precision, device)


def check_video_llm(settings: VideoLLMSettings) -> None:
    """Downloads the model, and checks from its config, without loading it, that it takes images."""
    checkpoint = fetch(settings.model)
    config = checkpoint.config("config.json")
    has_vision = any("vision" in key or "image" in key for key in config)
    if not has_vision or config.get("model_type") in ("siglip", "clip"):
        raise ModelError(f"{checkpoint.name} is no image-text-to-text model; choose another")


@lru_cache(maxsize=1)
def shared_transcriber(name: str, device: str) -> Transcriber:
    checkpoint = fetch(name)
    with busy(f"Loading {name}"):
        from mmmem.backends.whisper import Whisper

        return Whisper(checkpoint, device)


@lru_cache(maxsize=1)
def shared_sound_encoder(name: str, device: str) -> SoundEncoder:
    from mmmem.backends.sounds import WhisperSounds

    return WhisperSounds(fetch(name), device)


def shared_sentence_encoder(name: str) -> SentenceEncoder:
    return shared_bert(name)


@lru_cache(maxsize=2)
def shared_bert(name: str) -> "BertSentences":
    from mmmem.backends.sentences import BertSentences

    return BertSentences(fetch(name))


@lru_cache(maxsize=1)
def shared_readers(reranker: str, reader: str) -> "tuple[Reranker, Reader]":
    from mmmem.backends.sentences import Reader, Reranker

    return Reranker(fetch(reranker)), Reader(fetch(reader))


@lru_cache(maxsize=1)
def shared_planner() -> "Planner":
    from mmmem.backends.planner import Planner

    return Planner(shared_bert(PLANNER_BASE), _adapters("planner"))


@lru_cache(maxsize=1)
def shared_spatial_planner() -> "SpatialPlanner":
    from mmmem.backends.planner import SpatialPlanner

    return SpatialPlanner(shared_bert(PLANNER_BASE), _adapters("spatial-planner"))


@lru_cache(maxsize=1)
def shared_event_planner() -> "EventPlanner":
    from mmmem.backends.planner import EventPlanner

    return EventPlanner(shared_bert(PLANNER_BASE), _adapters("event-planner"))


def _adapters(name: str) -> dict[str, Tensor]:
    weights = load_file(bundled("models") / f"{name}.safetensors")
    return {name: each.float() for name, each in weights.items()}


@lru_cache(maxsize=1)
def shared_screen_reader() -> ScreenReader:
    from mmmem.backends.ocr import RapidReader

    return RapidReader()


@lru_cache(maxsize=1)
def shared_detector(name: str, side: int, device: str) -> Detector:
    with busy(f"Loading {name}"):
        from mmmem.backends.detector import TransformersDetector

        return TransformersDetector(name, side, device)


@lru_cache(maxsize=1)
def shared_proposer(name: str, precision: str, device: str) -> Proposer:
    checkpoint = fetch(name)
    with busy(f"Loading {name}"):
        from mmmem.backends.owl_vit import OwlProposer

        return OwlProposer(checkpoint, precision, device)


@lru_cache(maxsize=1)
def shared_patch_encoder(name: str, device: str) -> "Dinov2":
    from mmmem.backends.dinov2 import Dinov2

    return Dinov2(fetch(name), device)


class Models:
    def __init__(
        self,
        settings: Settings,
        device: str,
        stored_identity: Callable[[], EncoderIdentity | None],
        token_cache: VisualTokenCache,
        encoder: Encoder | None = None,
        video_llm: VideoLLM | None = None,
    ) -> None:
        self._settings = settings
        self._device = device
        self._stored_identity = stored_identity
        self._values = token_cache
        self._encoder = encoder
        self._video_llm = video_llm

    @property
    def encoder(self) -> Encoder:
        """Checked on each use, since another process may have stored the first embeddings."""
        stored = self._stored_identity()
        if self._encoder is None:
            self._encoder = self._load_encoder(stored)
        if stored and not stored.is_compatible(self._encoder.identity):
            raise _encoder_mismatch(stored, str(self._encoder.identity))
        return self._encoder

    @cached_property
    def width(self) -> int:
        """The number of dimensions of an embedding."""
        if isinstance(encoder := self.encoder, Precomputed):
            return encoder.width
        return embedding_width(encoder)

    @cached_property
    def calibration(self) -> Calibration:
        return calibration_of(self.encoder)

    @cached_property
    def planner(self) -> "Planner":
        return shared_planner()

    @cached_property
    def spatial_planner(self) -> "SpatialPlanner":
        return shared_spatial_planner()

    @cached_property
    def event_planner(self) -> "EventPlanner":
        return shared_event_planner()

    @cached_property
    def name_embeddings(self) -> Floats:
        """One for each of `thing_names`."""
        prompts = [query_prompt(name) for name in thing_names()]
        return kept_embeddings(self.encoder.identity, self.encoder.encode_texts, prompts)

    @cached_property
    def room_embeddings(self) -> Floats:
        """One for each of `room_names`."""
        return self.encoder.encode_texts([query_prompt(name) for name in room_names()])

    @cached_property
    def proposer(self) -> Proposer | None:
        name, precision = self._settings.objects.proposer, self._settings.encoder.precision
        return shared_proposer(name, precision, self._device) if name else None

    @cached_property
    def patch_encoder(self) -> "Dinov2":
        return shared_patch_encoder(self._settings.track.model, self._device)

    def own_tracker(self) -> ObjectTracker | None:
        """A new tracker, if `track.model` is SAM 2, which has a memory of its own."""
        checkpoint = fetch(self._settings.track.model)
        if checkpoint.config("config.json").get("model_type") != "sam2_video":
            return None
        with busy(f"Loading {checkpoint.name}"):
            from mmmem.backends.sam2 import Sam2Tracker

            return Sam2Tracker(checkpoint, self._device)

    @property
    def is_small(self) -> bool:
        """Whether the video-LLM is one that writes only English, and invents when it summarises."""
        name = self._video_llm.name if self._video_llm else self._settings.video_llm.model
        return "smolvlm" in name.lower()

    @cached_property
    def readers(self) -> "tuple[Reranker, Reader] | None":
        """The models that read words in place of a small video-LLM."""
        reranker, reader = self._settings.answer.reranker, self._settings.answer.reader
        return shared_readers(reranker, reader) if self.is_small and reranker and reader else None

    def next_encoder(self) -> Encoder:
        """The encoder to reindex with, which need not match the stored embeddings."""
        stored, wanted = self._stored_identity(), self._settings.encoder.model
        for derived in "width", "calibration", "name_embeddings", "room_embeddings":
            vars(self).pop(derived, None)
        if not self._encoder:
            is_unchanged = stored and stored.model == wanted
            self._encoder = self._load_encoder(stored if is_unchanged else None)
        return self._encoder

    @cached_property
    def video_llm(self) -> VideoLLM:
        settings = self._settings.video_llm
        return self._video_llm or shared_video_llm(settings, self._device, self._values)

    @property
    def tool_caller(self) -> "ServedVideoLLM | None":
        """The video-LLM, if it is on a server that has not refused tools."""
        if not is_served(self._settings.video_llm.model) or self.is_small:
            return None
        model = cast("ServedVideoLLM", self.video_llm)
        return model if getattr(model, "takes_tools", False) else None

    def preload_video_llm(self) -> None:
        """Starts to load it beside a search. Nothing is downloaded or converted for that."""
        if not (self._video_llm or "video_llm" in vars(self) or self._settings.latent.method):
            Thread(target=_preload_video_llm, args=(self._settings.video_llm, self._device)).start()

    @cached_property
    def transcriber(self) -> Transcriber:
        return shared_transcriber(self._settings.words.speech_model, self._device)

    @cached_property
    def screen_reader(self) -> ScreenReader:
        return shared_screen_reader()

    @cached_property
    def detector(self) -> Detector:
        settings = self._settings.objects
        return shared_detector(settings.detector, settings.side, self._device)

    @cached_property
    def object_labels(self) -> list[str]:
        """The detector's class names, read from its config without loading it."""
        names = fetch(self._settings.objects.detector).config("config.json").get("id2label", {})
        return sorted({name.lower() for name in names.values()} - {"n/a"})

    @cached_property
    def sentence_encoder(self) -> SentenceEncoder:
        return shared_sentence_encoder(self._settings.words.sentence_model)

    def sentences(self, written_by: str | None) -> SentenceEncoder:
        """The sentence encoder, checked against the model that stored embeddings are from."""
        wanted = self._settings.words.sentence_model
        if written_by and written_by != self.sentence_encoder.name:
            raise ModelError(
                f"this memory's words have embeddings from {written_by}, not {wanted}; "
                "set words.sentence_model to that"
            )
        return self.sentence_encoder

    @cached_property
    def sound_encoder(self) -> SoundEncoder:
        return shared_sound_encoder(self._settings.sounds.model, self._device)

    def sounds(self, written_by: str | None) -> SoundEncoder:
        """The sound encoder, checked against the model that stored embeddings are from."""
        if written_by and written_by != (wanted := self.sound_encoder.name):
            raise ModelError(
                f"this memory's sounds have embeddings from {written_by}, not {wanted}; "
                "set sounds.model to that"
            )
        return self.sound_encoder

    def captions(self, images: Sequence[RGBImage], settings: CaptionSettings) -> list[str]:
        """Captions each image. A blank one skips the video-LLM, which would hallucinate on it.

        Only black images skip a user's own model, since a plain colour may mean something to it.
        """
        colours = [blank_colour(image) for image in images]
        if self._video_llm is not None and not isinstance(self._video_llm, HeldVideoLLM):
            colours = [colour if colour == "black" else None for colour in colours]
        shown = [image for image, colour in zip(images, colours, strict=True) if not colour]
        texts = iter(
            self.video_llm.describe(shown, settings.prompt, settings.max_tokens) if shown else ()
        )
        return [f"A blank {colour} picture." if colour else next(texts) for colour in colours]

    def glance(self, images: Sequence[RGBImage], question: str) -> Floats:
        """The probability of "yes" for each image, from a cheap look if the model has one."""
        if not len(images):
            return np.empty(0, np.float32)
        images = [as_image(each) for each in images]
        model, asked, labels = self.video_llm, f"{question} Answer yes or no.", ["No", "Yes"]
        if hasattr(model, "glance"):
            scores = model.glance(images, asked, labels)
        else:
            scores = np.concatenate(
                [model.label_scores([each], [asked], labels) for each in images]
            )
        return np.asarray(np.exp(scores[:, 1] - np.logaddexp(*scores.T)))

    def voice_detector(self) -> VoiceDetector:
        from mmmem.backends.voice import SileroDetector

        return SileroDetector()

    def latent_llm(self, written_by: str | None = None) -> LatentLLM:
        """The video-LLM, checked to take cached visual tokens from the model `written_by`."""
        model = cast(LatentLLM, self.video_llm)
        if not hasattr(model, "visual_tokens"):
            raise ModelError(
                f"{model.name} has no adapter for reading tokens; choose a SmolVLM2, "
                "LLaVA-OneVision, Qwen2.5-VL or Qwen3-VL model"
            )
        if written_by and not written_by.endswith(f"@{model.revision}"):
            raise ModelError(
                f"this memory's tokens come from {written_by}, not {model.name}; "
                "use that model, or ask with --read pictures"
            )
        return model

    def check(self, with_video_llm: bool) -> None:
        """Downloads what is missing, so that an unavailable model fails before any long work."""
        self.encoder  # noqa: B018
        if with_video_llm and is_served(self._settings.video_llm.model):
            self.video_llm  # noqa: B018
        elif with_video_llm and self._video_llm is None:
            check_video_llm(self._settings.video_llm)

    def _load_encoder(self, stored: EncoderIdentity | None) -> Encoder:
        wanted = self._settings.encoder
        stored = None if is_own_encoder(wanted) else stored
        if stored and stored.model == wanted.model and wanted.revision is None:
            wanted = wanted.model_copy(update={"revision": stored.revision})
        elif stored and stored.model != wanted.model and not Path(wanted.model).is_dir():
            # Hub names are compared without a download. A folder may hold the same weights, moved.
            raise _encoder_mismatch(stored, wanted.model)
        return shared_encoder(wanted, self._device)


def _encoder_mismatch(stored: EncoderIdentity, wanted: str) -> ModelError:
    if stored.backend == "precomputed":
        return ModelError(
            f"this memory holds features of {stored.model} that were computed elsewhere; "
            "open it in Python with the same encoder=mmmem.Precomputed(NAME, WIDTH)"
        )
    return ModelError(
        f"this memory's embeddings come from the encoder {stored}, not {wanted}; "
        "use that encoder, or move the memory with `mmmem reindex`"
    )
