import pytest

from tests.tiny_llms import save_tiny


@pytest.fixture(scope="package")
def tiny(tmp_path_factory):
    return save_tiny("qwen3_vl", tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def open_latent(open_toy, tiny):
    """With the stand-in encoder, and a real adapter on random weights."""

    def open_memory(path, preset, **overrides):
        overrides = {"video_llm": {"model": tiny, "precision": "fp32"}} | overrides
        return open_toy(path, preset, overrides=overrides, video_llm=None)

    return open_memory
