"""The tuned SmolVLM paths, in floats and in int8, give what the plain transformers path gives."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from mmmem import load_settings
from mmmem.backends.adapters.smolvlm import SmolVLM
from mmmem.backends.hub import fetch
from mmmem.backends.int8 import smolvlm
from mmmem.backends.models import shared_video_llm
from mmmem.backends.transformers_llm import TransformersVideoLLM
from mmmem.errors import ModelError
from mmmem.sources.video_file import VideoFile
from mmmem.store.cache import TokenCache
from mmmem.types import Clip, unit_length
from tests.support import SAMPLE, SAMPLE_SCENES, SMALL_LLM, ScriptedLLM, flat, run_python
from tests.tiny_llms import save_tiny

ENDINGS = ["Which colour?\nA. red\nB. blue", "Which colour?\nA. blue\nB. red"]


@pytest.fixture(scope="module")
def tuned():
    return SmolVLM.load(fetch(SMALL_LLM), "fp32", "cpu").with_token_cache(TokenCache(None, 0))


def test_the_same_scores_and_words(tuned):
    plain = TransformersVideoLLM.load(fetch(SMALL_LLM), "fp32", "cpu")
    prompt = ["\nFrame from 00:01:", flat("red"), "\n\n"]
    for shown in prompt, []:
        expected = plain.label_scores(shown, ENDINGS, "AB")
        assert np.allclose(tuned.label_scores(shown, ENDINGS, "AB"), expected, atol=1e-3)
    assert tuned.generate([*prompt, "Describe it."], 8) == plain.generate(
        [*prompt, "Describe it."], 8
    )
    pictures = [flat("red"), flat("blue")]
    assert tuned.describe(pictures, "Its colour?", 6) == plain.describe(pictures, "Its colour?", 6)


def test_what_is_reused_changes_nothing_and_follows_the_picture(tuned):
    red, again, blue = (
        tuned.label_scores([flat(colour)], ENDINGS, "AB") for colour in ("red", "red", "blue")
    )
    assert np.array_equal(red, again)
    assert red[0, 0] > blue[0, 0]


@pytest.fixture(scope="module")
def scenes():
    return [
        frame.picture for frame in VideoFile(SAMPLE).frames(0.5, 640) if frame.time in (2, 8, 12)
    ]


@pytest.fixture(scope="module")
def new_int8(tuned):
    tokens = TokenCache(None, 0)
    return lambda: smolvlm.Int8SmolVLM(fetch(SMALL_LLM), tokens, lambda: tuned)


@pytest.mark.parametrize("is_merged", [False, True], ids=["all patches", "merged patches"])
def test_int8_agrees_with_fp32(is_merged, tuned, new_int8, scenes, monkeypatch):
    if is_merged:  # as for captions
        monkeypatch.setattr(smolvlm, "LOOK", smolvlm.CAPTION)
    int8 = new_int8()
    for shown in [], [scenes[1]], ["\nFrame from 00:02:", scenes[0], "\nA close-up:", scenes[2]]:
        ours, exact = (np.exp(each.label_scores(shown, ENDINGS, "AB")) for each in (int8, tuned))
        assert np.abs(ours - exact).max() < 0.12
        prompt = [*shown, "Où est <image> 狗?"]
        assert int8.count_tokens(prompt) == tuned.count_tokens(prompt)
    ours, exact = (
        int8._visual(scenes[1], smolvlm.LOOK),
        tuned.visual_tokens(scenes[1:2], [0]).tokens,
    )
    cosines = (unit_length(ours) * unit_length(exact.flatten(0, 1).numpy())).sum(axis=1)
    assert np.median(cosines) > (0.8 if is_merged else 0.98)


def test_int8_reads_a_shared_prefix_once_and_to_the_same_effect(new_int8, scenes, monkeypatch):
    int8, prompt = new_int8(), ["Look:", scenes[1]]
    alone = new_int8().label_scores(prompt, ENDINGS[1:], "AB")
    int8.generate([*prompt, "Describe it."], 70)
    decoder = int8._parts.decoder
    monkeypatch.setattr(decoder, "read", read := Mock(wraps=decoder.read))
    assert np.allclose(int8.label_scores(prompt, ENDINGS, "AB")[1], alone[0], atol=0.1)
    assert all(call.args[0].shape[1] < 30 for call in read.call_args_list)
    assert "blue" in int8.generate(["Look:", flat("blue"), "Which colour is it?"], 12).lower()


def test_int8_captions_a_batch_as_it_does_each_image(new_int8, scenes):
    int8, instruction = new_int8(), "Describe this image in one short sentence."
    captions = int8.describe(scenes, instruction, 30)
    assert len({len(each) for each in captions}) > 1
    assert captions == [int8.describe([each], instruction, 30)[0] for each in scenes]
    assert all(scene in each.lower() for scene, each in zip(SAMPLE_SCENES, captions, strict=False))
    pieces = []
    assert int8.generate([scenes[0], instruction], 30, pieces.append) == "".join(pieces).strip()
    assert len(pieces) > 3


def test_a_glance_finds_each_scene(sample_memory, scenes):
    for number, scene in enumerate(SAMPLE_SCENES[: len(scenes)]):
        assert sample_memory.models.glance(scenes, f"Is there a {scene}?").argmax() == number
    assert sample_memory.models.glance([], "Is there a boat?").shape == (0,)


def test_a_model_with_no_glance_takes_a_full_look(open_toy):
    memory = open_toy(video_llm=(model := ScriptedLLM()))
    model.label_scores = lambda prompt, endings, labels: np.log([[0.2, 0.6]])
    assert memory.models.glance([flat("red")] * 2, "Red?") == pytest.approx([0.75, 0.75])


def test_only_the_publishers_weights_run_in_int8_unasked(tmp_path):
    def load(model, precision):
        settings = load_settings(overrides={"video_llm": {"model": model, "precision": precision}})
        return shared_video_llm(settings.video_llm, "cpu", TokenCache(None, 0))

    assert isinstance(load(SMALL_LLM, "auto"), smolvlm.Int8SmolVLM)
    assert isinstance(load(str(fetch(SMALL_LLM).folder), "auto"), SmolVLM)
    with pytest.raises(ModelError, match="no int8 path"):
        load(save_tiny("qwen3_vl", tmp_path), "int8")


def test_clips_go_to_the_model_in_floats(tuned, new_int8, scenes):
    int8 = new_int8()
    prompt = [Clip([int8.visual_tokens(scenes[1:2], [8])], 10), "What is it?"]
    assert int8.generate(prompt, 4) == tuned.generate(prompt, 4)


def test_a_question_imports_nothing_slow(sample_folder):
    ask = f"mmmem.open_target({str(sample_folder)!r}).ask('Which boat?', ['red', 'blue'])"
    result = run_python("-c", f"import mmmem, sys; {ask}; print(*sys.modules)")
    modules = set(result.stdout.split())
    assert "onnxruntime" in modules, result.stderr
    assert not modules & {"transformers", "onnx", "scipy.spatial", "scipy.ndimage", "matplotlib"}


def test_frames_stay_with_their_times_whatever_the_template(tmp_path):
    folder = Path(save_tiny("llava_onevision", tmp_path))
    prompt = ["At 1:", flat("red", 56, 56), "At 2:", flat("blue", 56, 56), "Which?"]
    in_place = TransformersVideoLLM.load(fetch(str(folder)), "fp32", "cpu")._inputs(prompt)
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% for c in m.content if c.type == 'image' %}<image>\n{% endfor %}"
        "{% for c in m.content if c.type == 'text' %}{{ c.text }}{% endfor %}<|im_end|>\n"
        "{% endfor %}<|im_start|>assistant\n\n"
    )
    moved = TransformersVideoLLM.load(fetch(str(folder)), "fp32", "cpu")._inputs(prompt)
    assert moved["input_ids"].tolist() == in_place["input_ids"].tolist()


def test_internvl_reads_a_frame_as_one_tile(tmp_path):
    model = TransformersVideoLLM.load(fetch(save_tiny("internvl", tmp_path)), "fp32", "cpu")
    assert len(model._inputs([flat("red", 360, 640), "What?"])["pixel_values"]) == 1
    assert model.label_scores([flat("red", 360, 640)], ["What?"], "AB").shape == (1, 2)


def test_a_model_with_code_of_its_own_is_refused_without_a_prompt(tmp_path):
    config = {"model_type": "internvl_chat", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match="code of its own"):
        TransformersVideoLLM.load(fetch(str(tmp_path)), "fp32", "cpu")


def test_a_template_that_opens_a_thought_has_it_closed(tmp_path):
    template = Path(save_tiny("qwen3_vl", tmp_path)) / "chat_template.jinja"
    template.write_text(template.read_text().replace("assistant\n", "assistant\n<think>\n"))
    model = TransformersVideoLLM.load(fetch(str(tmp_path)), "fp32", "cpu")
    ids = model._inputs([flat("red"), "What?"])["input_ids"][0]
    assert model._tokenizer.decode(ids).endswith("<think>\n\n</think>\n\n")


def test_no_kernels_are_fetched_from_the_hub(tmp_path):
    model = TransformersVideoLLM.load(fetch(save_tiny("qwen3_vl", tmp_path)), "fp32", "cpu")
    assert not model._model.use_kernels
