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

# Whisper's own signs of a hallucination: a low log-probability, or a repetitive text.
_MIN_LOG_PROBABILITY, _MAX_COMPRESSION = -1.0, 2.4
_TOKENS_PER_SECOND, _MIN_TOKENS, _MAX_TOKENS = 14, 24, 440
_MIN_LANGUAGE_PROBABILITY, _MIN_LANGUAGE_SECONDS = 0.7, 2.5
_STEPS_PER_SECOND = 50
# A word is a guess if this share of its attention is on the last steps of the audio or past them.
_GUESS_ATTENTION, _LAST_STEPS = 0.8, 5
_LAST_SAMPLES, _LOUD, _MIN_WORD_PROBABILITY = 800, 0.3, 0.5

Sentence = tuple[float, float, str]


def without_repetitions(sentences: list[Sentence]) -> list[Sentence]:
    """Drops a sentence that repeats itself, or that comes over and over, as Whisper's loops do."""

    def is_repetitive(text: str) -> bool:
        return len(text.encode()) / len(zlib.compress(text.encode())) >= _MAX_COMPRESSION

    counts = Counter(text for *_, text in sentences)
    return [each for each in sentences if not is_repetitive(" ".join([each[2]] * counts[each[2]]))]


class Whisper:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.name, chosen = checkpoint.name, choose_device(device)
        dtype = choose_dtype("auto", chosen)
        self._model = pretrained(WhisperForConditionalGeneration, checkpoint, dtype).to(chosen)
        with loading(self.name), quiet_transformers():
            self._processor = AutoProcessor.from_pretrained(checkpoint.folder)
        tokens = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._languages: dict[str, int] = {name[2:-2]: token for name, token in tokens.items()}
        self._attention_lock = threading.Lock()

    @torch.inference_mode()
    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        if language and self._languages and language not in self._languages:
            raise InputError(f"{self.name} knows no language {language!r}; give a code such as en")
        model, seconds = self._model, len(samples) / SAMPLE_RATE
        inputs = self._processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        encoded = model.get_encoder()(inputs.input_features.to(model.device, model.dtype))
        task = {}
        if self._languages:
            language = language or self._language(encoded, seconds, usual)
            task = {"language": language, "task": "transcribe"}
        with quiet_transformers():
            written = model.generate(
                encoder_outputs=encoded,
                max_new_tokens=min(_MAX_TOKENS, _MIN_TOKENS + int(seconds * _TOKENS_PER_SECOND)),
                return_timestamps=True,
                force_unique_generate_call=True,
                return_dict_in_generate=True,
                output_scores=True,
                **task,
            )
        tokens = written.sequences[0, -len(written.scores) :]
        log_probs = torch.cat(written.scores).float().log_softmax(dim=1).gather(1, tokens[:, None])
        said = self._drop_guesses(written.sequences, log_probs[:, 0].exp(), encoded, samples)
        if not said or log_probs[: len(said)].mean() < _MIN_LOG_PROBABILITY:
            return []
        return [
            Passage(start, min(end, seconds), text, "speech", language or "en")
            for start, end, text in without_repetitions(self._sentences(said, seconds))
            if start < seconds
        ]

    def _drop_guesses(
        self, sequence: Any, probabilities: Any, encoded: Any, samples: Floats
    ) -> list[int]:
        """Drops the words that Whisper invents to finish a sentence when the audio is cut off.

        Its alignment heads follow the audio, and for such words they attend to its very end. A word
        that is cut in half comes out as another word, with a low probability.
        """
        model, count = self._model, len(probabilities)
        tokens: list[int] = sequence[0, -count:].tolist()
        if not (heads := getattr(model.generation_config, "alignment_heads", None)):
            return tokens
        inputs = {"encoder_outputs": encoded, "decoder_input_ids": sequence[:, :-1]}
        with self._attention_lock:
            model.set_attn_implementation("eager")  # the fast kernel gives no weights
            try:
                layers = model(**inputs, output_attentions=True).cross_attentions
            finally:
                model.set_attn_implementation("sdpa")
        weights = torch.stack([layers[layer][0, head, -count:] for layer, head in heads]).mean(0)
        sound = np.trim_zeros(samples, "b")
        end = len(sound) * _STEPS_PER_SECOND // SAMPLE_RATE
        is_guessed = (weights[:, max(0, end - _LAST_STEPS) :].sum(1) >= _GUESS_ATTENTION).tolist()
        with quiet_transformers():
            pieces = [self._processor.decode([each], skip_special_tokens=True) for each in tokens]
        lexical = [n for n, piece in enumerate(pieces) if any(map(str.isalnum, piece))]
        kept = len(tokens)
        while lexical and is_guessed[lexical[-1]]:
            kept = lexical.pop()
        is_cut = len(sound) < len(samples) and sound[-_LAST_SAMPLES:].std() > _LOUD * sound.std()
        if is_cut and lexical and probabilities[lexical[-1]] < _MIN_WORD_PROBABILITY:
            kept = lexical[-1]
        # Move the cut back to a word boundary.
        while 0 < kept < len(tokens) and pieces[kept][:1].isascii() and pieces[kept][:1].strip():
            kept -= 1
        return tokens[:kept]

    def _language(self, encoded: Any, seconds: float, usual: str | None) -> str:
        """Detects the language. A word or two can pass for any, so `usual` wins when in doubt."""
        first = self._model.generation_config.decoder_start_token_id
        start = torch.tensor([[first]], device=self._model.device)
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0]
        probability, best = logits[list(self._languages.values())].float().softmax(dim=0).max(dim=0)
        is_sure = probability >= _MIN_LANGUAGE_PROBABILITY and seconds >= _MIN_LANGUAGE_SECONDS
        return usual if usual in self._languages and not is_sure else list(self._languages)[best]

    def _sentences(self, tokens: list[int], seconds: float) -> list[Sentence]:
        """Splits at the timestamp tokens, which follow the special ones and count 20 ms steps."""
        zero = self._model.generation_config.no_timestamps_token_id + 1
        found, start, words = [], 0.0, []
        for token in [*tokens, zero + round(seconds * _STEPS_PER_SECOND)]:
            if token < zero:
                words.append(token)
                continue
            with quiet_transformers():
                text = self._processor.decode(words, skip_special_tokens=True).strip()
            end = (token - zero) / _STEPS_PER_SECOND
            if text:
                found.append((start, end, text))
            start, words = end, []
        return found
