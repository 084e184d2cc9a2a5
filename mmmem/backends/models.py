"""The models of one memory: loaded on first use, and never mixed with another encoder's keys."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

from mmmem.backends import shared
from mmmem.backends.hub import fetch
from mmmem.backends.protocols import (
    Detector,
    Encoder,
    EncoderIdentity,
    LatentLLM,
    ScreenReader,
    SentenceEncoder,
    Transcriber,
    ValueCache,
    VideoLLM,
    VoiceDetector,
)
from mmmem.errors import ModelError
from mmmem.pictures import Picture, blank_colour
from mmmem.settings import CaptionSettings, Settings


class Models:
    def __init__(
        self,
        settings: Settings,
        device: str,
        stored_identity: Callable[[], EncoderIdentity | None],
        values: ValueCache,
        encoder: Encoder | None = None,
        video_llm: VideoLLM | None = None,
    ) -> None:
        self._settings = settings
        self._device = device
        self._stored_identity = stored_identity
        self._values = values
        self._encoder = encoder
        self._video_llm = video_llm

    @property
    def encoder(self) -> Encoder:
        """Checked each time, since another process may have stored the first keys meanwhile."""
        stored = self._stored_identity()
        if self._encoder is None:
            self._encoder = self._load_encoder(stored)
        if stored and not stored.same_keys(self._encoder.identity):
            raise _other_encoder(stored, str(self._encoder.identity))
        return self._encoder

    def next_encoder(self) -> Encoder:
        """The one that was given or that the settings name, whatever keys the memory has."""
        stored, wanted = self._stored_identity(), self._settings.encoder.model
        self._encoder = self._encoder or self._load_encoder(
            stored if stored and stored.model == wanted else None
        )
        return self._encoder

    @cached_property
    def video_llm(self) -> VideoLLM:
        return self._video_llm or shared.shared_video_llm(
            self._settings.video_llm, self._device, self._values
        )

    @cached_property
    def transcriber(self) -> Transcriber:
        return shared.shared_transcriber(self._settings.words.speech_model, self._device)

    @cached_property
    def screen_reader(self) -> ScreenReader:
        return shared.shared_screen_reader()

    @cached_property
    def detector(self) -> Detector:
        rules = self._settings.objects
        return shared.shared_detector(rules.detector, rules.side, self._device)

    @cached_property
    def object_labels(self) -> list[str]:
        """The detector's, without loading it."""
        names = fetch(self._settings.objects.detector).config("config.json").get("id2label", {})
        return sorted({name.lower() for name in names.values()} - {"n/a"})

    @cached_property
    def sentence_encoder(self) -> SentenceEncoder:
        return shared.shared_sentence_encoder(self._settings.words.sentence_model)

    def sentences(self, written_by: str | None) -> SentenceEncoder:
        """The sentence encoder, if its keys go with those of the model `written_by`."""
        wanted = self._settings.words.sentence_model
        if written_by and written_by != self.sentence_encoder.name:
            raise ModelError(
                f"this memory's words have keys from {written_by}, not {wanted}; "
                "set words.sentence_model to that"
            )
        return self.sentence_encoder

    def captions(self, pictures: Sequence[Picture], rules: CaptionSettings) -> list[str]:
        """A blank picture is not shown to the video-LLM, which would see a face or words in it.

        The user's own model is spared only black ones: a plain colour may mean something to it.
        """
        colours = [blank_colour(picture) for picture in pictures]
        if self._video_llm is not None:
            colours = [colour if colour == "black" else None for colour in colours]
        shown = [picture for picture, colour in zip(pictures, colours, strict=True) if not colour]
        texts = iter(
            self.video_llm.describe(shown, rules.prompt, rules.max_tokens) if shown else ()
        )
        return [f"A blank {colour} picture." if colour else next(texts) for colour in colours]

    def voice_detector(self) -> VoiceDetector:
        from mmmem.backends.voice import SileroDetector

        return SileroDetector()

    def latent_llm(self, written_by: str | None = None) -> LatentLLM:
        """The video-LLM, if it can read its own tokens, and those of the model `written_by`."""
        model = cast(LatentLLM, self.video_llm)
        if not hasattr(model, "value"):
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
        """Downloads what is missing, so that a model that cannot be had fails before long work."""
        self.encoder  # noqa: B018
        if with_video_llm and self._video_llm is None:
            shared.check_video_llm(self._settings.video_llm)

    def _load_encoder(self, stored: EncoderIdentity | None) -> Encoder:
        wanted = self._settings.encoder
        stored = None if shared.is_own_encoder(wanted) else stored
        if stored and stored.model == wanted.model and wanted.revision is None:
            wanted = wanted.model_copy(update={"revision": stored.revision})
        elif stored and stored.model != wanted.model and not Path(wanted.model).is_dir():
            # Known to differ without a download. A folder may hold the same weights, moved.
            raise _other_encoder(stored, wanted.model)
        return shared.shared_encoder(wanted, self._device)


def _other_encoder(stored: EncoderIdentity, wanted: str) -> ModelError:
    return ModelError(
        f"this memory's keys come from the encoder {stored}, not {wanted}; "
        "use that encoder, or move the memory with `mmmem reindex`"
    )
