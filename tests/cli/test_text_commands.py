"""The commands that read and edit the text tier, on a copy of the sample's memory."""

import csv
import io
import json
import shutil
from pathlib import Path

import av
import pytest

from tests.support import SAMPLE, write_subtitles

SECRET = "The safe opens with quetzalcoatl."


@pytest.fixture
def home(mmmem, sample_folder, tmp_path):
    shutil.copytree(sample_folder, tmp_path / "m")
    video = write_subtitles(
        Path(shutil.copy(SAMPLE, tmp_path)), (11, 13, SECRET), (21, 23, "=Cold!")
    )
    mmmem("ingest", video, "--memory", "m")
    return tmp_path / "m"


def test_forgotten_words_leave_every_byte_unless_pinned(mmmem, home):
    def is_held():
        return any(b"quetzal" in f.read_bytes() for f in home.rglob("*") if f.is_file())

    assert SECRET in mmmem("search", home, "how to unlock a safe").out
    mmmem("pin", home, "--after", 12, "--before", 14)
    span = "--after", "0:10", "--before", "0:15"
    assert "is pinned" in mmmem("forget", home, *span, status=1).err
    assert is_held()
    mmmem("pin", home, "--remove")
    assert "00:10-00:15" in mmmem("forget", home, *span).out
    mmmem("ingest", "sample.mp4", "--memory", home)
    assert not is_held()
    assert (
        mmmem("search", home, "quetzalcoatl").out == mmmem("search", home, "a school bus").out == ""
    )


def test_a_correction_reaches_the_summary_and_the_export(mmmem, home, tmp_path):
    mmmem("note", home, "This is Aunt May's *cottage*.", "--at", 2, "--correct")
    mmmem("summarize", home, "--out", "talk.md")
    page = (tmp_path / "talk.md").read_text("utf-8")
    assert r"## 00:00 This is Aunt May's \*cottage\*" in page
    assert (page.count("\n## "), len(list(tmp_path.glob("talk-pictures/*.jpg")))) == (2, 2)
    track = mmmem("summarize", home, "--format", "vtt", "--chapters", 6).out
    assert "00:00:25.000 --> 00:00:30.000" in track
    mmmem("export", home, "--out", "texts.csv")
    with (tmp_path / "texts.csv").open(encoding="utf-8-sig") as file:
        texts = {row["origin"]: row["text"] for row in csv.DictReader(file)}
    assert (texts["subtitle"], texts["correction"][:7]) == ("'=Cold!", "This is")
    assert mmmem("export", home, "--format", "srt").out.count(" --> ") == 2


def test_an_export_never_replaces_a_source(mmmem, home, tmp_path):
    (subtitles,) = tmp_path.glob("sample*.srt")
    before = subtitles.read_bytes()
    assert "is a source" in mmmem("export", home, "--out", subtitles, status=1).err
    assert subtitles.read_bytes() == before


def test_a_moment_is_cut_to_a_file(mmmem, home):
    mmmem("clip", home, "a snowman", "--margin", 0)
    with av.open("clip.mp4") as container:
        assert container.duration / 1e6 == pytest.approx(5, abs=0.2)
    assert "exists" in mmmem("clip", home, "a snowman", status=1).err


def test_a_chat_follows_up_and_refuses_a_false_premise(mmmem, home, monkeypatch):
    lines = "What colour is the bus?\n\nWhen was that?\nWhat colour is the cat on the boat?\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    colour, when, cat = map(json.loads, mmmem("chat", home, "--json").out.splitlines())
    assert "yellow" in colour["answer"].lower()
    assert when["answer"].startswith("At 00:1")
    assert cat["abstained"]
