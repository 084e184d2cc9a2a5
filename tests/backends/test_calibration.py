import numpy as np
import pytest

from mmmem import load_settings
from mmmem.backends.calibration import background_texts, calibration_of, calibration_path
from mmmem.backends.models import shared_encoder
from tests.support import ColourEncoder


def test_the_default_encoder_comes_calibrated():
    encoder = shared_encoder(load_settings().encoder)
    assert calibration_path(encoder.identity).parent.name == "models"
    fresh = encoder.encode_texts(background_texts()[::60])
    assert calibration_of(encoder).embeddings[::60] == pytest.approx(fresh, abs=0.01)


def test_the_command_keeps_another_encoders(toy_command, own_cache):
    assert str(own_cache / "calibrations") in toy_command("calibrate").out
    (encoder := ColourEncoder()).encode_texts = None
    assert len(calibration_of(encoder).embeddings) == len(background_texts())


def test_a_text_is_held_against_texts_of_its_length():
    lengths = np.array([len(each.split()) for each in background_texts()])
    texts = "a bed", "一个男人在厨房里切洋葱", "a man cuts two onions on a board in a kitchen"
    short, middle, long = (calibration_of(ColourEncoder()).weights(t) @ lengths for t in texts)
    assert short < 3 < middle < 8 < long
