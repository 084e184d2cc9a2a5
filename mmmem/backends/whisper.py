"""Speech to text, by any Whisper model in transformers' format."""

import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import exp
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.decoders import ByteLevel
from tokenizers.models import BPE
from torch import Tensor

from mmmem.backends.devices import choose_device, choose_dtype, inference, using
from mmmem.backends.hub import Checkpoint, loading
from mmmem.backends.whisper_network import Decoding, WhisperNetwork
from mmmem.errors import InputError, ModelError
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


class _Written(NamedTuple):
    token: int
    log_probability: float
    attention: Tensor
    """[layers, heads, steps of the audio]."""


class Whisper:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.name, self._device = checkpoint.name, (chosen := choose_device(device))
        if checkpoint.config("config.json").get("model_type") != "whisper":
            raise ModelError(
                f"{self.name} is no Whisper model; choose one such as openai/whisper-base"
            )
        self._rules = rules = checkpoint.config("generation_config.json")
        with loading(self.name), using(chosen):
            self._network = WhisperNetwork(checkpoint, chosen, choose_dtype("auto", chosen))
            self._tokenizer = _tokenizer(checkpoint.folder)
            self._end, self._zero = (
                int(np.ravel(rules["eos_token_id"])[0]),
                rules["no_timestamps_token_id"] + 1,
            )
        tokens = rules.get("lang_to_id") or {}
        self._languages: dict[str, int] = {name[2:-2]: token for name, token in tokens.items()}

    @inference
    def transcribe(self, samples: Floats, language: str | None, usual: str | None) -> list[Passage]:
        if language and self._languages and language not in self._languages:
            raise InputError(f"{self.name} knows no language {language!r}; give a code such as en")
        network, seconds = self._network, len(samples) / SAMPLE_RATE
        state, last = network.listen(samples), self._rules["decoder_start_token_id"]
        if self._languages:
            logits, _, state = network.step(last, state)
            language = language or self._language(logits, seconds, usual)
            *_, state = network.step(self._languages[language], state)
            last = self._rules["task_to_id"]["transcribe"]
        most = min(_MAX_TOKENS, _MIN_TOKENS + int(seconds * _TOKENS_PER_SECOND))
        said = self._without_guesses(list(islice(self._written(last, state), most)), samples)
        if not said or np.mean([each.log_probability for each in said]) < _MIN_LOG_PROBABILITY:
            return []
        sentences = self._sentences([each.token for each in said], seconds)
        return [
            Passage(start, min(end, seconds), text, "speech", language or "en")
            for start, end, text in without_repetitions(sentences)
            if start < seconds
        ]

    def _written(self, token: int, state: Decoding) -> Iterator[_Written]:
        """Decodes greedily after `token`, up to and including the end of the text."""
        tokens: list[int] = []
        while token != self._end:
            logits, attention, state = self._network.step(token, state)
            log_probabilities = self._allowed(logits, tokens).log_softmax(dim=0)
            tokens.append(token := int(log_probabilities.argmax()))
            yield _Written(token, float(log_probabilities[token]), attention)

    def _allowed(self, logits: Tensor, tokens: list[int]) -> Tensor:
        """Whisper's grammar: each sentence lies between two timestamps, and those never fall."""
        zero, rules, never = self._zero, self._rules, -torch.inf
        logits[[zero - 1, *(rules.get("suppress_tokens") or ())]] = never
        if not tokens:
            logits[:zero] = never
            logits[zero + (rules.get("max_initial_timestamp_index") or len(logits)) + 1 :] = never
            return logits
        has_closed = len(tokens) > 1 and tokens[-2] < zero <= tokens[-1]
        if has_closed:
            logits[: self._end] = never
        elif tokens[-1] >= zero:
            logits[zero:] = never
        logits[zero : max(tokens) + (not has_closed)] = never
        if logits[zero:].logsumexp(dim=0) > logits[:zero].max():
            logits[:zero] = never
        return logits

    def _without_guesses(self, written: list[_Written], samples: Floats) -> list[_Written]:
        """Drops the words that Whisper invents to finish a sentence when the audio is cut off.

        Its alignment heads follow the audio, and for such words they attend to its very end. A word
        that is cut in half comes out as another word, with a low probability.
        """
        if not (heads := self._rules.get("alignment_heads")):
            return written
        layers, numbers = map(list, zip(*heads, strict=True))
        weights = torch.stack([each.attention[layers, numbers].float().mean(0) for each in written])
        sound = np.trim_zeros(samples, "b")
        end = len(sound) * _STEPS_PER_SECOND // SAMPLE_RATE
        is_guessed = (weights[:, max(0, end - _LAST_STEPS) :].sum(1) >= _GUESS_ATTENTION).tolist()
        pieces = [self._text([each.token]) for each in written]
        lexical = [n for n, piece in enumerate(pieces) if any(map(str.isalnum, piece))]
        kept = len(written)
        while lexical and is_guessed[lexical[-1]]:
            kept = lexical.pop()
        is_cut = len(sound) < len(samples) and sound[-_LAST_SAMPLES:].std() > _LOUD * sound.std()
        if is_cut and lexical and exp(written[lexical[-1]].log_probability) < _MIN_WORD_PROBABILITY:
            kept = lexical[-1]
        # Move the cut back to a word boundary.
        while 0 < kept < len(written) and pieces[kept][:1].isascii() and pieces[kept][:1].strip():
            kept -= 1
        return written[:kept]

    def _language(self, logits: Tensor, seconds: float, usual: str | None) -> str:
        """Detects the language. A word or two can pass for any, so `usual` wins when in doubt."""
        probability, best = logits[list(self._languages.values())].softmax(dim=0).max(dim=0)
        is_sure = probability >= _MIN_LANGUAGE_PROBABILITY and seconds >= _MIN_LANGUAGE_SECONDS
        return usual if usual in self._languages and not is_sure else list(self._languages)[best]

    def _sentences(self, tokens: list[int], seconds: float) -> list[Sentence]:
        """Splits at the timestamp tokens, which follow the special ones and count 20 ms steps."""
        zero, found, start, words = self._zero, [], 0.0, []
        for token in [*tokens, zero + round(seconds * _STEPS_PER_SECOND)]:
            if token < zero:
                words.append(token)
                continue
            text = self._text(words).strip()
            end = (token - zero) / _STEPS_PER_SECOND
            if text:
                found.append((start, end, text))
            start, words = end, []
        return found

    def _text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode([each for each in tokens if each < self._end]))


def _tokenizer(folder: Path) -> Tokenizer:
    """Transformers 5 saves only the first file, and earlier versions often only the others."""
    if (whole := folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(whole))
    tokenizer = Tokenizer(BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt")))
    tokenizer.decoder = ByteLevel()
    return tokenizer
