"""Any image-text-to-text model of transformers as the video-LLM."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, TextStreamer

from mmmem.backends.devices import choose_device, choose_dtype
from mmmem.backends.hub import Checkpoint, loading, pretrained
from mmmem.backends.protocols import Prompt
from mmmem.errors import InputError, ModelError


class TransformersVideoLLM:
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        self.name = checkpoint.name
        self._device = choose_device(device)
        self._dtype = choose_dtype(precision, self._device)
        self._model = pretrained(AutoModelForImageTextToText, checkpoint, self._dtype)
        self._model.to(self._device)
        with loading(self.name):
            self._processor = AutoProcessor.from_pretrained(checkpoint.folder)
        if not getattr(self._processor, "chat_template", None):
            raise ModelError(f"{self.name} has no chat template; choose an instruction-tuned model")
        self._tokenizer = self._processor.tokenizer
        # With tiling, SmolVLM spends up to 17 times the tokens on each frame.
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = False

    @torch.inference_mode()
    def generate(
        self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None] | None = None
    ) -> str:
        inputs = self._inputs(prompt, max_tokens)
        streamer = TextStreamer(self._tokenizer, skip_prompt=True, skip_special_tokens=True)
        streamer.on_finalized_text = lambda text, stream_end=False: on_text and on_text(text)
        tokens = self._model.generate(
            **inputs,
            max_new_tokens=max_tokens,
            do_sample=False,
            use_cache=True,  # SmolVLM2's config turns it off
            streamer=streamer,
        )
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        return str(self._tokenizer.decode(reply, skip_special_tokens=True)).strip()

    @torch.inference_mode()
    def choose(self, prompt: Prompt, labels: Sequence[str]) -> int:
        logits = self._model(**self._inputs(prompt, 1), logits_to_keep=1).logits[0, -1].float()
        # Whether a reply starts with a space depends on the model's template.
        spellings = [[self._first_token(label), self._first_token(f" {label}")] for label in labels]
        return int(logits[torch.tensor(spellings)].logsumexp(dim=1).argmax())

    def _first_token(self, text: str) -> int:
        return int(self._tokenizer.encode(text, add_special_tokens=False)[0])

    def _inputs(self, prompt: Prompt, reply_tokens: int) -> Any:
        content = [
            {"type": "text", "text": self._control_tokens.sub(r"\g<first> ", part)}
            if isinstance(part, str)
            else {"type": "image", "image": Image.fromarray(part)}
            for part in prompt
        ]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        needed = inputs["input_ids"].shape[1] + reply_tokens
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", needed)
        if needed > context:
            raise InputError(
                f"the prompt needs {needed} tokens and {self.name} reads {context}; "
                "shorten the question or show fewer frames"
            )
        return inputs.to(self._device, self._dtype)

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        """Finds the first character of tokens like `<image>`, which a space turns into text."""
        names = {*self._tokenizer.get_added_vocab(), "<image>", "<video>"}
        escaped = [re.escape(name) for name in names if name[0] in "<[" and len(name) > 2]
        return re.compile(f"(?=(?:{'|'.join(escaped)}))(?P<first>.)")
