"""Memory tokens updated scene by scene, with a cache of their past states, as in VideoLLaMB.

A scene ends where the depth score passes its mean over the waiting frames by half a deviation.
A question gets the `retrieved` states of the scenes most like it, the waiting ones among them, and
`recent` frames.
"""

from itertools import pairwise

import torch

from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers, pooled, standing_for, tokens_of
from mmmem.memory.policies.scene_cuts import depth_scores
from mmmem.memory.slots import Slot, precise

_FRAMES_OF_A_SCENE = 4


def write(tiers: Tiers, frames: list[Slot]) -> None:
    for frame in frames:
        if window := tiers.closed_segment(pooled(frame, tiers.settings.slot_side)):
            *scenes, open_scene = _scenes(window)
            for scene in scenes:
                tiers["memory"], state = _updated(tiers, tiers["memory"], scene)
                tiers.archive(state)
            tiers["waiting"] = [*open_scene, *tiers["waiting"]]
    tiers["recent"] = [*tiers["recent"], *frames][::-1][: tiers.settings.recent][::-1]


def read(tiers: Tiers, question: Question) -> list[Slot]:
    count, memory = tiers.settings.retrieved, tiers["memory"]
    states = question.retrieve(count)
    for scene in filter(None, _scenes(tiers["waiting"])):
        memory, state = _updated(tiers, memory, scene)
        states.append(state)
    return [*question.by_attention(question.in_scope(states))[:count], *tiers["recent"]]


def _scenes(window: list[Slot]) -> list[list[Slot]]:
    """The last is still open. A window without a cut is one whole scene."""
    if len(window) == 1:
        return [window, []]
    embeddings = torch.stack([frame.search_key for frame in window])
    depths = depth_scores(precise(embeddings.detach()).flatten(1)[None])[0].cpu().numpy()
    cuts = [n for n, depth in enumerate(depths, 1) if depth > depths.mean() + depths.std() / 2]
    borders = [0, *(cuts or [len(window)]), len(window)]
    return [window[start:end] for start, end in pairwise(borders)]


def _updated(tiers: Tiers, memory: list[Slot], scene: list[Slot]) -> tuple[list[Slot], Slot]:
    """The memory tokens after the scene, each as a slot and all as one."""
    sampled = scene[:: -(-len(scene) // _FRAMES_OF_A_SCENE)]
    memory = tiers.consolidate([*memory, *tokens_of(sampled)], tiers.settings.slots)
    return memory, standing_for(scene, torch.stack([token.mean for token in memory])[None])
