"""The tuned SmolVLM path gives what the plain transformers path gives."""

import numpy as np
import pytest

from mmmem.backends.adapters.smolvlm import SmolVLM
from mmmem.backends.hub import fetch
from mmmem.backends.transformers_llm import TransformersVideoLLM
from mmmem.store.cache import TokenCache
from tests.support import SMALL_LLM, flat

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
