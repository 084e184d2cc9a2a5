from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

from mmmem.errors import InputError
from mmmem.io.times import format_seconds, parse_when


@pytest.mark.parametrize("text", ["90", " 90.0", "90s", "9.0E+01", "1:30", "0:01:30", 90])
def test_ways_to_write_seconds(text):
    assert parse_when(text) == 90


def test_dates_have_a_zone():
    assert parse_when("2026-05-01T14:30Z") == datetime(2026, 5, 1, 14, 30, tzinfo=UTC)
    assert parse_when("2026-05-01 14:30") == datetime(2026, 5, 1, 14, 30).astimezone()


@pytest.mark.parametrize("text", ["", "soon", "1:2:3:4", "01/02/2026", float("nan")])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        parse_when(text)


@given(st.integers(0, 10**7))
def test_a_printed_time_can_be_typed_back(seconds):
    assert parse_when(format_seconds(seconds)) == seconds
