"""Wraps a transformers model that the user has loaded, or features that they have computed.

The model stays the user's: it is neither moved nor cast, and its train or eval mode is restored.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache, partial
from math import isqrt
from typing import Any, NoReturn, cast

import torch
from PIL import Image

from mmmem.backends.hub import quiet_transformers
from mmmem.backends.protocols import Encoder, EncoderIdentity, VideoLLM
from mmmem.errors import ModelError, explained
from mmmem.io.journal import digest
from mmmem.types import Floats, RGBImage, unit_length

Held = torch.nn.Module | tuple[Any, Any]
"""A transformers model with its processor, or alone if the processor is saved with its weights."""
_SAMPLES_PER_TENSOR = 256


class Precomputed:
    """Stands in for the encoder of features that were computed elsewhere.

    Such a memory gives tokens, but cannot be searched, since nothing can embed a query.

    Args:
        name: The model that made the features. A memory refuses features under another name.
        width: The number of dimensions of a feature vector.
    """

    def __init__(self, name: str, width: int) -> None:
        self.width = width
        self.identity = EncoderIdentity("precomputed", f"{name} [{width}]", name, str(width))

    def _refuse(self, _: Sequence[Any]) -> NoReturn:
        """Raises `ModelError` for any texts or images `_`: there is no model to embed them."""
        raise ModelError(
            f"only the features of {self.identity.model} are at hand; "
            "give the model as encoder= for texts and images"
        )

    encode_pictures = encode_texts = _refuse


class HeldEncoder:
    """Wraps an image-text model such as CLIP or SigLIP, or a vision-only one such as DINOv2."""

    def __init__(self, model: Any, processor: Any) -> None:
        # A head such as a classifier's hides the features.
        self._model = model = model.base_model if "For" in type(model).__name__ else model
        self._processor, self._tensors = processor, list(model.state_dict(keep_vars=True).values())
        self._image_processor = getattr(processor, "image_processor", processor)
        steps = digest(json.dumps(self._image_processor.to_dict(), sort_keys=True, default=str))
        self._identity = lru_cache(1)(
            lambda _: EncoderIdentity("python", _name(model), _revision(model), steps)
        )

    @property
    def identity(self) -> EncoderIdentity:
        """It is worked out again once a weight has been written to, as training does."""
        return self._identity(sum(t._version for t in self._tensors if not t.is_inference()))

    def encode_pictures(self, images: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        inputs = self._image_processor(list(map(Image.fromarray, images)), return_tensors="pt")
        output = self._run(getattr(self._model, "get_image_features", self._model), inputs)
        patches = output.last_hidden_state
        pooled = output.get("image_embeds", output.get("pooler_output"))
        if patches.ndim == 4:  # a convolutional feature map
            patches = patches.flatten(2).mT
        side = isqrt(patches.shape[1])  # class and register tokens come first
        grids = patches[:, -side * side :].unflatten(1, (side, side))
        pooled = patches.mean(dim=1) if pooled is None else pooled.flatten(1)
        return unit_length(pooled.float().cpu().numpy()), grids.float().cpu().numpy()

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        tokenizer = getattr(self._processor, "tokenizer", None)
        if tokenizer is None or not hasattr(self._model, "get_text_features"):
            raise ModelError(f"{self.identity.model} reads no text; search by an example image")
        # SigLIP was trained on lower case, and reads the last position of a padded text.
        length = self._model.config.text_config.max_position_embeddings
        padding = {"padding": "max_length", "max_length": length, "truncation": True}
        inputs = tokenizer([text.lower() for text in texts], **padding, return_tensors="pt")
        output = self._run(self._model.get_text_features, inputs)
        return unit_length(output.pooler_output.float().cpu().numpy())

    @torch.no_grad()
    def _run(self, tower: Callable[..., Any], inputs: Any) -> Any:
        model = self._model
        moved = {name: each.to(model.device) for name, each in inputs.items()}
        moved = {n: v.to(model.dtype) if v.is_floating_point() else v for n, v in moved.items()}
        with _in_eval_mode(model):
            return tower(**moved)


class HeldVideoLLM:
    """Caches nothing between calls, since the user may train the model in between."""

    def __init__(self, model: Any, processor: Any) -> None:
        from mmmem.backends.transformers_llm import wrapper_for

        self.name = _name(model)
        if not (hasattr(model, "generate") and hasattr(processor, "image_processor")):
            raise ModelError(
                f"{self.name} is no image-text-to-text model with its processor; give both"
            )
        self._model, kind = model, wrapper_for(model.config.model_type)
        self._new_wrapper = partial(kind, model, deepcopy(processor), self.name, _revision(model))
        with self._in_use() as wrapped:
            self._first_wrapper = wrapped

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__dict__.get("_first_wrapper"), name)
        return partial(self._call, name) if callable(found) else found

    def prefill(self, *arguments: Any) -> tuple[Any, Callable[[], Any]]:
        blocks, attention = self._call("prefill", *arguments)

        def attend() -> Any:
            with self._in_use():
                return attention()

        return blocks, attend

    def _call(self, name: str, *arguments: Any, **options: Any) -> Any:
        with self._in_use() as wrapped:
            return getattr(wrapped, name)(*arguments, **options)

    @contextmanager
    def _in_use(self) -> Iterator[Any]:
        """Yields a new wrapper, and then restores the attention function that it replaced."""
        attention = self._model.config.get_text_config()._attn_implementation
        try:
            with _in_eval_mode(self._model):
                yield self._new_wrapper()
        finally:
            self._model.set_attn_implementation({"text_config": attention})


def as_encoder(given: Encoder | Held | None) -> Encoder | None:
    methods = "encode_pictures", "encode_texts"
    return cast(Encoder | None, _wrap(given, HeldEncoder, "encoder", methods))


def as_video_llm(given: VideoLLM | Held | None) -> VideoLLM | None:
    methods = "generate", "describe", "label_scores"
    return cast(VideoLLM | None, _wrap(given, HeldVideoLLM, "video_llm", methods))


def _wrap(given: Any, wrapper: type, argument: str, methods: Sequence[str]) -> Any:
    """Wraps a transformers model. An object with any of the protocol's `methods` is used as is."""
    if isinstance(given, tuple) and len(given) == 2 and _is_transformers_model(given[0]):
        return wrapper(given[0], given[1] or _processor_of(given[0], argument))
    # A subclass that has been given the protocol's own methods is used through those.
    if _is_transformers_model(given) and not hasattr(type(given), methods[1]):
        return wrapper(given, _processor_of(given, argument))
    if given is None or any(hasattr(kind, n) for kind in (type(given), given) for n in methods):
        return given
    raise ModelError(
        f"{argument}= cannot be a {type(given).__name__}; give a transformers model with its "
        f"processor, or an object with {methods[0]} and the protocol's other methods"
    )


def _is_transformers_model(given: Any) -> bool:
    return isinstance(given, torch.nn.Module) and hasattr(given, "save_pretrained")


def _processor_of(model: Any, argument: str) -> Any:
    from transformers import AutoProcessor

    message = f"{_name(model)} has no processor beside it; give {argument}=(model, processor)"
    with explained(lambda _: ModelError(message)), quiet_transformers():
        return AutoProcessor.from_pretrained(
            model.name_or_path, local_files_only=True, trust_remote_code=False
        )


def _name(model: Any) -> str:
    return f"{model.name_or_path or type(model).__name__} from Python"


def _revision(model: Any) -> str:
    """Hashes a sample of each tensor, so that a fine-tuned model differs from its original."""
    weights = hashlib.sha256()
    for tensor in model.state_dict().values():
        sample = tensor.detach().flatten()[:: tensor.numel() // _SAMPLES_PER_TENSOR + 1]
        weights.update(sample.bfloat16().float().cpu().numpy().tobytes())
    return weights.hexdigest()


@contextmanager
def _in_eval_mode(model: torch.nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training
