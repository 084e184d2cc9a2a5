from datetime import datetime

import pytest

from mmmem.sources.dates import start_date

DATE = datetime(2026, 1, 31, 14, 22, 33).astimezone()


@pytest.mark.parametrize(
    "name",
    [
        "VID_20260131_142233.mp4",
        "door-20260131T142233.ts",
        "2026-01-31 14-22-33.mkv",
        "Screen Recording 2026-01-31 at 2.22.33\N{NARROW NO-BREAK SPACE}PM.mov",
    ],
)
def test_dates_in_names_are_local(name):
    assert start_date({}, name) == DATE


@pytest.mark.parametrize("name", ["holiday.mp4", "20261399_000000.mp4", "2026-01-31.mp4"])
def test_no_date_is_guessed(name):
    assert start_date({"creation_time": "1970-01-01T00:00:00Z"}, name) is None


def test_a_tag_outranks_the_name():
    assert start_date({"CREATION_TIME": DATE.isoformat()}, "20200101_000000.mp4") == DATE
