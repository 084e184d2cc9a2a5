"""A transformers model, or only its features, in place of the built-in models."""

import numpy as np
import pytest
import torch
import transformers as hf

import mmmem
from mmmem import Frame, Memory, MmmemError, Precomputed, SourceInfo
from mmmem.backends.hub import fetch
from tests.support import COLOURS, SAMPLE, SMALL_LLM, ScriptedLLM, flat, found
from tests.tiny_llms import save_tiny

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def vision_model(seed=0):
    torch.manual_seed(seed)
    config = hf.Dinov2Config(**SMALL, image_size=28, hidden_dropout_prob=0.5)
    return hf.Dinov2Model(config), hf.BitImageProcessor(size={"shortest_edge": 28}, crop_size=28)


def test_a_memory_of_features_says_how_to_open_it(tmp_path):
    with Memory(tmp_path / "m", preset="fast", encoder=Precomputed("mine", 4)) as memory:
        memory.observe(features=np.ones(4), time=0)
    with Memory.open(tmp_path / "m") as memory, pytest.raises(MmmemError, match="Precomputed"):
        memory.search("a dog")


def test_a_held_siglip_finds_what_the_built_in_one_does(sample_memory):
    model = hf.AutoModel.from_pretrained(fetch(sample_memory.settings.encoder.model).folder)
    overrides = {"sampling.fps": 0.2, "words.enabled": False}
    with Memory(preset="fast", overrides=overrides, encoder=model) as memory:
        memory.ingest(SAMPLE)
        assert memory.search("A Sailing Boat")[0].time == 5
        assert memory.search("a surgeon washing her hands") == []
        ours, theirs = (
            each.models.encoder.encode_texts(["A Bus"]) for each in (memory, sample_memory)
        )
        assert (ours @ theirs.T).item() > 0.995


def test_a_vision_model_stays_in_training_mode_and_is_known_by_its_weights(tmp_path):
    model, processor = vision_model()
    with Memory(tmp_path / "m", preset="fast", encoder=(model.train(), processor)) as memory:
        for time, colour in enumerate(COLOURS):
            memory.observe(flat(colour), time)
        best = memory.search(image=flat("blue"))[0]
        assert (best.time, model.training) == (2, True) and best.score > 0.999  # so no dropout
        assert memory.recent()[0].grid.shape == (2, 2, 16)
        with pytest.raises(MmmemError, match="reads no text"):
            memory.search("blue")
    with Memory(tmp_path / "m", encoder=(model.bfloat16(), processor)) as memory:
        assert memory.search(image=flat("blue"))[0].time == 2
    for other in vision_model(1), None:
        with (
            Memory(tmp_path / "m", encoder=other) as memory,
            pytest.raises(MmmemError, match="Dinov2Model from Python"),
        ):
            memory.search(image=flat("blue"))


def test_a_held_video_llm_answers_and_is_left_as_it_was(sample_folder):
    folder = fetch(SMALL_LLM).folder
    model, processor = (
        hf.AutoModelForImageTextToText.from_pretrained(folder),
        hf.AutoProcessor.from_pretrained(folder),
    )
    before = model.config.to_dict(), model.config.text_config._attn_implementation
    overrides = {"answer.retrieved_frames": 1}
    for held in model, (model, processor):
        with Memory(sample_folder, video_llm=held, overrides=overrides) as memory:
            assert memory.ask("What colour is the bus?", ["pink", "yellow"]).answer == "yellow"
    assert (model.config.to_dict(), model.config.text_config._attn_implementation) == before
    assert processor.image_processor.do_image_splitting


