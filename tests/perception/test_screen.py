import numpy as np
from PIL import Image, ImageDraw

from mmmem.perception.screen import Screen, worth_reading
from mmmem.types import Frame
from tests.support import flat


def slide(*lines):
    picture = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(picture).multiline_text((80, 80), "\n".join(lines), "black", font_size=28)
    return np.array(picture)


def read_times(pictures):
    frames = [Frame(time, picture) for time, picture in enumerate(pictures)]
    return [frame.time for frame, is_wanted in worth_reading(frames, 4) if is_wanted]


def test_a_slide_is_read_once_and_again_for_one_new_word():
    assert read_times([slide("Plan")] * 2 + [slide("Plan", "budget")] * 9) == [0, 2]


def test_moving_footage_is_read_now_and_then():
    noise = np.random.default_rng(0).integers(0, 255, (10, 36, 64, 3), np.uint8)
    assert read_times(noise)[:3] == [0, 4, 8]


def test_lines_last_from_when_they_appear_until_they_go():
    script = iter(
        [
            ["Quarterly results", "Sales rose 12%"],
            ["Quarterly resuits", "Sales rose 12%", "Costs fell", "x"],
            ["Quarterly results", "Sales rose 13%"],
        ]
    )
    screen = Screen()
    ended = [
        each for time in (0, 5, 9) for each in screen.look(Frame(time, flat("red")), next(script))
    ]
    assert [(p.start, p.end, p.text) for p, _ in ended + screen.close(12)] == [
        (0, 9, "Quarterly results\nSales rose 12%"),
        (5, 9, "Costs fell"),
        (9, 12, "Quarterly results\nSales rose 13%"),
    ]
