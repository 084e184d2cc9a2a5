"""When a recording began and which camera made it, from its tags and its name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Literal, NamedTuple

# Unlike `creation_time`, this tag keeps the local time zone and survives an export.
_APPLE_TAG = "com.apple.quicktime.creationdate"
_ANDROID_TAG = "com.android.version"
# A camera without a clock writes the start of an epoch.
_FIRST_YEAR = 1981
ZONE_STEP, FURTHEST_ZONE = timedelta(minutes=15), timedelta(hours=14)
_SLACK = timedelta(seconds=20)

Assumption = Literal["local", "UTC"]

_YEAR = r"(?<!\d)((?:19|20)\d\d)"
_DAY = rf"{_YEAR}[-_.Y]?(\d\d)[-_.M]?(\d\d)D?"
_HALF = r"(?:[\s_-]?([AP]M)(?![a-z]))?"
_WITH_SECONDS = re.compile(
    rf"{_DAY}(?:[-_T ]+|[ -]at[ -])?(\d\d|\d(?=[.-]))[-_.:hH]?(\d\d)[-_.:mM]?(\d\d)[sS]?{_HALF}"
)
_WITHOUT_SECONDS = re.compile(rf"{_DAY}(?:[-_T ]+|[ -]at[ -])(\d\d)[-_.:hH](\d\d)(?!\d)(){_HALF}")
_IN_UTC = re.compile(r"^(?:PXL_|GMT)\d|\d(?:Z|[ _-]?UTC)(?![a-zA-Z])")
_OFFSET = re.compile(
    r"(?:\.\d+)?(\+|(?<=T\d{6})-|(?<=T\d\d.\d\d.\d\d)-)(\d\d)[-_:]?([034][05])(?!\d)"
)
_SINCE_1970 = re.compile(r"(?<![^\W_])(1[4-9]\d{8})(?:\.?\d{3,9})?(?![^\W_])")

# These are matched against the folders, joined by slashes.
_DAY_IN_FOLDERS = re.compile(
    rf"(?<=/){_YEAR}[-_./Y]?(\d\d)[-_./M]?(\d\d)D?(?:[-_T ]?(\d\d)H?)?(?=/)"
)
_FRIGATE = re.compile(r"/\d{4}-\d\d[-/]\d\d/\d\d/[^/]+/\d\d\.\d\d$")
# Six digits after a word are more likely a count.
_TIME_OF_DAY = re.compile(
    r"(?:^|(?<![\da-zA-Z])(?=\d\d\D))(\d\d)[-_.:hH]?(\d\d)[-_.:mM]?(\d\d)(?!\d)"
)
_MINUTE = re.compile(r"(\d\d)(?:[-_.:mM](\d\d)[sS]?(?![\da-zA-Z])|$)")
_LEVELS = 6

_NAMES_NO_CAMERA = re.compile(r"[\d\W_YMDHT]*|dav|mp4|jpg|videos?|record(?:ing)?s?|clips?", re.I)
_OF_A_RECORDER = re.compile(r"|rec(?:[ms]\d*|ord(?:ing)?)?|seg(?:ment)?|clip|out(?:put)?", re.I)
_OF_A_PHONE = re.compile(
    r"(?:vid|video|img|mvimg|pxl|mov|dji|pano|win|gmt|signal|whatsapp|screen\w*)(?![a-z]).*", re.I
)


class Start(NamedTuple):
    date: datetime
    assumed: Assumption | None = None
    """The time zone that was assumed, if the file stated none."""


class Stamp(NamedTuple):
    """What a recording's path says about it."""

    date: datetime
    """It is naive, unless the file name or the recorder's folder layout gives the time zone."""
    camera: str | None
    name: str
    """The stream's name, with the camera, day and hour if those come from the folders."""
    may_be_a_count: bool = False


def start_of(
    tags: Mapping[str, str], named: datetime | None, seconds: float | None, zone: tzinfo | None
) -> Start | None:
    """Reconciles the tags with `named`, the date in the path. `zone` applies to naive dates."""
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
    """Whether the file has a creation time that matches `named` in no time zone."""
    tags = {key.lower(): value for key, value in tags.items()}
    tag = _tagged(tags, "creation_time")
    return tag is not None and not _zones_that_fit(tags, tag, named, _as_length(seconds))


def in_zone(date: datetime, zone: tzinfo | None) -> Start:
    """Gives a naive date this time zone, or else the computer's."""
    if date.tzinfo:
        return Start(date)
    if not zone:
        return Start(date.astimezone(), "local")
    # With a fixed offset, adding seconds counts elapsed time, even when summer time begins.
    date = date.replace(tzinfo=zone)
    return Start(date.astimezone(timezone(date.utcoffset() or timedelta())))