def test_a_held_video_llm_keeps_kv_blocks(open_toy, tmp_path):
    model = hf.AutoModelForImageTextToText.from_pretrained(save_tiny("qwen3_vl", tmp_path))
    memory = open_toy(None, "streammem", video_llm=model, overrides={"latent.tokens": 100})
    for time, colour in enumerate(COLOURS):
        memory.observe(flat(colour), time)
    assert memory.ask("Is it blue?", ["yes", "no"]).evidence[0].tier == "latent"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda: {"video_llm": "a name"}, "cannot be a str"),
        (lambda: {"encoder": torch.nn.Linear(1, 1)}, "cannot be a Linear"),
        (lambda: {"encoder": vision_model()[0]}, r"encoder=\(model, processor\)"),
        (lambda: {"video_llm": vision_model()}, "no image-text-to-text model"),
    ],
)
def test_what_is_no_such_model_is_refused_at_once(tmp_path, given, cause):
    with pytest.raises(MmmemError, match=cause):
        Memory(tmp_path / "m", **given())
    assert not (tmp_path / "m").exists()


def test_features_of_the_memorys_encoder_give_what_their_images_do(open_toy):
    by_image, by_features = open_toy(), open_toy()
    for time, colour in enumerate(COLOURS):
        by_image.observe(flat(colour), time)
        by_features.observe(
            features=3 * torch.eye(9, requires_grad=True).bfloat16()[time], time=time
        )
    assert found(by_features, "blue") == found(by_image, "blue") != []
    assert torch.equal(by_features.tokens().features, by_image.tokens().features)
    assert by_features.models.encoder.batches == [1]  # which told its width


def test_a_memory_without_images_is_cared_for_like_any_other(open_toy, tmp_path):
    class Extracted:
        def describe(self, fps):
            return SourceInfo("extracted")

        def fingerprint(self):
            return "1"

        def frames(self, fps, longest_side, after=None):
            return (Frame(n, None, 1, features=np.eye(9)[n % 8]) for n in range(400))

    memory = open_toy(tmp_path / "m", "default")
    assert (memory.ingest(Extracted()).keyframes, memory.caption(), memory.check()) == (400, 0, [])
    memory.forget(after=100, before=200)
    memory.plot(tmp_path / "inside.png")
    mmmem.save_evidence(memory.search("blue"), tmp_path / "found", "blue")
    assert memory.summarize().chapters and memory.objects() == []
    assert memory.recent()[-1].key.argmax() == 7
    with pytest.raises(MmmemError, match="features alone"):
        memory.ask("What is blue?")
    with pytest.raises(MmmemError):
        memory.clip(tmp_path / "clip.mp4", after=0, before=5)
    with pytest.raises(MmmemError, match="cannot be encoded anew"):
        open_toy(tmp_path / "m", encoder=Precomputed("other", 4)).reindex()
    merged = open_toy(overrides={"storage.max_keyframes": 50})
    assert merged.merge(tmp_path / "m").keyframes == 50 and merged.check() == []


def test_features_of_another_model_need_its_name(open_toy, tmp_path):
    features, llm = np.ones(5), ScriptedLLM()
    for bad, cause in (
        (features, r"Precomputed\(NAME, 5\)"),
        (np.full(9, np.nan), "finite"),
        ("x", "vector"),
    ):
        with pytest.raises(MmmemError, match=cause):
            open_toy().observe(features=bad)
    with Memory(tmp_path / "m", encoder=Precomputed("mine", 5), video_llm=llm) as memory:
        assert memory.tokens().features.shape == (72, 5)
        memory.observe(flat("red"), 0, features=features)
        assert memory.ask("What is happening now?").answer == "Something red."
        with pytest.raises(MmmemError, match="only the features of mine"):
            memory.search("red")
    with Memory(tmp_path / "m") as memory:
        assert memory.tokens().mask.sum() == 2


def test_a_classifier_whose_statistics_move_is_another_encoder():
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    model = hf.ResNetForImageClassification(config).train()
    with Memory(preset="fast", encoder=(model, vision_model()[1])) as memory:
        memory.observe(flat("red"), 0)
        model(2 + torch.randn(4, 3, 28, 28))
        with pytest.raises(MmmemError, match="reindex"):
            memory.search(image=flat("red"))
        memory.reindex()
        assert memory.search(image=flat("red"))[0].score > 0.99
