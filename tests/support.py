"""Small videos and stand-in models for the tests that are not about a real model."""

import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
from PIL import ImageColor

from mmmem.backends.protocols import EncoderIdentity, unit_length

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "assets/sample.mp4"
SAMPLE_SCENES = ["house", "boat", "bus", "balloon", "snowman", "rocket"]
SMALL_LLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
COLOURS = ["red", "lime", "blue", "yellow", "cyan", "magenta", "white", "black"]


def flat(colour, height=36, width=64):
    return np.full((height, width, 3), ImageColor.getrgb(colour), np.uint8)


def write_video(path, scenes, fps=5):
    """`scenes` are pairs of a colour and its seconds."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"g": "10"})
        stream.width, stream.height = 64, 36
        for colour, seconds in scenes:
            for _ in range(round(seconds * fps)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(flat(colour))))
        container.mux(stream.encode())
    return path


class ColourEncoder:
    """A picture's key is its nearest colour, and a text's key is the colours it names."""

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


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | environment,
    )
