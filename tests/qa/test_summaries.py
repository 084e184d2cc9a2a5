import csv
import io
import json

import pysubs2
import pytest

from mmmem.errors import InputError
from mmmem.types import Entry, Passage
from mmmem.viz.documents import EXPORTS, as_chapter_track, as_markdown
from tests.support import (
    COLOURS,
    add_passages,
    beeps,
    bytes_of,
    write_sound,
    write_subtitles,
    write_video,
)

HOSTILE = '=cmd|" /C calc"!A0 <img src=x> [a](b)\n\n00:00:01.000 --> 00:00:02.000 {\\an8}'


def test_events_become_chapters_with_their_words_and_pictures(heard):
    summary = heard.summarize(4)
    assert [(each.start, each.end, each.title) for each in summary.chapters] == [
        (0, 10, "Something red"),
        (10, 20, "Something lime"),
        (20, 40, "Something blue"),
        (40, 45, "Something red"),
    ]
    assert [each.text for each in summary.chapters[2].said] == ["The password is xylophone."]
    assert all(each.start <= each.picture.time < each.end for each in summary.chapters)
    assert summary.text == "Something red. Something lime. Something blue."
    assert json.loads(json.dumps(summary.to_json()))["chapters"][1]["picture"]["time"] == 10


def test_chapters_are_in_proportion_to_the_length(open_toy, tmp_path):
    memory = open_toy()
    for seconds in 1, 20:
        scenes = [(colour, seconds) for colour in COLOURS]
        memory.ingest(write_video(tmp_path / f"{seconds}.mp4", scenes, fps=1))
    sources = [each.source for each in memory.summarize().chapters]
    assert (sources.count("1.mp4"), sources.count("20.mp4")) == (1, 5)


def test_a_scrap_of_text_on_the_screen_is_no_title(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(colours)
    texts = [Passage(0, 20, "max\n40", "screen"), Passage(20, 40, "The plan\nOne", "screen")]
    stream = memory.store.streams.all()[0]
    add_passages(memory.store, stream, [(each, None) for each in texts], "ocr", memory.models)
    titles = [each.title for each in memory.summarize(4).chapters]
    assert titles == ["Something red", "Something lime", "The plan", "Something red"]


def test_captions_that_say_the_same_keep_all_their_times(heard):
    (chapter,) = heard.summarize(1).chapters
    assert chapter.seen[0] == Entry("Something red.", [(0, 10), (40, 45)])
    assert "- 00:00-00:10, 00:40-00:45: Something red." in as_markdown(heard.summarize(1))


def test_a_talk_is_parted_where_its_topic_changes(open_toy, tmp_path):
    topics = ["Bees make honey"] * 12 + ["Rockets burn fuel"] * 8
    cues = [(5 * n, 5 * n + 4, f"{topic} {n}.") for n, topic in enumerate(topics)]
    memory = open_toy(preset="default")
    memory.ingest(write_subtitles(write_sound(tmp_path / "talk.wav", beeps(100)), *cues))
    first, second = memory.summarize(2).chapters
    assert (first.title[:4], second.title[:4]) == ("Bees", "Rock")
    assert second.start == pytest.approx(60, abs=5)


def test_the_model_words_it_on_request(heard):
    heard.models.video_llm.replies["black"] = '"A fine title."'
    assert {each.title for each in heard.summarize(write=True).chapters} == {"A fine title"}


def test_words_stay_text_in_markdown_and_chapters(heard):
    heard.note(HOSTILE, 1, correct=True)
    summary = heard.summarize(4)
    assert r"\<img src=x\> \[a\](b)" in as_markdown(summary)
    track = as_chapter_track(summary)
    assert (track.count("-->"), "<img" in track) == (4, False)


def test_words_stay_text_in_every_export():
    passages = [Passage(3661.5, 3662, HOSTILE, "screen", source="-a.mp4")]
    assert json.loads(EXPORTS["jsonl"](passages))["text"] == HOSTILE
    (row,) = csv.DictReader(io.StringIO(EXPORTS["csv"](passages)))
    assert (row["text"], row["source"], row["start"]) == (f"'{HOSTILE}", "'-a.mp4", "3661.5")
    for kind in "srt", "vtt":
        text = EXPORTS[kind](passages)
        assert (text.count("-->"), "<img" in text) == (1, False)
        assert pysubs2.SSAFile.from_string(text)[0].start == 3_661_500


def test_subtitles_fit_one_source():
    with pytest.raises(InputError, match="--source"):
        EXPORTS["srt"]([Passage(0, 1, "Hi", "speech", source=name) for name in "ab"])


def test_a_written_summary_is_kept_and_answers_until_its_words_change(heard):
    model = heard.models.video_llm
    model.replies = {"black": "A talk about keys."}
    heard.summarize(write=True)
    calls = len(model.prompts)
    heard.summarize(write=True)
    assert len(model.prompts) == calls + 1
    assert heard.ask("What is this video about?").answer.startswith("A talk about keys.\n00:00 A")
    assert len(model.prompts) == calls + 1
    heard.note("It is about cars too.", 3)
    assert heard.store.summaries.of(heard.store.streams.all()[0]) is None


@pytest.mark.parametrize("is_a_note", [False, True])
def test_a_kept_summary_goes_with_what_it_quotes(heard, is_a_note):
    note = heard.note("A zeppelin", 20, until=40, correct=True)
    heard.summarize()
    outline = heard.store.summaries.of(heard.store.streams.all()[0])
    assert "A zeppelin" in [each.title for each in outline.headings]
    heard.remove_note(note.id) if is_a_note else heard.forget(after=20, before=40)
    assert b"zeppelin" not in bytes_of(heard.store.folder)
