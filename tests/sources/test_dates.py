from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mmmem.io.times import parse_zone
from mmmem.sources.dates import read_stamp, start_of

pytestmark = pytest.mark.usefixtures("in_bangkok")
LOCAL, IN_UTC = "2026-01-31T14:22:33+07:00", "2026-01-31T14:22:33+00:00"


def start(path, tag=None, zone=None, **tags):
    stamp = read_stamp(Path("/footage", path))
    tags |= {"CREATION_TIME": tag} if tag else {}
    found = start_of(tags, stamp and stamp.date, 100, zone and parse_zone(zone))
    return found and found.date.isoformat()


@pytest.mark.parametrize(
    ("path", "date", "camera"),
    [
        ("VID_20260131_142233.mp4", LOCAL, None),
        ("PXL_20260131_142233123.mp4", IN_UTC, None),
        ("Screen Recording 2026-01-31 at 2.22.33\N{NARROW NO-BREAK SPACE}PM.mov", LOCAL, None),
        ("GMT20260131-142233_Recording.mp4", IN_UTC, None),
        ("2026-01-31 14.22.33 Standup/video1234567.mp4", LOCAL, None),
        ("door-20260131T142233.ts", LOCAL, "door"),
        ("door-20260131T142233Z.ts", IN_UTC, "door"),
        ("door-20260131T142233-0500.ts", "2026-01-31T14:22:33-05:00", "door"),
        ("door/2026-01-31_14-22-33-000000.mp4", LOCAL, "door"),
        ("door/RecM01_20260131_142233_142300_0_1A2B.mp4", LOCAL, "door"),
        ("2026/01/31/Door_00_20260131142233.mp4", LOCAL, "Door"),
        ("car/2026-01-31_14-22-33-left_repeater.mp4", LOCAL, "left_repeater"),
        ("car/2026_0131_142233_001R.MP4", LOCAL, "R"),
        ("recordings/2026-01-31/14/door/22.33.mp4", IN_UTC, "door"),
        ("recordings/2026-01/31/14/door/22.33.mp4", IN_UTC, "door"),
        ("door/2026-01-31/14-22-33.mp4", LOCAL, "door"),
        ("door/2026/01/31/14/22-33.mp4", LOCAL, "door"),
        ("door/2026-01-31/001/dav/14/14.22.33-14.23.00[M][0@0][0].dav", LOCAL, "door"),
        ("door/record/20260131/14/22.mp4", "2026-01-31T14:22:00+07:00", "door"),
        ("door/2026Y01M31D14H/22M33S.mp4", LOCAL, "door"),
        ("door/1769869353.mp4", IN_UTC, "door"),
    ],
)
def test_dates_and_cameras_in_names_and_folders(path, date, camera):
    assert (start(path), read_stamp(Path("/footage", path)).camera) == (date, camera)


@pytest.mark.parametrize(
    "path",
    [
        "holiday.mp4",
        "20261399_000000.mp4",
        "2026-01-31.mp4",
        "2026/01/31/01.mp4",
        "2026-01-31/clip_000123.mp4",
        "v1769869353.mp4",
    ],
)
def test_no_date_is_guessed(path):
    assert start(path, "1970-01-01T00:00:00Z") is None


@pytest.mark.parametrize(
    ("tag", "date"),
    [
        ("2026-01-31T07:22:33Z", LOCAL),  # they agree
        ("2026-01-31T07:24:14Z", LOCAL),  # the tag is the end
        ("2026-01-31T14:22:33Z", LOCAL),  # local time, written as UTC
        ("2026-01-31T13:22:33Z", "2026-01-31T14:22:33+01:00"),  # abroad
        ("2026-06-01T09:03:11Z", LOCAL),  # exported later
        ("2025-06-01T09:03:11Z", "2025-06-01T09:03:11+00:00"),  # named when it was downloaded
    ],
)
def test_a_name_and_a_tag_that_disagree(tag, date):
    assert start("VID_20260131_142233.mp4", tag) == date


def test_a_tag_alone_is_the_end_on_android():
    tag = datetime(2026, 1, 31, tzinfo=UTC)
    found = start("renamed.mp4", tag.isoformat(), **{"com.android.version": "16"})
    assert found == (tag - timedelta(seconds=100)).isoformat()


def test_the_users_zone_holds_only_where_a_file_proves_none():
    in_paris = "2026-01-31T14:22:33+01:00"
    assert start("door-20260131T142233.ts", zone="Europe/Paris") == in_paris
    assert start("DSC_0001.MOV", IN_UTC, zone="+01:00") == in_paris
    assert start("VID_20260131_142233.mp4", "2026-01-31T07:22:33Z", zone="Europe/Paris") == LOCAL


@pytest.mark.parametrize("tag", ["2026-01-31T07:22:34Z", "2026-01-31T07:37:33Z"])
def test_a_quarter_of_an_hour_is_not_taken_for_a_zone(tag):
    named = datetime(2026, 1, 31, 14, 22, 33)
    assert start_of({"creation_time": tag}, named, 900.04, None).date.isoformat() == LOCAL
