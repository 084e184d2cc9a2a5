"""Speech to text, by any Whisper model of transformers."""

import threading
import zlib
from collections import Counter
from typing import Any

import numpy as np
import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration

from mmmem.backends.devices import choose_device, choose_dtype
from mmmem.backends.hub import Checkpoint, loading, pretrained, quiet_transformers
from mmmem.errors import InputError
from mmmem.types import SAMPLE_RATE, Floats, Passage

# Whisper's own signs of a made-up text: it is unsure of it, or it goes round in circles.
_LEAST_LOG_PROBABILITY, _MOST_COMPRESSION = -1.0, 2.4
_TOKENS_A_SECOND, _LEAST_TOKENS, _MOST_TOKENS = 14, 24, 440
_SURE_OF_THE_LANGUAGE, _SECONDS_TO_TELL_IT = 0.7, 2.5
_STEPS_A_SECOND = 50
# A word is guessed if this much of its attention falls on the last steps of the sound or past them.
_GUESSED, _LAST_STEPS = 0.8, 5
_LAST_SAMPLES, _LOUD, _SURE_OF_A_WORD = 800, 0.3, 0.5

Sentence = tuple[float, float, str]


def without_circles(sentences: list[Sentence]) -> list[Sentence]:
    """A circle is one sentence that repeats itself, or the same sentence over and over."""

    def circles(text: str) -> bool:
        return len(text.encode()) / len(zlib.compress(text.encode())) >= _MOST_COMPRESSION

    counts = Counter(text for *_, text in sentences)
    return [each for each in sentences if not circles(" ".join([each[2]] * counts[each[2]]))]


class Whisper:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.name, where = checkpoint.name, choose_device(device)
        self._model = pretrained(
            WhisperForConditionalGeneration, checkpoint, choose_dtype("auto", where)
        ).to(where)
        with loading(self.name), quiet_transformers():
            self._processor = AutoProcessor.from_pretrained(checkpoint.folder)
        tokens = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._languages: dict[str, int] = {name[2:-2]: token for name, token in tokens.items()}
        self._attending = threading.Lock()

    @torch.inference_mode()
    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        if language and self._languages and language not in self._languages:
            raise InputError(f"{self.name} knows no language {language!r}; give a code such as en")
        model, seconds = self._model, len(samples) / SAMPLE_RATE
        inputs = self._processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        heard = model.get_encoder()(inputs.input_features.to(model.device, model.dtype))
        task = {}
        if self._languages:
            language = language or self._language(heard, seconds, usual)
            task = {"language": language, "task": "transcribe"}
        with quiet_transformers():
            written = model.generate(
                encoder_outputs=heard,
                max_new_tokens=min(_MOST_TOKENS, _LEAST_TOKENS + int(seconds * _TOKENS_A_SECOND)),
                return_timestamps=True,
                force_unique_generate_call=True,
                return_dict_in_generate=True,
                output_scores=True,
                **task,
            )
        tokens = written.sequences[0, -len(written.scores) :]
        probabilities = (
            torch.cat(written.scores).float().log_softmax(dim=1).gather(1, tokens[:, None])
        )
        said = self._without_guesses(written.sequences, probabilities[:, 0].exp(), heard, samples)
        if not said or probabilities[: len(said)].mean() < _LEAST_LOG_PROBABILITY:
            return []
        return [
            Passage(start, min(end, seconds), text, "speech", language or "en")
            for start, end, text in without_circles(self._sentences(said, seconds))
            if start < seconds
        ]

    def _without_guesses(
        self, sequence: Any, probabilities: Any, heard: Any, samples: Floats
    ) -> list[int]:
        """The written tokens, but for the words with which it finishes a sentence that is cut.

        Some heads of its cross-attention follow the sound. For such words they find none left.
        A word that the cut has halved is heard as another, of which it is unsure.
        """
        model, count = self._model, len(probabilities)
        tokens = list(sequence[0, -count:].tolist())
        if not (heads := getattr(model.generation_config, "alignment_heads", None)):
            return tokens
        with self._attending:
            model.set_attn_implementation("eager")  # the fast kernel gives no weights
            try:
                layers = model(
                    encoder_outputs=heard,
                    decoder_input_ids=sequence[:, :-1],
                    output_attentions=True,
                ).cross_attentions
            finally:
                model.set_attn_implementation("sdpa")
        weights = torch.stack([layers[layer][0, head, -count:] for layer, head in heads]).mean(0)
        sound = np.trim_zeros(samples, "b")
        end = len(sound) * _STEPS_A_SECOND // SAMPLE_RATE
        is_guessed = (weights[:, max(0, end - _LAST_STEPS) :].sum(1) >= _GUESSED).tolist()
        with quiet_transformers():
            pieces = [self._processor.decode([each], skip_special_tokens=True) for each in tokens]
        lexical = [n for n, piece in enumerate(pieces) if any(map(str.isalnum, piece))]
        kept = len(tokens)
        while lexical and is_guessed[lexical[-1]]:
            kept = lexical.pop()
        is_cut = len(sound) < len(samples) and sound[-_LAST_SAMPLES:].std() > _LOUD * sound.std()
        if is_cut and lexical and probabilities[lexical[-1]] < _SURE_OF_A_WORD:
            kept = lexical[-1]
        # Half a word is no word.
        while 0 < kept < len(tokens) and pieces[kept][:1].isascii() and pieces[kept][:1].strip():
            kept -= 1
        return tokens[:kept]

    def _language(self, heard: Any, seconds: float, usual: str | None) -> str:
        """A word or two can pass for any language, so it takes more to leave the usual one."""
        first = self._model.generation_config.decoder_start_token_id
        start = torch.tensor([[first]], device=self._model.device)
        logits = self._model(encoder_outputs=heard, decoder_input_ids=start).logits[0, 0]
        probability, best = logits[list(self._languages.values())].float().softmax(dim=0).max(dim=0)
        is_sure = probability >= _SURE_OF_THE_LANGUAGE and seconds >= _SECONDS_TO_TELL_IT
        return usual if usual in self._languages and not is_sure else list(self._languages)[best]

    def _sentences(self, tokens: list[int], seconds: float) -> list[Sentence]:
        """Tokens past the last special one are times, in steps of 20 ms."""
        zero = self._model.generation_config.no_timestamps_token_id + 1
        found, start, words = [], 0.0, []
        for token in [*tokens, zero + round(seconds * 50)]:
            if token < zero:
                words.append(token)
                continue
            with quiet_transformers():
                text = self._processor.decode(words, skip_special_tokens=True).strip()
            if text:
                found.append((start, (token - zero) / 50, text))
            start, words = (token - zero) / 50, []
        return found