def date_of_stamp(seconds: float) -> datetime | None:
    """Returns the date of a Unix time, or None for a clock that counts from about 0."""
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
    """Returns the UTC offsets at which the tag marks the start or, as on Android, the end."""
    starts = (tag - length, tag) if _ANDROID_TAG in tags else (tag, tag - length)
    offsets = [named.replace(tzinfo=UTC) - start for start in starts]
    nearest = ((round(offset / ZONE_STEP) * ZONE_STEP, offset) for offset in offsets)
    fitting = (zone for zone, offset in nearest if abs(offset - zone) <= _SLACK)
    return [zone for zone in fitting if abs(zone) <= FURTHEST_ZONE]


def _as_length(seconds: float | None) -> timedelta:
    return timedelta(seconds=min(seconds or 0, 1e7))


def read_stamp(path: Path) -> Stamp | None:
    """Reads a recording's start from its name and folders, if they give the day and the time."""
    with suppress(ValueError):  # digits that only look like a date
        return _in_name(path) or _in_folders(path) or _since_1970(path) or _of_its_folder(path)
    return None


def camera_folder(path: Path) -> str | None:
    """The nearest folder that is named for something other than a date."""
    folders = reversed(path.parent.parts[-_LEVELS:])
    return next((each for each in folders if not _NAMES_NO_CAMERA.fullmatch(each)), None)


def _dated(text: str) -> tuple[datetime, re.Match[str]] | None:
    if not (found := _WITH_SECONDS.search(text) or _WITHOUT_SECONDS.search(text)):
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    hour = hour % 12 + 12 * (found[7] == "PM") if found[7] else hour
    date = datetime(year, month, day, hour, minute, second)
    if offset := _OFFSET.match(text, found.end()):
        date = datetime.fromisoformat(f"{date.isoformat()}{offset[1]}{offset[2]}:{offset[3]}")
    elif _IN_UTC.search(text):
        date = date.replace(tzinfo=UTC)
    return date, found


def _in_name(path: Path) -> Stamp | None:
    dated = _dated(path.stem)
    return Stamp(dated[0], _camera(path, dated[1]), path.name) if dated else None


def _in_folders(path: Path) -> Stamp | None:
    """The day and perhaps the hour are in the folders, and the rest is in the name."""
    folders = "/" + "".join(f"{each}/" for each in path.parent.parts[-_LEVELS:])
    if not (days := list(_DAY_IN_FOLDERS.finditer(folders))):
        return None
    day, below = days[-1], folders[days[-1].end() :].split("/")
    hour = day[4] or next((each for each in below if re.fullmatch(r"\d\d", each)), None)
    if time := _TIME_OF_DAY.search(path.stem):
        clock = time.groups()
    elif hour and (time := _MINUTE.match(path.stem)):
        clock = hour, time[1], time[2] or "0"
    else:
        return None
    year, month, its_day = map(int, day.groups()[:3])
    date = datetime(year, month, its_day, int(clock[0]), int(clock[1]), int(clock[2]))
    if _FRIGATE.search(folders + path.stem):
        date, camera = date.replace(tzinfo=UTC), str(path.parent.name)
    else:
        camera = _camera(path, time) or "camera"
    name = f"{camera}/{date:%Y-%m-%d}/{date:%H}/{path.name}"
    return Stamp(date, camera, name, may_be_a_count=path.stem.isdecimal())


def _since_1970(path: Path) -> Stamp | None:
    if not (found := _SINCE_1970.search(path.stem)):
        return None
    date = datetime.fromtimestamp(int(found[1]), UTC)
    is_past = date < datetime.now(UTC) + timedelta(days=1)
    return Stamp(date, _camera(path, found), path.name) if is_past else None


def _of_its_folder(path: Path) -> Stamp | None:
    """A meeting's recordings lie in a folder that is named for its start."""
    dated = _dated(path.parent.name)
    is_a_meeting = re.match(r"(?:video|audio|zoom)[_\d]", path.name)
    return Stamp(dated[0], None, path.name) if dated and is_a_meeting else None


def _camera(path: Path, time: re.Match[str]) -> str | None:
    """Names the camera by the text before the time, or else a word after it, or else a folder."""
    before, after = path.stem[: time.start()].strip("-_. "), path.stem[time.end() :]
    if _OF_A_PHONE.fullmatch(before):
        return None
    if not _OF_A_RECORDER.fullmatch(before) and re.search(r"[^\W\d_]", before):
        return re.sub(r"_0\d$", "", before)  # one maker adds the channel
    word = re.fullmatch(r"[-_. ]+\d*?((?!utc$)[^\W\d_][^\W\d]*\d{0,2})", after, re.I)
    return word[1] if word and not before else camera_folder(path)
