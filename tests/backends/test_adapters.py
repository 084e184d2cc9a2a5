"""Each adapter against its model's own video path. All but SmolVLM2 are tiny and random."""

import numpy as np
import pytest
import torch
from transformers.video_utils import VideoMetadata

from mmmem.backends.adapters.decoder import joined
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.models import shared_video_llm
from mmmem.config.presets import load_settings
from mmmem.store.cache import TokenCache
from mmmem.types import Block, Clip
from tests.support import SMALL_LLM
from tests.tiny_llms import FAMILIES, save_tiny

QUESTION = "What is it?"


@pytest.fixture(scope="module", params=[*FAMILIES, "smolvlm"])
def llm(request, device, tmp_path_factory):
    family = request.param
    name = SMALL_LLM if family == "smolvlm" else save_tiny(family, tmp_path_factory.mktemp(family))
    settings = load_settings(overrides={"video_llm": {"model": name, "precision": "fp32"}})
    with torch.inference_mode():
        yield shared_video_llm(settings.video_llm, device, TokenCache(None, 0))


def video_of(llm, height=96, width=160):
    """Frames 1.5 s apart, as pictures and as pieces. A pair is left incomplete."""
    step = llm.frames_per_grid
    pictures = [drawn_image(n)[:height, :width].copy() for n in range(1 + 2 * step - (step == 1))]
    times = [1.5 * n for n in range(len(pictures))]
    groups = (slice(start, start + step) for start in range(0, len(pictures), step))
    return pictures, [llm.visual_tokens(pictures[group], times[group]) for group in groups]


def logits(llm, clip):
    return llm._next_logits([clip], [QUESTION])[0]


@pytest.mark.parametrize("shape", [(96, 160), (224, 128)])
def test_logits_and_words_equal_those_of_the_models_own_video_path(llm, shape):
    pictures, pieces = video_of(llm, *shape)
    count, processor = len(pictures), llm._processor
    content = [{"type": "video"}, {"type": "text", "text": QUESTION}]
    inputs = processor(
        text=processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        ),
        videos=[np.stack(pictures)],
        video_metadata=[
            VideoMetadata(3 * count, 2, duration=9, frames_indices=list(range(0, 3 * count, 3)))
        ],
        do_sample_frames=False,
        add_special_tokens=False,
        return_tensors="pt",
    ).to(llm._device)
    own = llm._model.generate(
        **inputs,
        max_new_tokens=5,
        do_sample=False,
        use_cache=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    clip, given, said = Clip(pieces, 9), inputs["input_ids"].shape[1], []
    assert llm.count_tokens([clip, QUESTION]) == given
    assert torch.allclose(logits(llm, clip), own.logits[0][0], atol=1e-3)
    assert llm.generate([clip, QUESTION], 5, said.append) == llm._decoded(own.sequences[0, given:])
    assert "".join(said).strip() == llm._decoded(own.sequences[0, given:])


def test_kv_blocks_written_in_turns_equal_one_forward_pass(llm):
    _, pieces = video_of(llm)
    first, _ = llm.prefill([], pieces[:1])
    rest, paid = llm.prefill(first, pieces[1:])
    layout, (head, tail) = llm._layout, llm._texts([Clip([], 0), QUESTION])
    runs = layout.runs([head])
    for parts in *map(layout.frame, pieces), [*layout.closing(), tail]:
        runs += layout.runs(parts, runs[-1].end)
    whole = joined(runs)
    states = llm._model.get_decoder()(
        **layout.language_inputs(whole),
        position_ids=whole.positions[:, None].squeeze(0).to(llm._device),
        use_cache=True,
    )
    plain = llm._model.get_output_embeddings()(states.last_hidden_state[0, -1])
    assert torch.allclose(logits(llm, Clip([], 9, first + rest)), plain, atol=1e-3)
    assert len(paid()) == sum(len(block.positions) for block in first + rest)


def test_a_block_holds_no_trace_of_its_position(llm):
    """The first layer's keys depend on nothing else, so they must be the same anywhere."""
    _, pieces = video_of(llm)
    (alone,), _ = llm.prefill([], pieces[-1:])
    (*_, later), _ = llm.prefill([], pieces)
    assert torch.allclose(alone.keys_and_values[:, 0], later.keys_and_values[:, 0], atol=1e-3)
    assert not torch.allclose(alone.keys_and_values[:, 1], later.keys_and_values[:, 1], atol=1e-3)


def test_holes_left_by_eviction_are_closed(llm):
    (block,), _ = llm.prefill([], video_of(llm)[1][:1])
    rows, positions = block.keys_and_values[::2], block.positions[::2]
    near, far = (Clip([], 9, [Block(rows, positions * spread)]) for spread in (1, 1000))
    assert torch.equal(logits(llm, near), logits(llm, far))


def test_pictures_are_still_read(llm):
    assert llm.label_scores([video_of(llm)[0][0]], [QUESTION], "AB").shape == (1, 2)


def test_reusing_the_start_of_the_last_prompt_changes_nothing(llm):
    prompts = ["The sky is blue and the grass is green."], ["The sky is blue but the sea is not."]
    llm._prefix = None
    fresh = llm._next_logits(prompts[1], [QUESTION])
    llm._next_logits(prompts[0], [QUESTION])
    assert torch.allclose(llm._next_logits(prompts[1], [QUESTION]), fresh, atol=1e-3)
