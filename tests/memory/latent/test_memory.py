"""Latent methods without a store."""

import numpy as np
import pytest
import torch

from mmmem import LatentMemory, MmmemError, load_settings
from tests.support import COLOURS, flat

SMALL = {"latent.segment": 3, "latent.slots": 3, "sampling.fps": 1, "latent.frame_side": 2}
ON_TOKENS = ["flash-vstream", "moviechat", "ma-lmm", "mc-vit", "videostreaming", "videollamb"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("preset", ON_TOKENS)
def test_gradients_pass_through_each_method(preset, dtype):
    memory = LatentMemory(load_settings(preset, overrides=SMALL))
    tokens = torch.randn(14, 4, 4, 8, generator=torch.Generator().manual_seed(0)).to(dtype)
    keys = torch.eye(7, dtype=dtype).repeat_interleave(2, dim=0)
    assert memory.read(keys[0]) == []
    for part in slice(0, 5), slice(5, 14):
        memory.write(tokens.requires_grad_()[part], keys[part])
    slots = memory.read(keys[2])
    sum(slot.mean.sum() for slot in slots).backward()
    assert {slot.mean.dtype for slot in slots} == {dtype} and tokens.grad[:7].any()
    assert [slot.time for slot in slots] == sorted(slot.time for slot in slots)


@pytest.mark.parametrize(("preset", "times"), [("rekv", [4]), ("streammem", list(range(8)))])
def test_kv_methods_run_on_a_model(open_latent, preset, times):
    opened = open_latent(None, preset, **SMALL, **{"latent.retrieved": 1})
    memory = LatentMemory(opened.settings, model := opened.models.video_llm)
    tokens = torch.stack([model.visual_tokens([flat(colour)], [0]).tokens for colour in COLOURS])
    memory.write(tokens, torch.eye(8))
    slots = memory.read(torch.eye(8)[4])
    assert [slot.time for slot in slots] == times and all(slot.is_kv for slot in slots)


def test_what_is_missing_is_named():
    with pytest.raises(MmmemError, match=r"latent\.method"):
        LatentMemory(load_settings())
    with pytest.raises(MmmemError, match="model="):
        LatentMemory(load_settings("rekv")).write(torch.ones(1, 8, 8, 4), torch.ones(1, 4))


def test_frames_from_one_buffer_last_until_their_end():
    memory, buffer = LatentMemory(load_settings("ma-lmm")), torch.zeros(1, 8, 8, 4)
    for n in range(3):
        memory.write(buffer.fill_(n), torch.eye(3)[n, None], [10 * n], end=10 * n + 10)
    slots = memory.read(np.eye(3)[0])
    assert [(float(slot.mean.mean()), slot.weight) for slot in slots] == [(0, 10), (1, 10), (2, 10)]
    with pytest.raises(MmmemError, match="must rise"):
        memory.write(buffer, torch.ones(1, 3), [5])
