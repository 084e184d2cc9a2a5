"""What the commands ask before they remove anything, and what they never replace."""

import json
from pathlib import Path

import pytest

from tests.store.test_limits import write_clip
from tests.support import write_subtitles, write_video


@pytest.fixture
def home(toy_command, talk):
    toy_command("ingest", talk, "--memory", "m")
    return "m"


def keyframes(command):
    return json.loads(command("info", "m", "--json").out)["keyframes"]


def test_lowering_a_budget_asks_or_needs_yes(toy_command, tmp_path):
    clip = write_clip(tmp_path / "long", ["red", "blue", "lime"] * 20)
    toy_command("ingest", clip, "--memory", "m", "--preset", "fast")
    lower = "ingest", clip, "--memory", "m", "--budget", "0.5MB"
    whole = toy_command("info", "m").out
    (line,) = toy_command(*lower, status=1).err.splitlines()
    assert line.endswith("MB of images; add --yes to allow it")
    assert "Go on? [y/N]" in toy_command(*lower, typed="\n", status=1).err
    assert "--yes" in toy_command("serve", "m", "--budget", "0.5MB", "--port", 0, status=1).err
    assert toy_command("info", "m").out == whole
    thinned = toy_command(*lower, "--yes")
    assert "MB of images" in thinned.err and "thinned" in thinned.out
    restored = toy_command("ingest", clip, "--memory", "m", "--budget", "none").out
    assert restored.splitlines()[1:] == whole.splitlines()[1:]  # its size may differ by a page


def test_forget_says_what_goes_and_a_terminal_asks(toy_command, home):
    blue = "forget", home, "--after", 20, "--before", 40
    removal = "00:20-00:40 of colours.mp4 would remove 1 keyframe, 1 caption and 1 passage"
    assert removal in toy_command(*blue, "--dry-run").out
    assert removal in toy_command(*blue, typed="n\n", status=1).err
    clipped = toy_command("forget", home, "--after", 26.5, "--before", 30, "--dry-run").out
    assert "including all the words of 00:25-00:27" in clipped
    assert keyframes(toy_command) == 4
    toy_command(*blue, typed="y\n")
    assert "removes 1 keyframe" in toy_command("forget", home, "--after", 10, "--before", 20).err
    assert keyframes(toy_command) == 2


def test_a_refused_note_removes_no_other(toy_command, home):
    number = json.loads(toy_command("note", home, "A fox.", "--json").out)["notes"][0]["id"]
    toy_command("note", home, "A dog.", "--at", 999, "--remove", number, status=1)
    toy_command("note", home, "A dog.", "--remove", 999, status=1)
    assert (
        toy_command("note", home).out.count("A fox.\n")
        == len(toy_command("note", home).out.splitlines())
        == 1
    )


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("other.srt", ["export", "m", "--out", "other.srt"]),
        ("other.mp4", ["export", "m", "--format", "csv", "--out", "other.mp4"]),
        ("notes.md", ["summarize", "m", "--out", "notes.md"]),
        ("notes-pictures/02.jpg", ["summarize", "m", "--out", "notes.md"]),
        ("found/sheet.jpg", ["search", "m", "blue", "--save", "found"]),
        ("found/01_00-20.jpg", ["search", "m", "blue", "--save", "found"]),
        ("photo.png", ["info", "m", "--plot", "photo.png"]),
        ("mine.jsonl", ["search", "m", "--queries", "sought.txt", "--out", "mine.jsonl"]),
        ("results/report.md", ["eval", "sought.txt", "--videos", "colours.mp4"]),
    ],
)
def test_only_what_mmmem_wrote_is_replaced(toy_command, home, file, arguments):
    Path("sought.txt").write_text("blue")
    (file := Path(file)).parent.mkdir(exist_ok=True)
    file.write_text('{"key": "mine"}')
    before = set(Path().glob("[!cm]*/*"))
    assert str(file) in toy_command(*arguments, status=1).err
    assert (file.read_text(), set(Path().glob("[!cm]*/*"))) == ('{"key": "mine"}', before)
    if arguments[0] != "eval":
        file.unlink()
        toy_command(*arguments), toy_command("note", home, "A fox."), toy_command(*arguments)


def test_an_output_that_the_user_has_edited_is_theirs(toy_command, home):
    toy_command("summarize", home, "--out", "notes.md")
    Path("notes.md").write_text(Path("notes.md").read_text() + "My own thought.")
    toy_command("summarize", home, "--out", "notes.md", status=1)
    assert Path("notes.md").read_text().endswith("My own thought.")


@pytest.mark.parametrize("name", ["memory.sqlite", "memory.sqlite-wal"])
def test_a_memorys_own_files_are_never_written(toy_command, home, name):
    toy_command("export", home, "--format", "csv", "--out", f"m/{name}", status=1)
    assert toy_command("check", home).out == "The memory is sound.\n"


def test_names_and_words_steer_no_terminal_and_reach_no_file(toy_command, tmp_path):
    video = write_video(tmp_path / "a\nStream    forged\x1b[2J.mp4", [("red", 3)])
    write_subtitles(video, (1, 2, "Hello \x1b]0;title\x07 \x9b there."))
    outputs = [toy_command("ingest", video, "--memory", "m"), toy_command("search", "m", "hello")]
    outputs.append(toy_command("forget", "m", "--after", 2.5))
    lines = [line for each in outputs for line in (each.out + each.err).splitlines()]
    assert not any(line.startswith("Stream    forged") for line in lines)
    for command, name in (
        ("summarize", "a.md"),
        *(("export", f"b.{e}") for e in ("csv", "srt", "vtt", "jsonl")),
    ):
        toy_command(command, "m", "--out", name)
        lines.append(Path(name).read_text("utf-8"))
        assert "Hello" in lines[-1]
    assert not set("".join(lines)) & set("\x1b\x07\x9b")
