"""The tools, with stand-in models. `heard` is red, lime from 10 s, blue from 20, red from 40."""

import json

import jsonschema
import numpy as np
import pytest

from mmmem.errors import InputError
from mmmem.io.images import from_jpeg
from mmmem.types import Passage
from tests.support import COLOURS, ColourEncoder, add_passages, flat, write_subtitles, write_video


def colours_in(reply):
    images = [from_jpeg(each.jpeg)[24:] for each in reply.pictures]  # below the time
    return [COLOURS[ColourEncoder().encode_pictures([each])[0].argmax()] for each in images]


def test_the_schemas_are_valid_and_small(heard):
    schemas = {each["function"]["name"]: each["function"] for each in heard.tools().schemas()}
    names = "overview search transcript frames visits objects locate things route note"
    assert list(schemas) == names.split()
    for name in "overview", "transcript", "frames":
        jsonschema.validate({"after": "0:05", "before": 9}, schemas[name]["parameters"])
        assert not schemas[name]["parameters"].get("required")
        assert heard.tools().call(name).result["next"]
    assert len(json.dumps(schemas)) < 7000
    with pytest.raises(InputError, match="no tool 'note'"):
        heard.tools(read_only=True).call("note", {"text": "Hi"})


def test_an_overview_lists_sources_and_then_chapters(heard, tmp_path):
    heard.ingest(write_video(tmp_path / "pond.mp4", [("cyan", 4)]))
    listed = heard.tools().call("overview").result
    assert [each["source"] for each in listed["sources"]] == ["pond.mp4", "colours.mp4"]
    reply = heard.tools().call("overview", {"source": "colours.mp4"})
    chapters = reply.result["chapters"]
    assert (chapters[0]["start"], chapters[-1]["end"], reply.result["words"]) == (
        0,
        45,
        ["subtitle"],
    )
    assert len(reply.pictures) == len(chapters) > 1
    assert "blue" in colours_in(reply)


def test_frames_come_from_the_recording_at_any_density(heard):
    tools = heard.tools()
    assert colours_in(tools.call("frames", {"before": 40, "count": 4})) == [
        "red",
        "lime",
        "blue",
        "blue",
    ]
    dense = tools.call("frames", '{"after": "0:09.5", "before": 10.3, "count": 4, "box": null}')
    assert [each.time for each in dense.pictures] == pytest.approx([9.6, 9.8, 10, 10.2])
    assert colours_in(dense) == ["red", "red", "lime", "lime"]
    assert [each.time for each in tools.call("frames", {"after": 12, "before": 12}).pictures] == [
        12
    ]
    assert colours_in(tools.call("frames", {"after": 45, "before": 45})) == ["red"]
    asked = tools.call("frames", {"after": 12, "before": 12, "question": "What is it?"})
    assert (asked.result["frames"][0]["text"], asked.pictures) == ("Something lime.", ())


def test_a_zoom_shows_a_region_with_its_time(open_toy, ffmpeg, tmp_path):
    drawing = "color=blue:s=1920x1080:d=2,drawbox=1500:700:300:300:yellow:fill"
    ffmpeg("-f", "lavfi", "-i", drawing, "-pix_fmt", "yuv420p", video := tmp_path / "large.mp4")
    (memory := open_toy()).ingest(video)
    reply = memory.tools().call("frames", {"count": 1, "box": [0.79, 0.66, 0.93, 0.92]})
    image = from_jpeg(reply.pictures[0].jpeg)
    assert (colours_in(reply), max(image.shape)) == (["yellow"], 896)
    assert np.ptp(image[:20, :60, 2]) > 200  # white letters on black


def test_a_forgotten_span_is_never_shown(heard):
    heard.forget(after=10, before=20)
    reply = heard.tools().call("frames", {"after": 9, "before": 21, "count": 16})
    assert set(colours_in(reply)) == {"red", "blue"}
    assert "forgotten" in reply.result["next"]
    assert "automobile" not in heard.tools().call("transcript").text()


