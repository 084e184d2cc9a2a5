import numpy as np

from mmmem import load_settings
from mmmem.encoders.gate import ChangeGate

ROOM = np.full((360, 640, 3), 120, np.uint8)


def passed(pictures, **overrides):
    gate = ChangeGate(load_settings(overrides={"gate": overrides}).gate)
    return [gate.passes(picture) for picture in pictures]


def test_sensor_noise_is_no_change():
    noise = np.random.default_rng(0).integers(-20, 20, (3, *ROOM.shape))
    assert passed((ROOM + noise).astype(np.uint8)) == [True, False, False]


def test_a_small_thing_is_a_change():
    visited = ROOM.copy()
    visited[200:250, 300:330] = 10
    assert passed([ROOM, visited]) == [True, True]
    assert passed([ROOM, visited], region_change=2) == [True, False]


def test_slow_change_adds_up():
    assert passed([ROOM + step for step in (0, 3, 6, 9, 12)]) == [True, False, False, True, False]


def test_zero_passes_everything():
    assert all(passed([ROOM, ROOM], frame_change=0))
