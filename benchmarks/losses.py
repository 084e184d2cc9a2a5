"""Where the presets that score near no video lose their answers, on clips that fit whole.

The video is cut into clips of `--frames` frames, two seconds apart, and each question is asked of
the clip that holds its span. Nothing is evicted, so each row adds one suspect to the one above it.
The labels are those of `mmmem eval`, with a `start` and an `end`.
"""

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmmem import LatentMemory, Memory, Prompt, Slot, load_settings
from mmmem.backends.protocols import LatentLLM
from mmmem.memory.latent.tiers import as_clip, pooled
from mmmem.qa.agents.documents import as_document, line
from mmmem.qa.choice import option_probabilities
from mmmem.sources.video_file import VideoFile
from mmmem.types import Block, Clip, Frame, Piece

FPS, SEGMENT, RETRIEVED = 0.5, 8, 4
COMPRESSING = "videostreaming", "videollamb"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--seconds", type=float, default=384, help="of the video")
    parser.add_argument("--frames", type=int, default=64, help="of a clip")
    parser.add_argument("--memory", type=Path, help="keeps the visual tokens for the next run")


def run(given: Namespace) -> None:
    questions = list(map(json.loads, given.questions.read_text("utf-8").splitlines()))
    sampled = VideoFile(given.video).frames(FPS, 640)
    frames, results = list(takewhile(lambda e: e.time < given.seconds, sampled)), defaultdict(list)
    with Memory(given.memory, preset="rekv") as memory:
        for first in range(0, len(frames), given.frames):
            clip = frames[first : first + given.frames]
            own = [q for q in questions if clip[0].time <= _middle(q) < clip[-1].time + 1 / FPS]
            for name, question, shown in _prompts(memory, clip, own):
                asked = question["question"], question["options"]
                chances = option_probabilities(memory.models.video_llm, shown, *asked, 2)
                right = question["answer"]
                results[name].append((chances.argmax() == right, chances[right]))
            print(f"Up to {clip[-1].time:.0f} s: right answers, and their mean probability")
            for name, pairs in results.items():
                count, total = np.sum(pairs, axis=0)
                print(f"{count:3.0f} of {len(pairs)}, {total / len(pairs):.3f}: {name}", flush=True)


def _middle(question: dict[str, Any]) -> float:
    return float(question["start"] + question["end"]) / 2


def _prompts(
    memory: Memory, clip: Sequence[Frame], questions: list[dict[str, Any]]
) -> Iterator[tuple[str, dict[str, Any], Prompt]]:
    model, seconds = memory.models.latent_llm(), clip[-1].time
    pieces = [model.visual_tokens([each.picture], [each.time]) for each in clip]
    exact = _blocks(model, pieces)
    rounded = list(map(_in_int8, exact))
    for name, shown in (
        ("no video", []),
        ("all frames as the model's own video", [Clip(pieces, seconds)]),
        ("all frames as KV blocks", [Clip([], seconds, exact)]),
        ("all frames as KV blocks in int8", [Clip([], seconds, rounded)]),
    ):
        yield from ((name, each, shown) for each in questions)
    for question in questions:
        distances = [abs(each.time - _middle(question)) for each in clip]
        best, near = int(np.argmin(distances)), sorted(np.argsort(distances)[:RETRIEVED].tolist())
        yield "the right frames as video", question, [Clip([pieces[n] for n in near], seconds)]
        yield "the right frames as KV blocks", question, [Clip([], 0, [rounded[n] for n in near])]
        coarse = [pooled(Slot(pieces[n].tokens, 0, (), pieces[n].time), 2) for n in near]
        yield "the right frames at 2 x 2 tokens", question, [as_clip(coarse, seconds)]
        for preset in COMPRESSING:
            written = _through(preset, [pieces[n] for n in near], seconds)
            yield f"the right frames as {preset} stores them", question, [written]
        image, time = clip[best].picture, clip[best].time
        (caption,) = memory.models.captions([image], memory.settings.captions)
        yield "the right frame's caption", question, [as_document([line(time, caption)])]
        (detail,) = memory.models.video_llm.describe([image], question["question"], 32)
        described = as_document([line(time, f"{caption} {detail}")])
        yield "that caption and the frame described for the question", question, [described]
        stated = (
            f"{caption} {question['question']} It is {question['options'][question['answer']]}."
        )
        yield "that caption and the answer itself", question, [as_document([line(time, stated)])]


def _blocks(model: LatentLLM, pieces: Sequence[Piece]) -> list[Block]:
    blocks: list[Block] = []
    for first in range(0, len(pieces), SEGMENT):
        blocks += model.prefill(blocks, pieces[first : first + SEGMENT])[0]
    return blocks


def _through(preset: str, pieces: Sequence[Piece], seconds: float) -> Clip:
    """The frames count as one scene, and no recent frame is added whole."""
    memory = LatentMemory(load_settings(preset, overrides={"latent.recent": 0}))
    tokens, same = torch.stack([each.tokens for each in pieces]), torch.ones(len(pieces), 1)
    memory.write(tokens, same, torch.tensor([each.time for each in pieces]))
    return as_clip(memory.read(same[0]), seconds)


def _in_int8(block: Block) -> Block:
    scale = block.keys_and_values.abs().amax(dim=-1, keepdim=True).clamp(min=1e-4) / 127
    return replace(block, keys_and_values=torch.round(block.keys_and_values / scale) * scale)
