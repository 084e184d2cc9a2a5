"""An encoder's calibration: its embeddings of background texts, which stand for any text at all.

How well those fit a frame shows what a cosine is worth for this model, this frame and a text of
this length. So no threshold has to be on a model's own scale, and no labels are needed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import monotonic

import numpy as np
from safetensors.numpy import load_file, save

from mmmem.backends.protocols import Encoder, EncoderIdentity
from mmmem.io.journal import digest
from mmmem.io.paths import bundled, cache_folder, cache_part, private_file
from mmmem.io.terminal import Progress
from mmmem.types import Floats

PLAUSIBLE, SURE = 1.45, 3.0
"""Significances, in standard deviations: below the first nothing matches, from the second all."""
LEAST_DEVIATION = 0.005
_PART = "calibrations"
_BATCH, _SECONDS_WORTH_KEEPING = 20, 2
_LENGTH_TOLERANCE = 0.5
"""The standard deviation of the kernel over the logarithm of a text's number of words."""
# Two Chinese or Japanese letters count as one word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")


@cache
def background_texts() -> list[str]:
    return Path(__file__).with_name("background_texts.txt").read_text("utf-8").splitlines()


def _log_length(text: str) -> float:
    return float(np.log(np.clip(len(_WORD.findall(text)), 1, 16)))


@dataclass(frozen=True, eq=False)
class Calibration:
    embeddings: Floats
    """Of the background texts, [texts, width]."""

    def weights(self, text: str) -> Floats:
        """A distribution over the background texts, which favours those as long as `text`."""
        kernel = np.exp(-(((_log_lengths() - _log_length(text)) / _LENGTH_TOLERANCE) ** 2) / 2)
        return np.asarray(kernel / kernel.sum(), np.float32)


@cache
def _log_lengths() -> Floats:
    return np.array(list(map(_log_length, background_texts())), np.float32)


@cache
def thing_names() -> dict[str, float]:
    """Everyday things indoors, each with its usual width or height in metres."""
    lines = Path(__file__).with_name("thing_names.txt").read_text("utf-8").splitlines()
    return {name: float(metres) for metres, name in (line.split(" ", 1) for line in lines)}


@cache
def room_names() -> dict[str, dict[str, float]]:
    """Kinds of room, each with the `thing_names` that mark it (1) or that are usual in it (0.5)."""
    kinds = {}
    for line in Path(__file__).with_name("room_names.txt").read_text("utf-8").splitlines():
        kind, *groups = re.split(r"[:;] ", line)
        weighted = zip(groups, (1, 0.5), strict=True)
        kinds[kind] = {name: w for names, w in weighted for name in names.split(", ") if name}
    return kinds


def calibration_path(identity: EncoderIdentity, texts: Sequence[str] = ()) -> Path:
    """The file that comes with mmmem for this encoder, or else its place in the cache."""
    content = identity.backend, identity.revision, identity.preprocessing
    name = f"calibration-{digest(*content, texts or background_texts())[:16]}.safetensors"
    shipped = bundled("models") / name
    return shipped if shipped.exists() else cache_folder() / _PART / name


def calibration_of(encoder: Encoder, keep: bool = False) -> Calibration:
    return Calibration(kept_embeddings(encoder.identity, encoder.encode_texts, (), keep))


def kept_embeddings(
    identity: EncoderIdentity,
    encode: Callable[[Sequence[str]], Floats],
    texts: Sequence[str] = (),
    keep: bool = False,
) -> Floats:
    """Loads the embeddings of fixed texts, by default the background texts, or computes them.

    They are kept in the cache with `keep`, or if that was slow.
    """
    if (path := calibration_path(identity, texts)).exists():
        return load_file(path)["embeddings"].astype(np.float32)
    texts, batches, started = texts or background_texts(), [], monotonic()
    with Progress(f"Calibrating {identity.model}", len(texts), "samples") as bar:
        for start in range(0, len(texts), _BATCH):
            batches.append(encode(texts[start : start + _BATCH]))
            bar.advance(len(batches[-1]))
    embeddings = np.concatenate(batches).astype(np.float16)
    if keep or monotonic() - started > _SECONDS_WORTH_KEEPING:
        unfinished = private_file(cache_part(_PART) / f"{path.stem}.{id(embeddings):x}.part")
        unfinished.write_bytes(save({"embeddings": embeddings}))
        unfinished.replace(path)
    return embeddings.astype(np.float32)
