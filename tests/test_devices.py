"""Each model on each device. Those of `settings` have the real widths and random weights."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.random_models import save_models
from mmmem import Memory, QuestionPlan, load_settings
from mmmem.backends import devices, models
from mmmem.backends.adapters.adapter import _common_prefix
from mmmem.backends.adapters.decoder import Run
from mmmem.backends.devices import choose_dtype
from mmmem.backends.drawn_sounds import drawn_sound
from mmmem.backends.hub import fetch
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.sam2 import Sam2Tracker
from mmmem.backends.whisper_network import WhisperNetwork
from mmmem.config.presets import preset_names
from mmmem.errors import ModelError
from mmmem.sources.video_file import VideoFile
from mmmem.types import unit_length
from tests.support import GPU, SAMPLE

LATENT_PRESETS = [each for each in preset_names() if load_settings(each).latent.method]
EXACT = {"encoder.precision": "fp32", "video_llm.precision": "fp32"}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    saved = save_models(tmp_path_factory.mktemp("random"), is_shallow=True)
    return saved | {"words.screen": False, "captions.max_tokens": 3, "answer.max_tokens": 3}


def test_the_fastest_models_agree_with_fp32_on_the_cpu(settings, device):
    images, results = [drawn_image(1), drawn_image(2)[:200]], []
    for options in (
        {"device": device, "overrides": settings},
        {"device": "cpu", "overrides": settings | EXACT},
    ):
        with Memory(**options) as memory:
            encoder, video_llm = memory.models.encoder, memory.models.video_llm
            embeddings = np.vstack(
                [encoder.encode_pictures(images)[0], encoder.encode_texts(["a"])]
            )
            results.append((embeddings, video_llm.label_scores(images[:1], ["?", "Why?"], "ABCD")))
    (embeddings, scores), (exact_embeddings, exact_scores) = results
    assert (embeddings * exact_embeddings).sum(axis=1).min() > 0.99
    assert np.abs(scores - exact_scores).max() < 0.2


@torch.inference_mode()
def test_whisper_agrees_with_fp32_on_the_cpu(settings, device):
    checkpoint, chosen = fetch(settings["words.speech_model"]), torch.device(device)
    samples, logits = np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32), []
    for place in (chosen, choose_dtype("half", chosen)), (torch.device("cpu"), torch.float32):
        network = WhisperNetwork(checkpoint, *place)
        logits.append(network.step(2, network.step(1, network.listen(samples))[2])[0])
    assert torch.cosine_similarity(*logits, dim=0) > 0.99


def test_a_video_is_ingested_searched_and_questioned(settings, device):
    with Memory(device=device, overrides=settings) as memory:
        info = memory.ingest(SAMPLE)
        assert info.captions == info.events > 0
        first = VideoFile(SAMPLE).frame_at(0, 640).picture
        assert memory.search(image=first)[0].time < 5
        assert memory.ask("What is shown at the end?", ["a boat", "a bus"]).evidence


@pytest.mark.gpu
def test_a_hardware_decoder_gives_the_frames_that_software_does(monkeypatch):
    monkeypatch.setattr("mmmem.sources.gop_decoding.MIN_PIXELS", 0)
    monkeypatch.setattr("mmmem.sources.gop_decoding._MIN_FRAMES_PER_PERIOD", 1)
    file = VideoFile(SAMPLE)
    for frame in file.frames(0.2, 640):
        assert np.abs(frame.picture.astype(int) - file.frame_at(frame.time, 640).picture).max() <= 2


@pytest.mark.parametrize("preset", LATENT_PRESETS)
@pytest.mark.gpu
def test_each_latent_preset_answers_twice(settings, preset):
    with Memory(preset=preset, device=GPU, overrides=settings) as memory:
        memory.ingest(SAMPLE)
        for question in "What is first?", "What is last?":
            assert memory.ask(
                question, ["a boat", "a bus"], plan=QuestionPlan(text=question)
            ).choice in (0, 1)


@pytest.mark.gpu
def test_the_trackers_patches_agree_with_the_cpus():
    name, image = load_settings().track.model, drawn_image(1)[:224, :280].copy()
    patches = (models.shared_patch_encoder(name, each).patches(image) for each in (GPU, "cpu"))
    assert torch.cosine_similarity(*patches, dim=-1).mean() > 0.99


@pytest.mark.gpu
def test_a_sounds_embedding_agrees_with_the_cpus():
    name, sound = load_settings().sounds.model, drawn_sound(1000, 2)
    ours, usual = (models.shared_sound_encoder(name, e).encode_sound(sound) for e in (GPU, "cpu"))
    assert ours @ usual > 0.98


@pytest.mark.gpu
def test_the_detector_agrees_with_the_cpu():
    objects, image = load_settings().objects, VideoFile(SAMPLE).frame_at(7, 640).picture
    ours, usual = (
        models.shared_detector(objects.detector, objects.side, each).detect(image, 0)[0]
        for each in (GPU, "cpu")
    )
    assert (ours.label, ours.score) == (usual.label, pytest.approx(usual.score, abs=0.02))


@pytest.mark.gpu
def test_the_proposer_agrees_with_fp32_on_the_cpu():
    name, image = load_settings().objects.proposer, VideoFile(SAMPLE).frame_at(7, 640).picture
    ours, usual = (
        torch.no_grad(models.shared_proposer(name, *place)._tower)(image)
        for place in (("auto", GPU), ("fp32", "cpu"))
    )
    assert (unit_length(ours) * unit_length(usual)).sum(axis=1).mean() > 0.99


@pytest.mark.gpu
def test_sam2_follows_a_box_as_on_the_cpu():
    checkpoint, file, masks = fetch(load_settings("sam2").track.model), VideoFile(SAMPLE), []
    for tracker in Sam2Tracker(checkpoint, GPU), Sam2Tracker(checkpoint, "cpu"):
        tracker.start(file.frame_at(10, 640).picture, 10, (0.1, 0.45, 0.55, 0.85))
        masks.append(tracker.follow(file.frame_at(10.2, 640).picture, 10.2))
    assert np.mean(masks[0] == masks[1]) > 0.95


@pytest.fixture
def cuda(monkeypatch):
    """Pretends to have a GPU of the given compute capability."""

    def pretend(*capability):
        facts = {"is_available": True, "device_count": 1, "get_device_capability": capability}
        facts |= {"get_arch_list": ["sm_75", "sm_90"], "is_bf16_supported": capability >= (8, 0)}
        for name, value in facts.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, value=value, **__: value)
        devices._has_kernels.cache_clear()

    yield pretend
    devices._has_kernels.cache_clear()


def test_a_gpu_without_kernels_is_passed_over(cuda):
    cuda(6, 1)
    assert devices.choose_device("auto").type == "cpu"
    with pytest.raises(ModelError, match="no kernels"):
        devices.choose_device("cuda")
    cuda(7, 5)
    assert (gpu := devices.choose_device("auto")).type == "cuda"
    assert choose_dtype("auto", gpu, "qwen3_vl") == torch.float16
    assert choose_dtype("auto", gpu, "gemma3") == torch.bfloat16


def test_a_full_gpu_gets_one_line():
    with pytest.raises(ModelError, match="run out of memory"), devices.using(torch.device("cuda")):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")


def test_mps_is_used_by_one_thread_at_a_time():
    def work(_):
        with devices.using(torch.device("mps")):
            inside.append(1)
            time.sleep(0.01)
            count = len(inside)
            inside.pop()
        return count

    inside = []
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(12))) == {1}


def test_kv_blocks_on_another_device_share_no_prefix():
    def run(device):
        return Run(torch.zeros(2, 4, device=device), torch.zeros(1, 2), torch.zeros(2).bool())

    assert _common_prefix([run("cpu"), run("cpu")], [run("cpu"), run("meta")]) == 2
