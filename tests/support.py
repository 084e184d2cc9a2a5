"""Small videos and stand-in models for the tests that are not about a real model."""

import os
import subprocess
import sys
import time
import wave
import zlib
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import ImageColor

from mmmem import Memory, load_settings
from mmmem.api import open_cached
from mmmem.backends.protocols import EncoderIdentity
from mmmem.sources.video_file import VideoFile
from mmmem.store.tiers.texts import content_words
from mmmem.types import Passage, unit_length
from mmmem.viz.documents import as_srt

ROOT = Path(__file__).parents[1]
GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
SAMPLE = ROOT / "assets/sample.mp4"
SAMPLE_SCENES = ["house", "boat", "bus", "balloon", "snowman", "rocket"]
SMALL_LLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
COLOURS = ["red", "lime", "blue", "yellow", "cyan", "magenta", "white", "black"]


@contextmanager
def time_zone(zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        yield
    time.tzset()


def flat(colour, height=36, width=64):
    return np.full((height, width, 3), ImageColor.getrgb(colour), np.uint8)


def write_video(path, scenes, fps=5, **tags):
    """`scenes` are pairs of a colour and its seconds."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata.update(tags)
        stream = container.add_stream("libx264", fps, {"g": "10"})
        stream.width, stream.height = 64, 36
        for colour, seconds in scenes:
            for _ in range(round(seconds * fps)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(flat(colour))))
        container.mux(stream.encode())
    return path


class ColourEncoder:
    """A picture's key is its nearest colour, and a text's key is the colours it names."""

    is_thread_safe = True

    def __init__(self, revision="1"):
        self.identity = EncoderIdentity("test", "colours", revision, "")
        self.batches = []

    def encode_pictures(self, pictures):
        self.batches.append(len(pictures))
        palette = np.array([ImageColor.getrgb(colour) for colour in COLOURS])
        means = np.array([picture.mean(axis=(0, 1)) for picture in pictures])
        nearest = np.linalg.norm(means[:, None] - palette, axis=2).argmin(axis=1)
        keys = np.eye(len(COLOURS) + 1, dtype=np.float32)[nearest]
        return keys, np.tile(keys[:, None, None], (1, 2, 2, 1))

    def encode_texts(self, texts):
        named = [[colour in text for colour in COLOURS] + [0.01] for text in texts]
        return unit_length(np.array(named, np.float32))


class ScriptedLLM:
    """Replies by the colour of the first picture, and keeps the prompts that it was given."""

    name = "scripted"

    def __init__(self, replies=None):
        self.replies = replies or {}
        self.prompts = []

    def generate(self, prompt, max_tokens, on_text=None):
        self.prompts.append(prompt)
        picture = next((part for part in prompt if not isinstance(part, str)), flat("black"))
        colour = COLOURS[ColourEncoder().encode_pictures([picture])[0].argmax()]
        reply = self.replies.get(colour, f"Something {colour}.")
        if on_text:
            on_text(reply)
        return reply

    def describe(self, pictures, instruction, max_tokens):
        return [self.generate([picture, instruction], max_tokens) for picture in pictures]

    def count_tokens(self, prompt):
        return len(prompt)

    def label_scores(self, prompt, endings, labels):
        """Likes ducks, and likes the letter A even more."""
        return np.array(
            [
                [2 * (label == "A") + (f"{label}. a duck" in ending) for label in labels]
                for ending in endings
            ]
        )


class WordCounts:
    """Sentences mean the same as far as they have the same words. A car is an automobile."""

    name = "word counts"

    def encode_texts(self, texts):
        keys = np.full((len(texts), 512), 1e-4, np.float32)
        for key, text in zip(keys, texts, strict=True):
            for word in content_words(text.replace("automobile", "car")):
                key[zlib.crc32(word.encode()) % len(key)] += 1
        return unit_length(keys)


class Pitches:
    """A sound's embedding is its spectrum in 32 bands."""

    name = "pitches"

    def encode_sound(self, samples):
        power = abs(np.fft.rfft(samples)[:4096]) ** 2
        return unit_length(power.reshape(32, -1).sum(axis=1).astype(np.float32) + 1e-6)


class Blind:
    name = "blind"

    def lines(self, picture):
        return []


class WiderEncoder(ColourEncoder):
    """Knows the same colours, by keys that cannot be compared with the other's."""

    def __init__(self):
        super().__init__("wider")

    def encode_pictures(self, pictures):
        keys, grids = super().encode_pictures(pictures)
        return np.pad(keys, ((0, 0), (3, 0))), grids

    def encode_texts(self, texts):
        return np.pad(super().encode_texts(texts), ((0, 0), (3, 0)))


def toy_memory(path=None, preset="fast", **options):
    options = {"encoder": ColourEncoder(), "video_llm": ScriptedLLM()} | options
    memory = Memory.open(path, preset=preset, **options)
    memory.models.proposer, memory.models.sound_encoder = None, Pitches()
    memory.models.sentence_encoder, memory.models.screen_reader = WordCounts(), Blind()
    return memory


def cached_toy(video, **overrides):
    """The memory of a bare file, as `open_target` makes it."""
    models = {"encoder": ColourEncoder(), "video_llm": ScriptedLLM()}
    memory = open_cached(VideoFile(video), load_settings(overrides=overrides), **models)
    memory.models.sentence_encoder, memory.models.screen_reader = WordCounts(), Blind()
    memory.models.sound_encoder = Pitches()
    memory.ingest(video)
    return memory


def bytes_of(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file()).lower()


def found(memory, text, **options):
    return [
        (each.source, each.start, each.end, each.text) for each in memory.search(text, **options)
    ]


def write_subtitles(video, *cues):
    """Each cue is a start, an end and a text."""
    passages = [Passage(*cue, "subtitle") for cue in cues]
    video.with_suffix(".srt").write_text(as_srt(passages), "utf-8")
    return video


def subtitles_of(video):
    beside = VideoFile(video).subtitles_beside()
    return beside if beside.has_words() else VideoFile(video).subtitles_inside()


def write_sound(path, samples, rate=16_000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((np.asarray(samples) * 32_000).astype("<i2").tobytes())
    return path


def beeps(seconds, *spans, rate=16_000, hertz=440):
    times = np.arange(seconds * rate) / rate
    sounding = sum((start <= times) & (times < end) for start, end in spans)
    return (0.5 * np.sin(2 * np.pi * hertz * times) * sounding).astype(np.float32)


class Loudness:
    """Takes any sound for a voice."""

    step = 512

    def probabilities(self, samples):
        return (np.abs(samples).reshape(-1, self.step).mean(axis=1) > 0.1).astype(np.float32)


def text_of(prompt):
    return "".join(part for part in prompt if isinstance(part, str))


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | environment,
    )


def add_passages(store, stream, found, author, models):
    save = store.texts.embedded(stream, found, author, models)
    with store.write():
        save()
