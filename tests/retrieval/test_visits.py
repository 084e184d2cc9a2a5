from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from mmmem import load_settings
from mmmem.backends.protocols import Detection
from mmmem.io.images import to_jpeg
from mmmem.qa.wording import watched_for
from mmmem.retrieval.presence import Look, Presence, Sought
from tests.support import flat, time_zone


@pytest.fixture
def yard(open_toy):
    """A grey yard, in whose corner a small blue thing stands twice."""
    memory = open_toy(preset="live")
    for second in range(80):
        picture = flat("white", 180, 320) - 40
        if 40 <= second < 50 or second >= 70:
            picture[150:170, 280:300] = 0, 0, 255
        memory.observe(picture, second, "yard", start="2026-03-29T00:59:15+00:00")
    return memory


def test_a_small_thing_is_found_by_its_crop(yard):
    first, second = yard.visits("blue")
    assert (first.moment.start, first.moment.end, first.ongoing) == (40, 50, False)
    assert (second.moment.start, second.ongoing) == (70, True)
    assert first.moment.box == pytest.approx((280 / 320, 150 / 180, 300 / 320, 170 / 180), abs=0.02)
    assert [moment.start for moment in yard.search("blue")] == [40, 70]
    assert yard.info().frames_encoded == 4
    assert [visit.moment.start for visit in yard.visits("blue", after=60)] == [70]


@pytest.fixture
def in_berlin():
    with time_zone("CET-1CEST,M3.5.0,M10.5.0/3"):
        yield


def test_when_it_came_is_told_in_local_time_across_a_change_of_the_clocks(yard, in_berlin):
    answer = yard.ask("When did the blue van come?")
    assert answer.answer.splitlines() == [
        "Twice:",
        "1. Sun 2026-03-29 01:59:55 to 03:00:05",
        "2. Sun 2026-03-29 03:00:25, and there at the last frame",
    ]
    assert len(answer.evidence) == 2
    assert yard.ask("When did the yellow van come?").abstained


@pytest.mark.parametrize(
    ("text", "sought"),
    [
        ("Tell me when someone is at the door.", "a person is at the door"),
        ("let me know if there's a dog", "a dog"),
        ("when the van arrives", "a van"),
    ],
)
def test_a_request_is_cut_down_to_its_subject(text, sought):
    assert watched_for(text) == sought


def test_a_thing_stays_while_its_crop_looks_the_same(open_toy):
    presence = Presence(Sought("blue", None, open_toy().models, load_settings()))
    same, other = np.eye(9, dtype=np.float32)[[2, 0], None]
    keyframes = [(0, 9, same), (10, 0, same), (30, 0, same), (40, 0, other), (60, 0, same)]
    looks = [Look(time, significance, other[0], crops) for time, significance, crops in keyframes]
    assert [presence.sees(each, None) for each in looks] == [True, True, True, False, False]


def test_visits_that_follow_closely_are_told_apart_without_a_lead_in(open_toy):
    memory = open_toy(preset="live")
    for second in range(24):
        picture = flat("white", 180, 320) - 40
        if second % 8 >= 3:
            picture[150:170, 280:300] = 0, 0, 255
        memory.observe(picture, second)
    spans = [(each.moment.start, each.moment.end) for each in memory.visits("blue")]
    assert spans == [(3, 8), (11, 16), (19, 23)]


def test_a_gap_ends_a_visit(open_toy):
    memory = open_toy(preset="live")
    for second in 0, 1, 2, 5, 6:
        memory.observe(flat("blue"), second, gap="the camera was down" if second == 5 else None)
    assert [each.moment.start for each in memory.visits("blue")] == [0, 5]


@pytest.mark.parametrize(
    ("significances", "detections", "seen"),
    [
        ([2, 2, 2], [True, True, True], [False, True, True]),
        ([2, 0, 2], [True, False, True], [False, False, False]),
        ([3.2, 3.2], [False, True], [False, True]),
        ([5, 0.5], [], [True, False]),
    ],
)
def test_the_detector_decides_what_is_in_doubt(open_toy, significances, detections, seen):
    models, replies = open_toy().models, list(detections)
    dog = Detection("dog", (0, 0, 1, 1), 1)
    models.detector = SimpleNamespace(detect=lambda *_: [dog] * replies.pop(0))
    presence, view = Presence(Sought("a dog", "dog", models, load_settings())), np.eye(9)[0]
    jpeg = partial(to_jpeg, flat("red"), 50)
    looks = [Look(n, each, view, np.empty((0, 9)), 0, jpeg) for n, each in enumerate(significances)]
    assert [presence.sees(each, None) for each in looks] == seen
    assert replies == []


@pytest.mark.parametrize("question", ["Which of these appears?", "Which of these comes first?"])
def test_the_crop_of_the_evidence_does_not_depend_on_the_order_of_the_options(open_toy, question):
    memory, options = open_toy(preset="live"), ["a blue box", "a duck"]
    for second in range(50):
        picture = flat("white", 180, 320) - 40
        if second >= 40:
            picture[20:50, 20:50], picture[150:170, 280:300] = (255, 0, 0), (0, 0, 255)
        memory.observe(picture, second)
    boxes = [memory.ask(question, each).evidence[0].box for each in (options, options[::-1])]
    assert boxes[0] == boxes[1] and boxes[0][0] > 0.8
