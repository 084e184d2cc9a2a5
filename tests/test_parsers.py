"""The parsers that mmmem has of its own, on files as people save them and on noise."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from mmmem import MmmemError, load_settings
from mmmem.backends.models import shared_planner
from mmmem.config.presets import parse_assignments
from mmmem.io.times import check_is_no_date, parse_when, parse_zone
from mmmem.qa.batch import read_requests
from mmmem.qa.planning import checked_plan
from mmmem.retrieval.query import parse_point
from mmmem.sources.dates import read_stamp, start_of
from mmmem.sources.feeds import parse_address
from mmmem.sources.image_zones import as_polygon
from mmmem.sources.logs.trajectory import read_file_list, read_poses
from tests.support import SAMPLE, subtitles_of


def questions(path):
    return read_requests(path, ["question"], {})


def poses(path):
    return [read_poses(path).at(time).tolist() for time in (0, 0.5, 1)]


def subtitles(path):
    (video := path.with_suffix(".mp4")).unlink(missing_ok=True)
    video.symlink_to(SAMPLE)
    return subtitles_of(video).passages


def preset(path):
    return load_settings(config=path).model_dump(exclude={"name"})


FILES = {
    "questions.csv": (
        questions,
        "question,options,after\nWhere is the café?,left|right,1:30\nWhy?,,2.5\n",
    ),
    "questions.jsonl": (
        questions,
        '{"question": "Where is the café?", "after": 90}\n{"question": "Why?"}\n',
    ),
    "poses.txt": (poses, "time,x,y,z,qx,qy,qz,qw\n0,0,0,1.5,0,0,0,1\n1,2.5,0,1.5,0,0,0,1\n"),
    "talk.srt": (
        subtitles,
        "1\n00:00:01,000 --> 00:00:02,000\nLe café est prêt, déjà.\n\n"
        "2\n00:00:05,000 --> 00:00:06,500\nTrès bien.\n",
    ),
    "talk.vtt": (subtitles, "WEBVTT\n\n00:01.000 --> 00:02.000\nLe café est prêt, déjà.\n"),
    "mine.yaml": (preset, "# für Vorträge\nsampling:\n  fps: 0.5\ncaptions:\n  prompt: Décris.\n"),
    "list.txt": (read_file_list, "# pictures\n0.5 rgb/a.png\n1.5 rgb/b.png\n"),
}
NAMES = "question", "options", "after", "time", "qx", "sampling", "fps"


def with_capitals(text):
    for name in NAMES:
        text = text.replace(name, name.upper())
    return text


SAVED = {
    "with a mark": lambda text: text.encode("utf-8-sig"),
    "as UTF-16": lambda text: text.encode("utf-16"),
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "on an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "with blank rows": lambda text: f"\n\n{text}\n \n\n".encode(),
    "with spaces at the ends": lambda text: text.replace("\n", " \n").encode(),
    "without a last line break": lambda text: text.rstrip().encode(),
    "with capitals": lambda text: with_capitals(text).encode(),
    "indented by tabs": lambda text: text.replace("\n  ", "\n\t").encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it(tmp_path, name, way):
    read, text = FILES[name]
    (path := tmp_path / name).write_text(text, "utf-8")
    clean = read(path)
    path.write_bytes(SAVED[way](text))
    assert clean and read(path) == clean


@pytest.mark.parametrize("separator", [";", "\t", ", "])
@pytest.mark.parametrize("name", ["questions.csv", "poses.txt"])
def test_other_separators(tmp_path, name, separator):
    read, text = FILES[name]
    (path := tmp_path / name).write_text(text, "utf-8")
    clean, text = read(path), text.replace(",", separator)
    path.write_text(text if separator == ", " else text.replace(".5", ",5"), "utf-8")
    assert read(path) == clean


ODD = [
    "nan",
    "inf",
    "-1",
    "1e999",
    "9" * 400,
    "[",
    "{",
    '"',
    "\\",
    "\n",
    ",",
    ":",
    "null",
    "\0",
    "&a",
    "*a",
    "[]",
    "{}",
    "2026-13-01",
    "0001-01-01",
]
NOISE = st.one_of(st.sampled_from(ODD), st.text(max_size=4))
EDITS = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 6), NOISE), min_size=1, max_size=3)


def edited(text, edits):
    for place, length, noise in edits:
        place %= len(text) + 1
        text = text[:place] + noise + text[place + length :]
    return text


def gives_a_result_or_one_line(read, given):
    try:
        read(given)
    except MmmemError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=EDITS)
def test_a_garbled_file(tmp_path, name, edits):
    read, text = FILES[name]
    (tmp_path / name).write_text(edited(text, edits), "utf-8")
    gives_a_result_or_one_line(read_poses if read is poses else read, tmp_path / name)


TEXTS = [
    (parse_when, "0:01:30.5"),
    (parse_when, "2026-05-01T14:30+02:00"),
    (parse_point, "1.5,-2"),
    (as_polygon, "0.1,0.1,0.9,0.9"),
    (parse_address, "door=rtsp://user:word@127.0.0.1:8554/hd"),
    (lambda text: start_of({"creation_time": text}, None, 4, None), "2026-05-01T14:30:00.000000Z"),
    (lambda text: read_stamp(Path(text)), "VID_20260131_142233.mp4"),
    (lambda text: read_stamp(Path(text)), "2026-04-26/17/front_door/06.10.mp4"),
    (parse_zone, "+05:30"),
    (check_is_no_date, "46143.5"),
    (lambda text: load_settings(overrides=parse_assignments([text])), "storage.budget=50MB"),
    (lambda text: shared_planner().plan(text), "What happens after the boat comes first?"),
    (checked_plan, '{"intent": "when", "subjects": ["a dog"], "since": "1:30"}'),
]


@pytest.mark.parametrize(("read", "text"), TEXTS)
@settings(max_examples=150)
@given(edits=EDITS)
def test_a_garbled_argument(read, text, edits):
    gives_a_result_or_one_line(read, edited(text, edits))
