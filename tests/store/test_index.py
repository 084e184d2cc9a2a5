"""The index takes over here at a few keyframes, and must give what exact search does."""

import numpy as np
import pytest

from mmmem.errors import InputError
from mmmem.store.index.index import ENTRY
from mmmem.store.index.segment import Segment
from mmmem.types import unit_length
from tests.room import look_around
from tests.support import COLOURS, flat, found, write_subtitles, write_video

SMALL = {"archive.index_above": 4, "archive.index_segment": 4}


@pytest.fixture
def pair(open_toy, talk, tmp_path):
    """One memory, opened with the index and without."""
    scenes = [("yellow", 5), ("black", 150), ("cyan", 5), ("black", 150), ("white", 5)]
    video = write_video(tmp_path / "long.mp4", scenes, fps=1)
    indexed = open_toy(tmp_path / "m", "default", overrides=SMALL)
    indexed.ingest(talk, start="2026-05-01T10:00")
    indexed.ingest(write_subtitles(video, (200, 202, "A wombat sleeps.")), start="2026-05-02T10:00")
    return indexed, open_toy(tmp_path / "m", "default")


def files_of(memory):
    return sorted((memory.store.folder / "index").iterdir())


@pytest.mark.parametrize(
    "filters",
    [{}, {"source": "long.mp4"}, {"after": 25}, {"before": 12}, {"after": "2026-05-02T10:01:40"}],
)
def test_searches_agree(pair, filters):
    for text in "red", "blue", "cyan", "xylophone", "a car", "wombat", "magenta":
        indexed, exact = (found(memory, text, **filters) for memory in pair)
        assert indexed == exact, text
    indexed, exact = (memory.search(image=flat("white"), **filters) for memory in pair)
    assert indexed == exact


@pytest.mark.parametrize(
    "question",
    [
        "What is cyan?",
        "What is happening now?",
        "What is this video about?",
        "What is said about the password?",
        "What is said after the lime scene?",
    ],
)
def test_answers_agree(pair, question):
    indexed, exact = (memory.ask(question) for memory in pair)
    assert indexed.answer == exact.answer
    assert [m.time for m in indexed.evidence[:1]] == [m.time for m in exact.evidence[:1]]


def test_other_readers_agree_or_ask_for_a_part(pair, monkeypatch):
    indexed, exact = pair
    assert (indexed.texts(), indexed.summarize()) == (exact.texts(), exact.summarize())
    assert indexed.tokens().features.equal(exact.tokens().features)
    monkeypatch.setattr("mmmem.store.excerpt.MOST_KEYFRAMES", 4)
    assert indexed.visits("red", source="colours.mp4") == exact.visits("red", source="colours.mp4")
    with pytest.raises(InputError, match="choose a part"):
        indexed.visits("red")


def test_a_long_note_is_found_in_its_middle(pair):
    pair[0].note("The car is parked.", 5, until=290, source="long.mp4")
    indexed, exact = (found(memory, "parked automobile", after=250) for memory in pair)
    assert indexed == exact != []


def test_a_question_on_one_side_reads_only_a_part(pair, monkeypatch):
    for second in range(1500):
        pair[1].observe(flat(["black", "white"][second // 10 % 2] if second else "magenta"), second)
    pair[1].flush()
    monkeypatch.setattr("mmmem.store.excerpt.MOST_KEYFRAMES", 120)
    assert pair[0].ask("What was white after the magenta?").evidence[0].time == 10


def test_it_follows_another_writer(pair):
    indexed, exact = pair
    for second in range(9):
        exact.observe(flat(["magenta", "white"][second % 2]), 100 * second)
        exact.flush()
        assert found(indexed, "magenta", k=9) == found(exact, "magenta", k=9)


def test_forgetting_reaches_its_files(pair):
    indexed, exact = pair
    before = files_of(indexed)
    exact.forget(source="colours.mp4", after=20, before=40)
    assert set() < set(files_of(indexed)) < set(before)
    assert before[0] not in files_of(indexed)
    assert (found(indexed, "blue"), found(indexed, "lime")) == ([], found(exact, "lime"))


def test_missing_and_damaged_files_are_made_again(pair, open_toy):
    for mend in (lambda memory: found(memory, "cyan"), lambda memory: memory.check()):
        first, second, *_ = before = files_of(pair[0])
        first.unlink()
        second.write_bytes(second.read_bytes()[::-1])
        memory = open_toy(first.parents[1], "default", overrides=SMALL)
        assert mend(memory)
        assert (len(files_of(memory)), memory.check()) == (len(before), [])


def test_places_filter_it(open_toy):
    pair = open_toy(preset="robot", overrides=SMALL), open_toy(preset="robot")
    for memory in pair:
        look_around(memory, {"red": (2, 0)})
    for near in (0, 0), (9, 9):
        indexed, exact = (found(memory, "red", near=near, always=True) for memory in pair)
        assert (indexed, bool(exact)) == (exact, near == (0, 0))


def test_a_compressed_segment_proposes_the_nearest_of_those_allowed():
    keys = unit_length(np.random.default_rng(0).standard_normal((2000, len(COLOURS) * 4 + 1), "f4"))
    entries = np.zeros(len(keys), ENTRY)
    entries["id"] = np.arange(len(keys))
    segment = Segment.from_bytes(Segment.compressed(entries, keys).to_bytes())
    assert segment.nearest(keys[7], 5, lambda *_: True)[1]["id"][0] == 7
    even = segment.nearest(keys[7], 20, lambda each, _: each["id"] % 2 == 0)[1]["id"]
    assert not (even % 2).any()
    assert 2 * np.argmax(keys[::2] @ keys[7]) in even


def test_a_question_names_undated_streams_once(pair, caplog):
    pair[1].observe(flat("red"), 0)
    pair[1].flush()
    for memory in pair:
        caplog.clear()
        memory.ask("What is cyan?", after="2026-05-01T00:00")
        assert caplog.text.count("Left out for want of a start date") == 1
