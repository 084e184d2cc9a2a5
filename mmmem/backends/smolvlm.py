"""SmolVLM, with the work that questions share done once: values and the prompt's prefix."""

import hashlib
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import safetensors.torch
import torch
from PIL import Image
from torch import Tensor
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutputWithPooling

from mmmem.backends.hub import Checkpoint
from mmmem.backends.protocols import Prompt, ValueCache
from mmmem.backends.transformers_llm import TransformersVideoLLM
from mmmem.pictures import Picture


class SmolVLM(TransformersVideoLLM):
    def __init__(self, checkpoint: Checkpoint, precision: str, device: str) -> None:
        super().__init__(checkpoint, precision, device)
        self._values: ValueCache | None = None
        self._value_kind = f"{checkpoint.revision} {self._dtype}".encode()
        self._prefix: tuple[list[int], list[str], Any] | None = None
        processor = self._processor
        edge, body = processor.fake_image_token, processor.image_token * processor.image_seq_len
        self._picture_text = f"{edge}{processor.global_image_token}{body}{edge}"

    def with_values(self, values: ValueCache) -> Self:
        """The same weights, keeping each picture's visual tokens in `values`."""
        twin = copy(self)
        twin._values = values
        return twin

    @torch.inference_mode()
    def describe(self, pictures: Sequence[Picture], instruction: str, max_tokens: int) -> list[str]:
        """As one batch: writing a token for many takes little longer than writing it for one."""
        prompt = self._tokens([pictures[0], instruction])
        tokens = torch.tensor([prompt] * len(pictures), device=self._device)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        return self._replies(inputs | self._visual_inputs(list(pictures)), max_tokens)

    def _inputs(self, prompt: Prompt) -> dict[str, Any]:
        tokens = torch.tensor([self._tokens(prompt)], device=self._device)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        return inputs | self._visual_inputs(_pictures(prompt))

    def _next_logits(self, prompt: Prompt, endings: Sequence[str]) -> Tensor:
        """Reads up to the last picture once, and then the endings from there."""
        pictures = _pictures(prompt)
        if not pictures:
            return super()._next_logits(prompt, endings)
        versions = [self._tokens([*prompt, ending]) for ending in endings]
        self._check_fits(max(map(len, versions)) + 1)
        cut = len(versions[0]) - versions[0][::-1].index(self._processor.image_token_id)
        cache = self._read_prefix(versions[0][:cut], pictures)
        try:
            return self._read_side_by_side([tokens[cut:] for tokens in versions], cache, cut)
        finally:
            for layer in cache.layers:
                layer.crop(cut - layer.get_seq_length())

    def _read_side_by_side(self, endings: list[list[int]], cache: Any, prefix: int) -> Tensor:
        """All endings in one pass, in which each sees the prefix and itself but not the others."""
        lengths = torch.tensor([len(ending) for ending in endings], device=self._device)
        owner = torch.repeat_interleave(lengths)
        visible = (owner[:, None] == owner).tril()
        hidden = torch.nn.functional.pad(~visible, (prefix, 0))
        mask = torch.zeros_like(hidden, dtype=self._dtype).masked_fill(hidden, -torch.inf)
        output = self._model(
            torch.tensor([[token for ending in endings for token in ending]], device=self._device),
            attention_mask=mask[None, None],
            position_ids=(prefix + visible.sum(dim=1) - 1)[None],
            cache=cache,
            use_cache=True,
            logits_to_keep=lengths.cumsum(dim=0) - 1,
        )
        return torch.as_tensor(output.logits[0])

    def _read_prefix(self, tokens: list[int], pictures: list[Picture]) -> Any:
        names = [self._value_name(picture) for picture in pictures]
        if self._prefix is None or self._prefix[:2] != (tokens, names):
            cache = DynamicCache(config=self._model.config)
            ids, visual = torch.tensor([tokens], device=self._device), self._visual_inputs(pictures)
            self._model(ids, cache=cache, use_cache=True, logits_to_keep=1, **visual)
            self._prefix = tokens, names, cache
        return self._prefix[2]

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self._tokens(prompt))

    def _tokens(self, prompt: Prompt) -> list[int]:
        text = self._processor.apply_chat_template(self._chat(prompt), add_generation_prompt=True)
        text = text.replace(self._processor.image_token, self._picture_text)
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _visual_inputs(self, pictures: list[Picture]) -> dict[str, Any]:
        if not pictures:
            return {}
        values = BaseModelOutputWithPooling(pooler_output=[self._value(each) for each in pictures])
        return {"mm_encoder_outputs": {"image": values}}

    def _value(self, picture: Picture) -> Tensor:
        name = self._value_name(picture)
        if self._values and (kept := self._values.get(name)):
            return safetensors.torch.load(kept)["value"].to(self._device)
        pixels = self._processor.image_processor([[Image.fromarray(picture)]], return_tensors="pt")
        features = self._model.model.get_image_features(pixels.pixel_values.to(self._device))
        value: Tensor = features.pooler_output[0]
        if self._values:
            self._values.put(name, safetensors.torch.save({"value": value.cpu().contiguous()}))
        return value

    def _value_name(self, picture: Picture) -> str:
        content = self._value_kind + str(picture.shape).encode() + picture.tobytes()
        return hashlib.sha256(content).hexdigest()[:32]


def _pictures(prompt: Prompt) -> list[Picture]:
    return [part for part in prompt if not isinstance(part, str)]
