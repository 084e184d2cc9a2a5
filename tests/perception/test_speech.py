from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from mmmem.perception.speech import Hearing, utterances
from mmmem.types import Passage
from tests.support import Loudness, beeps


def spans(*pieces):
    return [each[:2] for each in utterances(iter(pieces), Loudness()) if len(each.samples)]


def test_a_pause_ends_an_utterance_and_a_breath_does_not():
    found = spans((0, beeps(30, (2, 4), (4.8, 9), (20, 21), (25, 25.05))))
    assert found == [pytest.approx(span, abs=0.1) for span in [(1.7, 9.3), (19.7, 21.3)]]


def test_a_hole_in_the_sound_keeps_the_time():
    found = spans((0, beeps(3, (1, 3))), (3600 * 16_000, beeps(3, (1, 2))))
    assert found == [pytest.approx(span, abs=0.1) for span in [(0.7, 3.3), (3600.7, 3602.3)]]


def test_long_speech_is_cut_where_it_draws_breath():
    assert spans((0, beeps(50, (0, 20), (20.4, 45))))[0][1] == pytest.approx(20.2, abs=0.25)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(0.1, 4), st.floats(0.5, 40)), min_size=1, max_size=4))
def test_all_speech_is_given_once_in_pieces_that_whisper_reads(pattern):
    spoken, time = [], 0
    for pause, length in pattern:
        spoken.append((time + pause, time := time + pause + length))
    found = spans((0, beeps(int(time) + 1, *spoken)))
    assert all(end - start <= 30 for start, end in found)
    assert all(one[1] <= other[0] for one, other in pairwise(found))
    for start, end in spoken:
        covered = sum(max(0, min(end, b) - max(start, a)) for a, b in found)
        assert covered >= end - start - 0.3


class Unfinishing:
    """Leaves out the last seconds of a long stretch."""

    def __init__(self, seconds):
        self.seconds = seconds

    def transcribe(self, samples, language, usual):
        length = len(samples) / 16_000
        end = length - self.seconds * (length > 25)
        return [Passage(0, end, f"Heard {end:.0f}.", "speech", "en")]


@pytest.mark.parametrize("left_out", [1.4, 6])
def test_what_whisper_leaves_at_the_end_of_a_stretch_is_heard(left_out):
    hearing = Hearing(lambda: Unfinishing(left_out), None, Counter())
    heard = list(hearing.hear(utterances(iter([(0, beeps(45, (1, 27), (27.2, 40)))]), Loudness())))
    passages = [each for some, _ in heard for each in some]
    assert (passages[0].start, passages[-1].end) == pytest.approx((0.7, 40.3), abs=0.1)
    assert all(abs(one.end - other.start) < 0.05 for one, other in pairwise(passages))
    for number, (_, settled) in enumerate(heard):
        assert all(each.start >= settled for later, _ in heard[number + 1 :] for each in later)
