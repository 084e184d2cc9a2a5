"""One instance of each model in a process, however many memories use it."""

from functools import lru_cache
from typing import cast

from mmmem import plugins
from mmmem.backends.hub import Checkpoint, fetch
from mmmem.backends.protocols import (
    Detector,
    Encoder,
    ScreenReader,
    SentenceEncoder,
    Transcriber,
    ValueCache,
    VideoLLM,
)
from mmmem.errors import ModelError
from mmmem.progress import busy
from mmmem.settings import EncoderSettings, VideoLLMSettings, is_served

_ADAPTERS = "backends/adapters"


def is_own_encoder(settings: EncoderSettings) -> bool:
    """The user's code brings its weights, whatever `encoder.model` says."""
    return settings.backend not in plugins.built_in("encoder.backend")


def shared_encoder(settings: EncoderSettings, device: str = "auto") -> Encoder:
    if is_own_encoder(settings):
        return cast(Encoder, plugins.find("encoder.backend", settings.backend))
    checkpoint = fetch(settings.model, settings.revision)
    return _encoder(settings.backend, checkpoint, settings.precision, device)


@lru_cache(maxsize=4)
def _encoder(backend: str, checkpoint: Checkpoint, precision: str, device: str) -> Encoder:
    kind = plugins.find("encoder.backend", backend).ENCODER
    return cast(Encoder, kind(checkpoint, precision, device))


def shared_video_llm(settings: VideoLLMSettings, device: str, values: ValueCache) -> VideoLLM:
    if is_served(settings.model):
        from mmmem.backends.served_llm import ServedVideoLLM

        return ServedVideoLLM(settings)
    checkpoint = fetch(settings.model)

    with busy(f"Loading {checkpoint.name}"):
        from mmmem.backends.adapters.adapter import Adapter

        model = _video_llm(checkpoint, settings.precision, device)
    return model.with_values(values) if isinstance(model, Adapter) else model


@lru_cache(maxsize=1)
def _video_llm(checkpoint: Checkpoint, precision: str, device: str) -> VideoLLM:
    from mmmem.backends.transformers_llm import TransformersVideoLLM

    family, kind = checkpoint.config("config.json").get("model_type"), TransformersVideoLLM
    if family in plugins.names_in(_ADAPTERS):
        kind = getattr(plugins.module_in(_ADAPTERS, str(family)), "ADAPTER", kind)
    return kind(checkpoint, precision, device)


def check_video_llm(settings: VideoLLMSettings) -> None:
    """Fetches it, and tells from its config alone whether it can see."""
    if is_served(settings.model):
        from mmmem.backends.served_llm import ServedVideoLLM

        ServedVideoLLM(settings).check()
        return
    checkpoint = fetch(settings.model)
    config = checkpoint.config("config.json")
    if not any("vision" in key or "image" in key for key in config) or (
        config.get("model_type") in ("siglip", "clip")
    ):
        raise ModelError(f"{checkpoint.name} is no image-text-to-text model; choose another")


@lru_cache(maxsize=1)
def shared_transcriber(name: str, device: str) -> Transcriber:
    checkpoint = fetch(name)
    with busy(f"Loading {name}"):
        from mmmem.backends.whisper import Whisper

        return Whisper(checkpoint, device)


@lru_cache(maxsize=1)
def shared_sentence_encoder(name: str) -> SentenceEncoder:
    from mmmem.backends.sentences import BertSentences

    return BertSentences(fetch(name))


@lru_cache(maxsize=1)
def shared_screen_reader() -> ScreenReader:
    from mmmem.backends.ocr import RapidReader

    return RapidReader()


@lru_cache(maxsize=1)
def shared_detector(name: str, side: int, device: str) -> Detector:
    with busy(f"Loading {name}"):
        from mmmem.backends.detector import TransformersDetector

        return TransformersDetector(name, side, device)
