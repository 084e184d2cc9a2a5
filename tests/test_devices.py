"""Each model on each device, with the real widths and random weights, which needs no network."""

import numpy as np
import pytest
import torch

from benchmarks.random_models import save_models
from mmmem import Memory
from mmmem.backends.devices import choose_dtype
from mmmem.backends.hub import fetch
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.whisper_network import WhisperNetwork
from mmmem.sources.video_file import VideoFile
from tests.support import SAMPLE

HAS_GPU = torch.cuda.is_available() or torch.backends.mps.is_available()
ON_A_GPU = [pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")]
GPU = "cuda" if torch.cuda.is_available() else "mps"
EXACT = {"encoder.precision": "fp32", "video_llm.precision": "fp32"}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    models = save_models(tmp_path_factory.mktemp("random"), is_shallow=True)
    return models | {"words.screen": False, "captions.max_tokens": 3, "answer.max_tokens": 3}


@pytest.fixture(params=["cpu", pytest.param(GPU, marks=ON_A_GPU)])
def device(request):
    return request.param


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


@ON_A_GPU[0]
@ON_A_GPU[1]
def test_a_hardware_decoder_gives_the_frames_that_software_does(monkeypatch):
    monkeypatch.setattr("mmmem.sources.gop_decoding.MIN_PIXELS", 0)
    monkeypatch.setattr("mmmem.sources.gop_decoding._MIN_FRAMES_PER_PERIOD", 1)
    file = VideoFile(SAMPLE)
    for frame in file.frames(0.2, 640):
        assert np.abs(frame.picture.astype(int) - file.frame_at(frame.time, 640).picture).max() <= 2
