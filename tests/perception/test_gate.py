import numpy as np

from mmmem import Frame, load_settings
from mmmem.geometry import looking
from mmmem.perception.gate import ChangeGate
from tests.support import COLOURS, flat

ROOM = np.full((360, 640, 3), 120, np.uint8)


def passed(pictures, **overrides):
    gate = ChangeGate(load_settings(overrides={"gate": overrides}).gate)
    return [gate.passes(Frame(time, picture)) for time, picture in enumerate(pictures)]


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


def test_a_moving_camera_must_come_some_way_and_a_resting_one_need_not():
    gate = ChangeGate(load_settings("robot").gate)
    way = [(0, 0), (0.3, 0), (0.6, 0), (0.9, 0), (0.9, 0.5), (0.9, 1), (0.9, 1)]
    passed = [
        gate.passes(Frame(0, flat(colour), pose=looking((x, 0, 1), yaw)))
        for colour, (x, yaw) in zip(COLOURS, way, strict=False)
    ]
    assert passed == [True, False, False, True, False, True, True]
