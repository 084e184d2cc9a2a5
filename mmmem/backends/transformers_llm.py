"""Any image-text-to-text model of transformers as the video-LLM."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor, TextStreamer

from mmmem.backends.chat_prompt import as_chat, check_fits, control_tokens, scores_of
from mmmem.backends.devices import choose_device, choose_dtype, inference, using
from mmmem.backends.dialect import OPENINGS
from mmmem.backends.hub import Checkpoint, loading, pretrained, quiet_transformers
from mmmem.backends.protocols import Prompt
from mmmem.config import plugins
from mmmem.errors import ModelError
from mmmem.types import Floats, RGBImage

_ADAPTERS = "backends/adapters"


class TransformersVideoLLM:
    def __init__(self, model: Any, processor: Any, name: str, revision: str) -> None:
        self.name, self.revision = name, revision
        self._model, self._processor = model, processor
        self._device, self._dtype = model.device, model.dtype
        if not getattr(processor, "chat_template", None):
            raise ModelError(f"{name} has no chat template; choose an instruction-tuned model")
        self._tokenizer = processor.tokenizer
        # With tiling, SmolVLM and InternVL spend up to 17 times the tokens on each frame.
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False
        can_tile = hasattr(processor.image_processor, "crop_to_patches")
        self._image_options: dict[str, Any] = {"crop_to_patches": False} if can_tile else {}

    @classmethod
    def load(cls, checkpoint: Checkpoint, precision: str, device: str) -> Self:
        chosen, kind = choose_device(device), checkpoint.config("config.json").get("model_type")
        dtype = choose_dtype(precision, chosen, str(kind))
        with using(chosen):
            model = pretrained(AutoModelForImageTextToText, checkpoint, dtype).to(chosen)
        with loading(checkpoint.name), quiet_transformers():
            processor = AutoProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)
        return cls(model, processor, checkpoint.name, checkpoint.revision)

    @inference
    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        inputs = self._inputs(prompt)
        given = inputs["input_ids"].shape[1]
        self._check_fits(given + max_tokens)
        tokens = self._generated(inputs, max_tokens, self._streamer(on_text, skip_prompt=True))
        return self._decoded(tokens[0, given:])

    def _streamer(self, on_text: Callable[[str], None] | None, skip_prompt: bool) -> Any:
        streamer = TextStreamer(self._tokenizer, skip_prompt, skip_special_tokens=True)
        streamer.on_finalized_text = lambda text, stream_end=False: on_text and on_text(text)
        return streamer

    def _generated(self, inputs: dict[str, Any], max_tokens: int, streamer: Any = None) -> Any:
        return self._model.generate(
            **inputs,
            max_new_tokens=max_tokens,
            do_sample=False,
            suppress_tokens=self._thought_openings or None,
            use_cache=True,  # SmolVLM2's config turns it off
            streamer=streamer,
        )

    def _decoded(self, tokens: Any) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True).strip())

    @inference
    def describe(self, images: Sequence[RGBImage], instruction: str, max_tokens: int) -> list[str]:
        return [self.generate([image, instruction], max_tokens) for image in images]

    @inference
    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        logits = self._next_logits(prompt, endings).float().cpu().numpy()
        return scores_of(labels, logits, partial(self._tokenizer.encode, add_special_tokens=False))

    def count_tokens(self, prompt: Prompt) -> int:
        return int(self._inputs(prompt)["input_ids"].shape[1])

    def _next_logits(self, prompt: Prompt, endings: Sequence[str]) -> Tensor:
        logits = []
        for ending in endings:
            inputs = self._inputs([*prompt, ending])
            self._check_fits(inputs["input_ids"].shape[1] + 1)
            logits.append(self._model(**inputs, logits_to_keep=1).logits[0, -1])
        return torch.stack(logits)

    def _inputs(self, prompt: Prompt) -> dict[str, Any]:
        parts = self._chat(prompt)[0]["content"]
        images = [each["image"] for each in parts if "image" in each]
        if mark := self._image_mark:
            parts = ["".join(each.get("text", mark) for each in parts)]
        text, start = self._rendered(*parts), self._tokenizer.bos_token
        options = {"add_special_tokens": False} if start and text.startswith(start) else {}
        shown = {"images": [images]} | self._image_options if images else {}
        inputs = self._processor(text=[text], **shown, **options, return_tensors="pt")
        return dict(inputs.to(self._device, self._dtype))

    @cached_property
    def _image_mark(self) -> str | None:
        """An image's placeholder, if the template would move the images away from their times."""
        text = self._rendered("\x01", {"type": "image"}, "\x02")
        mark = getattr(self._processor, "image_token", None)
        return f"{mark}\n" if mark and 0 <= text.find(mark) < text.find("\x01") else None

    def _rendered(self, *parts: str | dict[str, Any]) -> str:
        content = [{"type": "text", "text": e} if isinstance(e, str) else e for e in parts]
        chat = [{"role": "user", "content": content}]
        template = self._processor.apply_chat_template
        can_switch = "enable_thinking" in str(self._processor.chat_template)
        switch = {"enable_thinking": False} if can_switch else {}
        text = str(template(chat, add_generation_prompt=True, **switch))
        # An empty thought makes a model that always thinks go straight to its reply.
        return f"{text.rstrip()}\n\n</think>\n\n" if text.rstrip().endswith("<think>") else text

    def _chat(self, prompt: Prompt) -> list[dict[str, Any]]:
        return as_chat(prompt, self._control_tokens)

    def _check_fits(self, tokens: int) -> None:
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", tokens)
        check_fits(tokens, context, self.name)

    @cached_property
    def _thought_openings(self) -> list[int]:
        added = self._tokenizer.get_added_vocab()
        return [added[each] for each in OPENINGS if each in added]

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        return control_tokens(self._tokenizer.get_added_vocab())


def wrapper_for(model_type: str | None) -> type[TransformersVideoLLM]:
    """The model family's adapter, which also takes cached tokens, or else the generic wrapper."""
    if model_type not in plugins.names_in(_ADAPTERS):
        return TransformersVideoLLM
    return getattr(plugins.module_in(_ADAPTERS, str(model_type)), "ADAPTER", TransformersVideoLLM)