def test_keyframes_stand_in_for_a_missing_recording(heard, talk):
    talk.unlink()
    heard.observe(flat("cyan"), 0, "door")
    reply = heard.tools().call("frames", {"after": 12, "before": 18, "source": "colours.mp4"})
    assert (colours_in(reply), "keyframes" in reply.result["next"]) == (["lime"], True)
    assert colours_in(heard.tools().call("frames", {"source": "door"})) == ["cyan"]


def test_a_long_transcript_comes_whole_in_small_pages(open_toy, colours):
    cues = [(n / 10, (n + 1) / 10, f"{'xyz'[n % 3] * (3 + n % 97)} and so on.") for n in range(400)]
    (memory := open_toy(preset="default")).ingest(write_subtitles(colours, *cues))
    tools, lines, page = memory.tools(), [], 0
    while page := page + 1:
        reply = tools.call("transcript", {"page": page})
        lines += [each["text"] for each in reply.result["lines"]]
        assert len(reply.text()) < 7000
        if f"page={page + 1}" not in reply.result["next"]:
            break
    assert page > 2
    assert lines == [each.text for each in memory.texts() if each.origin == "subtitle"]


def test_searches_are_paged_and_a_note_is_found(heard):
    tools = heard.tools()
    first, second = (tools.call("search", {"text": "red", "k": 1, "page": n}) for n in (1, 2))
    assert "page=2" in first.result["next"]
    assert {first.moments[0].start, second.moments[0].start} == {0, 40}
    assert "always=true" in tools.call("search", {"text": "magenta"}).result["next"]
    tools.call("note", {"text": "The kettle leaks.", "at": "0:30"})
    assert tools.call("search", {"text": "kettle"}).result["moments"][0]["time"] == 30


def test_no_tool_reads_beyond_its_filters(heard, tmp_path):
    heard.ingest(write_video(tmp_path / "pond.mp4", [("cyan", 4)]))
    tools = heard.tools(source="colours.mp4", after=10, before=20)
    assert set(colours_in(tools.call("frames", {"after": 0, "before": 45}))) == {"lime"}
    assert "key" not in tools.call("transcript").text() + tools.call("overview").text()
    with pytest.raises(InputError, match=r"only colours\.mp4"):
        tools.call("frames", {"source": "pond.mp4"})


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("frames", {"start": 3}, "start: unexpected .*; frames takes after, before"),
        ("frames", {"count": 500}, "count: .* 16"),
        ("frames", {"box": [0.5, 0, 0.2, 1]}, "box is empty"),
        ("frames", {"after": 99}, "ends at 00:45"),
        ("frames", {"after": "soon"}, "not a time"),
        ("search", {}, "text: missing"),
        ("search", "{not json", "no JSON object"),
        ("search", "[1]", "no JSON object"),
        ("_query", {}, "no tool"),
    ],
)
def test_a_bad_call_says_what_to_mend(heard, name, arguments, cause):
    with pytest.raises(InputError, match=cause):
        heard.tools().call(name, arguments)


def test_a_shell_gets_json_and_pictures(toy_command, talk, tmp_path):
    assert json.loads(toy_command("tool", talk).out)[0]["name"] == "overview"
    arguments = "after=0:21", "count=2", "box=[0, 0, 1, 1]", "--save", tmp_path / "seen"
    pictures = json.loads(toy_command("tool", talk, "frames", *arguments).out)["pictures"]
    assert [each["time"] for each in pictures] == [27, 39]
    assert {each["file"] for each in pictures} == set(map(str, (tmp_path / "seen").iterdir()))
    assert "KEY=VALUE" in toy_command("tool", talk, "search", "red", status=1).err


def test_a_watermark_does_not_fill_the_transcript(heard):
    texts = "Caravan", "aravan", "Garavan", "ravan", "Part A", "Part B", "Part C", "Part D"
    found = [(Passage(30 + n, 31 + n, text, "screen"), None) for n, text in enumerate(texts)]
    add_passages(heard.store, heard.store.streams.all()[0], found, "test", heard.models)
    lines = heard.tools().call("transcript", {"after": 30, "before": 40}).result["lines"]
    assert [each["text"] for each in lines] == [texts[0], *texts[4:]]
