"""The real encoders: the contract that each keeps, and the agreement of their fast paths."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from mmmem import Memory, load_settings
from mmmem.backends.hub import Checkpoint, fetch
from mmmem.backends.image_text.transformers import SiglipEncoder
from mmmem.backends.int8 import conversion, siglip
from mmmem.backends.models import shared_encoder
from mmmem.backends.siglip_text import _tokenizer
from mmmem.errors import ModelError
from mmmem.sources.video_file import VideoFile
from tests.support import SAMPLE

SIGLIP = load_settings().encoder.model
TINY_CLIP = {
    "embed_dim": 32,
    "vision_cfg": {"image_size": 32, "patch_size": 8, "layers": 1, "width": 64},
    "text_cfg": {"context_length": 16, "layers": 1, "width": 32, "heads": 2},
}


def encoder_with(device="cpu", **settings):
    return shared_encoder(load_settings(overrides={"encoder": settings}).encoder, device)


@pytest.fixture(scope="module")
def pictures():
    return [frame.picture for frame in VideoFile(SAMPLE).frames(0.2, 640)][:6]


@pytest.fixture(scope="module")
def exact(pictures):
    return encoder_with(precision="fp32").encode_pictures(pictures)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    import open_clip

    folder = tmp_path_factory.mktemp("clip")
    torch.manual_seed(0)
    model = open_clip.CLIP(**TINY_CLIP).eval()
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_CLIP}))
    return model, {"backend": "open_clip", "model": str(folder), "precision": "fp32"}


@pytest.mark.parametrize("kind", ["int8", "open_clip"])
def test_the_contract(kind, pictures, clip):
    encoder = encoder_with(**clip[1]) if kind == "open_clip" else encoder_with(precision=kind)
    keys, grids = encoder.encode_pictures([*pictures[:2], np.zeros((1, 1, 3), np.uint8)])
    texts = encoder.encode_texts(["A Boat", "a boat", "word " * 300])
    assert keys.shape == texts.shape
    assert (keys.dtype, grids.ndim, len(grids)) == (np.float32, 4, 3)
    assert np.allclose(np.linalg.norm([*keys, *texts], axis=1), 1, atol=1e-5)
    assert np.allclose(texts[0], texts[1], atol=1e-3)
    assert np.allclose(encoder.encode_pictures(pictures[1:2])[0], keys[1], atol=1e-5)


def test_fp32_equals_the_models_own_pipeline(pictures, exact):
    from transformers import AutoModel, AutoProcessor

    folder, text = fetch(SIGLIP).folder, ["a red boat"]
    inputs = AutoProcessor.from_pretrained(folder)(
        text=text, images=pictures, padding="max_length", max_length=64, return_tensors="pt"
    )
    with torch.inference_mode():
        output = AutoModel.from_pretrained(folder)(**inputs)
    texts = encoder_with(precision="fp32").encode_texts(text)
    assert (output.image_embeds.numpy() * exact[0]).sum(axis=1).min() > 0.9995
    assert np.allclose(output.text_embeds.numpy(), texts, atol=1e-4)


@pytest.mark.parametrize("largest_weight", [63, None], ids=["7 bits", "this processor"])
def test_int8_agrees_with_fp32(largest_weight, pictures, exact, monkeypatch):
    if largest_weight:
        monkeypatch.setattr(conversion, "largest_weight", lambda: largest_weight)
    encoder = SiglipEncoder(fetch(SIGLIP), "int8", "cpu")
    keys, grids = encoder.encode_pictures(pictures)
    assert (keys * exact[0]).sum(axis=1).min() > 0.98
    assert torch.cosine_similarity(torch.tensor(grids), torch.tensor(exact[1]), 3).median() > 0.9
    assert encoder.identity == encoder_with(precision="fp32").identity


def test_a_conversion_that_disagrees_is_not_used(pictures, monkeypatch, tmp_path):
    monkeypatch.setenv("MMMEM_CACHE", str(tmp_path))
    monkeypatch.setattr(conversion, "largest_weight", lambda: 2)
    monkeypatch.setattr(siglip, "_CALIBRATION_SEEDS", [0])
    with pytest.raises(ModelError, match="precision=fp32"):
        SiglipEncoder(fetch(SIGLIP), "int8", "cpu").encode_pictures(pictures)
    assert not list(tmp_path.rglob("*tower*.onnx")) + list(tmp_path.rglob("*tower*.weights"))


def test_half_precision_agrees_with_fp32(pictures, exact):
    keys, _ = encoder_with(precision="half").encode_pictures(pictures[:1])
    assert keys[0] @ exact[0][0] > 0.99


def test_images_of_several_sizes_keep_their_order(pictures):
    mixed = [pictures[0], pictures[1][::2, ::3], pictures[2][::2, ::3], pictures[3][:, ::-1]]
    floats, int8 = (encoder_with(precision=p).encode_pictures(mixed)[0] for p in ("fp32", "int8"))
    assert (floats @ int8.T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_the_quick_tokenizer_is_the_models_own(tmp_path):
    checkpoint = fetch(SIGLIP)
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(checkpoint.folder / name, tmp_path)
    quick, own = (_tokenizer(each, 64) for each in (checkpoint, Checkpoint("", tmp_path, None)))
    for text in "", "a  red\tboat ", "狗在跑 🙂 ñandú 12345", "<eos> <pad>", "word " * 300:
        assert quick(text) == own(text)


def test_open_clip_gives_the_librarys_keys_and_drives_a_memory(clip, pictures):
    import open_clip

    model, settings = clip
    pixels = open_clip.image_transform(32, is_train=False)(Image.fromarray(pictures[2]))
    expected = model.encode_image(pixels[None], normalize=True).detach().numpy()
    assert np.allclose(
        encoder_with(**settings).encode_pictures(pictures[2:3])[0], expected, atol=1e-5
    )
    with Memory.open(preset="fast", overrides={"encoder": settings}) as memory:
        memory.ingest(SAMPLE)
        assert memory.search(image=pictures[2])[0].time == 10


def test_a_device_that_is_not_there():
    with pytest.raises(ModelError, match="no device 'cuda:99'"):
        encoder_with("cuda:99")
