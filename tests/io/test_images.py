import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from mmmem.errors import InputError
from mmmem.io.images import as_image, blank_colour

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
FORMS = {
    "bytes": PICTURE,
    "integers": PICTURE.astype(int),
    "floats": PICTURE / 255,
    "rgba": np.dstack([PICTURE, np.full((6, 8), 255, np.uint8)]),
    "pil": Image.fromarray(PICTURE),
    "torch": torch.tensor(PICTURE),
    "torch, channels first": (torch.tensor(PICTURE).permute(2, 0, 1) / 255).requires_grad_(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(form):
    assert np.array_equal(as_image(FORMS[form]), PICTURE)


def test_a_buffer_that_the_caller_reuses_is_copied():
    assert not np.shares_memory(as_image(PICTURE), PICTURE)


def test_files_come_out_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    assert np.array_equal(as_image(tmp_path / "turned.png"), PICTURE)
    assert (as_image(tmp_path / "deep.png") == 128).all()
    assert (as_image(tmp_path / "clear.png") == 255).all()


@pytest.mark.parametrize(
    "wrong",
    [None, np.zeros((2, 6, 8, 3)), np.zeros((0, 8, 3)), PICTURE * 1.0, PICTURE * np.nan, "no.jpg"],
)
def test_what_is_no_picture_is_refused(wrong):
    with pytest.raises(InputError):
        as_image(wrong)


def test_a_small_word_or_a_dim_scene_is_not_blank():
    slide = Image.new("RGB", (640, 360), "white")
    ImageDraw.Draw(slide).text((300, 170), "End", "black")
    dusk = np.tile(np.linspace(0, 20, 640, dtype=np.uint8)[None, :, None], (360, 1, 3))
    assert [blank_colour(np.asarray(slide)), blank_colour(dusk)] == [None, None]
