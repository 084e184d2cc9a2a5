"""When a recording began. Its name and its tags may disagree, and few of them tell their zone."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple

# It keeps the local zone, and survives an export.
_APPLE_TAG = "com.apple.quicktime.creationdate"
_ANDROID_TAG = "com.android.version"
# A camera without a clock writes the start of an epoch.
_FIRST_YEAR = 1981
ZONE_STEP, FURTHEST_ZONE = timedelta(minutes=15), timedelta(hours=14)
_SLACK = timedelta(seconds=20)

Assumption = Literal["local", "UTC"]


class Start(NamedTuple):
    date: datetime
    assumed: Assumption | None = None
    """The zone that was taken for want of one."""


def start_of(
    tags: Mapping[str, str], named: datetime | None, seconds: float | None, zone: tzinfo | None
) -> Start | None:
    """`named` is the date in its name, and `zone` the user's word for clocks that state none."""
    tags = {key.lower(): value for key, value in tags.items()}
    length = _as_length(seconds)
    if apple := _tagged(tags, _APPLE_TAG):
        return Start(apple)
    tag = _tagged(tags, "creation_time")
    if named is None or named.year < _FIRST_YEAR:
        return _by_tag(tag, tags, length, zone) if tag else None
    by_name = in_zone(named, zone)
    if tag is None:
        return by_name
    if zones := _zones_that_fit(tags, tag, named, length):
        # Two fit a file that lasts whole quarters of an hour, and then the expected one decides.
        its_zone = min(zones, key=lambda each: each not in (timedelta(), by_name.date.utcoffset()))
        # With no offset at all, the camera has written its local time into the tag as UTC.
        tells_zone = its_zone and named.tzinfo is None
        return Start(named.replace(tzinfo=timezone(its_zone))) if tells_zone else by_name
    # One of the two tells when it was copied or exported, and that is the later.
    by_tag = _by_tag(tag, tags, length, zone)
    return by_tag if by_tag.date < by_name.date - FURTHEST_ZONE else by_name


def contradicts(tags: Mapping[str, str], named: datetime, seconds: float | None) -> bool:
    """Whether the file has a tag that is not that date in any zone."""
    tags = {key.lower(): value for key, value in tags.items()}
    tag = _tagged(tags, "creation_time")
    return tag is not None and not _zones_that_fit(tags, tag, named, _as_length(seconds))


def in_zone(date: datetime, zone: tzinfo | None) -> Start:
    """A date that has no zone gets this one, or else the computer's."""
    if date.tzinfo:
        return Start(date)
    return Start(_fixed(date.replace(tzinfo=zone))) if zone else Start(date.astimezone(), "local")


def date_of_stamp(seconds: float) -> datetime | None:
    """For seconds since 1970. Simulators and robots without a clock count from about 0."""
    return datetime.fromtimestamp(seconds, UTC).astimezone() if 1e9 < seconds < 1e10 else None


def _tagged(tags: Mapping[str, str], name: str) -> datetime | None:
    with suppress(KeyError, ValueError):
        date = datetime.fromisoformat(tags[name])
        if _FIRST_YEAR <= date.year < 9999:
            return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def _by_tag(
    tag: datetime, tags: Mapping[str, str], length: timedelta, zone: tzinfo | None
) -> Start:
    if _ANDROID_TAG in tags:
        return Start(tag - length)
    if tag.utcoffset():
        return Start(tag)
    return in_zone(tag.replace(tzinfo=None), zone) if zone else Start(tag, "UTC")


def _zones_that_fit(
    tags: Mapping[str, str], tag: datetime, named: datetime, length: timedelta
) -> list[timedelta]:
    """The offsets at which the name is the tag's start or, as on Android, its end."""
    starts = (tag - length, tag) if _ANDROID_TAG in tags else (tag, tag - length)
    offsets = [named.replace(tzinfo=UTC) - start for start in starts]
    nearest = ((round(offset / ZONE_STEP) * ZONE_STEP, offset) for offset in offsets)
    fitting = [(zone, abs(offset - zone)) for zone, offset in nearest]
    return [zone for zone, error in fitting if error <= _SLACK and abs(zone) <= FURTHEST_ZONE]


def _as_length(seconds: float | None) -> timedelta:
    return timedelta(seconds=min(seconds or 0, 1e7))


def _fixed(date: datetime) -> datetime:
    """So that adding seconds to it counts elapsed time, also when summer time begins."""
    return date.astimezone(timezone(date.utcoffset() or timedelta()))
