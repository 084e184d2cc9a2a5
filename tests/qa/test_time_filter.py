from datetime import datetime

import pytest
from hypothesis import given, strategies as st

from mmmem import Memory, Query
from mmmem.qa.time_filter import with_time_filter
from tests.support import ColourEncoder, flat

NOW = datetime(2026, 5, 6, 15, 0)  # a Wednesday


def streaming(seconds, start=None):
    memory = Memory(preset="fast", encoder=ColourEncoder())
    for time in 0, seconds:
        memory.observe(flat("red"), time, start=start)
    memory.flush()
    return memory


@pytest.fixture(scope="module")
def hour():
    with streaming(3600) as memory:
        yield memory.store


@pytest.fixture(scope="module")
def camera():
    """It has run for ten days."""
    with streaming(864_000, "2026-04-26T15:00") as memory:
        yield memory.store


@pytest.mark.parametrize(
    ("text", "rest", "after", "before"),
    [
        ("What happens at 12:30?", "What happens?", 750, 752),
        ("At 0:01:05, who is there?", "who is there?", 65, 67),
        ("What is shown at 90 seconds?", "What is shown?", 90, 92),
        ("What is shown at the 5 minute mark?", "What is shown?", 300, 302),
        ("Who speaks at sixteen minutes?", "Who speaks?", 960, 962),
        ("the dog around 2:00", "the dog", 110, 130),
        ("Who came after 10:00?", "Who came?", 600, None),
        ("Who came before minute 3?", "Who came?", None, 180),
        ("What is said between 1:00 and 2:30?", "What is said?", 60, 150),
        ("Who came in the last five minutes?", "Who came?", 3300, None),
        ("Who came in the past half hour?", "Who came?", 1800, None),
        ("What is in the first twenty-five seconds of the video?", "What is?", 0, 25),
        ("Who was there ten minutes ago?", "Who was there?", 2849, 3151),
        ("Who came since ten minutes ago?", "Who came?", 3000, None),
        ("Who came more than ten minutes ago?", "Who came?", None, 3000),
        ("Who came before the last 10 seconds?", "Who came?", None, 3590),
        ("Who came after the first 10 seconds?", "Who came?", 10, None),
        ("Who came at 1 minute 30 seconds?", "Who came?", 90, 92),
        ("Who came after 0:10 and before 0:20?", "Who came?", 10, 20),
        ("Who came between 10 and 20 seconds?", "Who came?", 10, 20),
        ("Who came at 0:10 of the video?", "Who came?", 10, 12),
        ("at 0:10 a bus", "a bus", 10, 12),
    ],
)
def test_times_into_a_recording(hour, text, rest, after, before):
    query = with_time_filter(hour, Query(text), NOW)
    assert (query.text, query.after, query.before) == (rest, after, before)


@pytest.mark.parametrize(
    ("text", "after", "before"),
    [
        ("What did I film in April?", "2026-04", "2026-05"),
        ("videos from December", "2025-12", "2026-01"),
        ("What was recorded last May?", "2025-05", "2025-06"),
        ("The dog that I filmed in March 2024", "2024-03", "2024-04"),
        ("Where did we go last month?", "2026-04", "2026-05"),
        ("What have I filmed this year?", "2026-01", "2027-01"),
        ("recordings since February", "2026-02", None),
        ("photos before 2025", None, "2025-01"),
        ("What does she say about sales in March?", None, None),
        ("Which videos discuss sales in March?", None, None),
        ("videos from January to March", None, None),
        ("videos from March 5", None, None),
        ("Have I recorded that this may break?", None, None),
        ("What happened in 2008?", None, None),
    ],
)
def test_months_and_years_of_recording(camera, text, after, before):
    query = with_time_filter(camera, Query(text), NOW)
    assert [each and f"{each:%Y-%m}" for each in (query.after, query.before)] == [after, before]


@pytest.mark.parametrize(
    ("text", "after", "before"),
    [
        ("yesterday", "05T00:00", "06T00:00"),
        ("the day before yesterday", "04T00:00", "05T00:00"),
        ("this morning", "06T04:00", "06T12:00"),
        ("last night", "05T18:00", "06T06:00"),
        ("yesterday afternoon", "05T12:00", "05T18:00"),
        ("on Monday", "04T00:00", "05T00:00"),
        ("on 2026-05-02", "02T00:00", "03T00:00"),
        ("two days ago", "04T00:00", "05T00:00"),
        ("since yesterday", "05T00:00", None),
        ("at 12:30", "06T12:29", "06T12:31"),
        ("at 2:30", "06T14:29", "06T14:31"),
        ("at 9 pm", "05T20:59", "05T21:01"),
        ("at seven o'clock", "06T06:59", "06T07:01"),
        ("yesterday at 8:15 a.m.", "05T08:14", "05T08:16"),
        ("yesterday after 6pm", "05T18:00", "06T00:00"),
        ("between 11 am and 1:30 pm", "06T11:00", "06T13:30"),
        ("between 11 and 1 pm", "06T11:00", "06T13:00"),
        ("between 1 and 2 pm", "06T13:00", "06T14:00"),
        ("more than two days ago", None, "04T00:00"),
    ],
)
def test_times_of_a_camera(camera, text, after, before):
    query = with_time_filter(camera, Query(f"Who came {text}?"), NOW)
    dates = [
        when and datetime.fromisoformat(f"2026-05-{when}").astimezone() for when in (after, before)
    ]
    assert [query.text, query.after, query.before] == ["Who came?", *dates]


@pytest.mark.parametrize(
    "text",
    [
        "What does the clock at the 3 doors show?",
        'Who says "see you at 12:30"?',
        "What is today's special?",
        "Who scores in the last minute of the match?",
        "Is it spinning at 33 seconds per turn?",
        "What is in the first second-hand shop?",
        "What simmers for around 20 minutes?",
        "What takes between 10 and 20 seconds?",
        "What was built around the 1920s?",
        "Who came in the last five m\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}nutes?",
    ],
)
def test_other_words_are_left(hour, text):
    assert with_time_filter(hour, query := Query(text), NOW) is query


def test_a_day_that_no_source_can_tell_is_passed_over_and_they_are_named(hour, caplog):
    assert with_time_filter(hour, query := Query("Who came yesterday?"), NOW) is query
    assert "start date: camera" in caplog.text


def test_sources_without_a_date_are_named(open_toy, caplog):
    memory = open_toy()
    memory.observe(flat("red"), source="door")
    memory.observe(flat("red"), 0, source="old tape")
    assert [moment.source for moment in memory.search("red in the last five minutes")] == ["door"]
    assert "start date: old tape" in caplog.text


def test_a_time_that_someone_speaks_of_is_searched_for(open_toy, talk):
    memory = open_toy(preset="default")
    memory.ingest(talk, start="2020-01-01T10:00")
    assert memory.search("bought yesterday")[0].time == 12
    assert memory.ask("What happened today?").abstained
    assert not memory.ask("What is lime today?").abstained


WORDS = (  # noqa: SIM905
    "at after before between and to from the last first 0:00 23:59 99:59:59 999999 pm o'clock noon "
    "a half few minutes weeks days ago yesterday night on 9999-99-99 0001-01-01 monday since "
    "nineteen"
).split()


@given(st.lists(st.sampled_from(WORDS), max_size=7))
def test_no_wording_breaks_it(hour, camera, words):
    for store in hour, camera:
        assert len(with_time_filter(store, Query(text := " ".join(words)), NOW).text) <= len(text)
