"""What a user's encoder, source or model may get wrong."""

import pytest
import torch
from PIL import Image

import mmmem
from tests.support import ColourEncoder, flat, found


@pytest.mark.parametrize("spoil", [torch.tensor, lambda keys: 3 * keys])
def test_keys_that_would_score_wrongly_are_refused(open_toy, spoil):
    class Spoilt(ColourEncoder):
        def encode_pictures(self, pictures):
            keys, grids = super().encode_pictures(pictures)
            return spoil(keys), grids

    with pytest.raises(mmmem.MmmemError, match="NumPy array of embeddings of unit length"):
        open_toy(encoder=Spoilt()).observe(flat("red"))


def test_a_source_may_give_any_picture_and_needs_three_methods(open_toy):
    class Half:
        def frames(self, fps, longest_side, after=None):
            yield mmmem.Frame(0, Image.new("RGB", (2000, 10), "blue"), 1)

    class Whole(Half):
        def describe(self, fps):
            return mmmem.SourceInfo("mine")

        def fingerprint(self):
            return "1"

    memory = open_toy()
    with pytest.raises(mmmem.MmmemError, match="describe, fingerprint and frames"):
        memory.ingest(Half())
    memory.ingest(Whole())
    assert found(memory, "blue") == [("mine", 0, 1, "")]
    assert memory.recent()[0].frame.picture.shape == (3, 640, 3)


def test_tokens_are_batched_and_moved(open_toy):
    tokens, reader = open_toy().tokens(), mmmem.MemoryReader(9, width=8)
    with pytest.raises(mmmem.MmmemError, match=r"Tokens\.stack"):
        reader(torch.zeros(1, 1, 8), tokens)
    (batch,) = torch.utils.data.DataLoader([tokens] * 2, 2, collate_fn=mmmem.Tokens.stack)
    assert reader(torch.zeros(2, 1, 8), batch).shape == (2, 1, 8)
    assert batch.to("meta").features.is_meta
