"""Taught things, actions and sounds, and the unusual."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image

from mmmem import Memory, Precomputed
from mmmem.backends.drawn_sounds import drawn_sound
from mmmem.errors import InputError
from mmmem.memory.recognition import FrameRecogniser, Shown
from mmmem.perception.sounds import sounds_in
from mmmem.retrieval.name_matching import rest_beside
from mmmem.types import unit_length
from tests.support import (
    SAMPLE,
    Pitches,
    WiderEncoder,
    beeps,
    bytes_of,
    flat,
    write_sound,
    write_video,
)

BELL, BUZZER = 1500, 300
OPENING, OPEN, CLOSING, SHUT = [0.1, 0.35, 0.65, 1], [1] * 20, [0.9, 0.65, 0.35, 0], [0] * 20


def spans(moments):
    return sorted((each.start, each.end) for each in moments)


@pytest.fixture
def memory(open_toy, tmp_path):
    scenes = [("red", 10), ("lime", 4), ("red", 10), ("blue", 4), ("red", 10), ("lime", 5)]
    memory = open_toy(tmp_path / "m")
    memory.ingest(write_video(tmp_path / "yard.mp4", [*scenes, ("red", 60)]))
    return memory


@pytest.fixture
def noisy(open_toy, tmp_path, ffmpeg):
    sound = beeps(90, (5, 7), (40, 42), hertz=BELL) + beeps(90, (20, 22), hertz=BUZZER)
    silent = write_video(tmp_path / "silent.mp4", [("red", 90)])
    inputs = "-i", silent, "-i", write_sound(tmp_path / "s.wav", sound)
    ffmpeg(*inputs, "-c:v", "copy", "-c:a", "flac", tmp_path / "hall.mkv")
    memory = open_toy(tmp_path / "m", "default", overrides={"words.speech": False})
    memory.ingest(tmp_path / "hall.mkv")
    return memory


def gate(openness):
    """Embeddings of a fixed camera, in which the gate is one direction among a little noise."""
    noise = np.random.default_rng(0).normal(0, 0.002, (len(openness), 32))
    return unit_length(np.eye(32)[0] + 0.4 * np.outer(openness, np.eye(32)[1]) + noise).astype("f4")


def test_search_visits_questions_and_tools_know_a_name(memory):
    name = memory.teach("Rex", after=10, before=14)
    assert (name.kind, len(name.examples), memory.names()) == ("action", 1, [name])
    both = [(10, 14), (38, 43)]
    assert (
        spans(memory.search("rex")) == spans(e.moment for e in memory.visits("Rex comes")) == both
    )
    assert memory.ask("Did Rex come by?").answer.startswith("Yes, twice")
    assert memory.ask("Did Rex come by?", after=50).answer == "No, I did not see Rex."
    assert memory.ask("Was Rex there?", ["No", "Yes"]).answer == "Yes"
    assert memory.ask("When did I last see Rex?").answer == "Last seen at 00:43."
    assert memory.ask("What colour is Rex?").answer == "Something lime."
    assert memory.tools().call("visits", {"text": "Rex"}).result["total"] == 2


def test_a_picture_teaches_a_thing_and_a_wrong_hit_is_taken_out(memory):
    assert memory.teach("my keys", images=[flat("lime"), flat("blue")]).kind == "thing"
    assert spans(memory.search("the keys")) == [(10, 14), (24, 28), (38, 43)]
    memory.teach("My Keys", after=24, before=28, wrong=True)
    assert spans(memory.search("my keys")) == [(10, 14), (38, 43)]


def test_opening_is_neither_closing_nor_standing_open():
    openness = [*SHUT, *OPENING, *OPEN, *CLOSING, *SHUT, *OPENING, *OPEN, *CLOSING, *SHUT]
    with Memory(encoder=Precomputed("gate", 32), preset="fast") as memory:
        for time, features in enumerate(gate(openness)):
            memory.observe(features=features, time=time)
        memory.teach("the gate opening", after=20, before=24)
        memory.teach("the gate closing", after=44, before=48)
        for text, middles in ("the gate opened", [22, 70]), ("gate closes", [46, 94]):
            found = spans(each.moment for each in memory.visits(text))
            assert np.mean(found, axis=1) == pytest.approx(middles, abs=2)
            assert np.ptp(found, axis=1).max() <= 8


@given(strategies.lists(strategies.integers(0, 48), max_size=4))
def test_scores_do_not_depend_on_how_frames_arrive_or_on_later_ones(cuts):
    frames, times = gate([*SHUT, *OPENING, *OPEN, *CLOSING]), np.arange(48.0)
    examples = [Shown(gate(OPENING), 4, gate(SHUT).mean(0)), Shown(gate([1]), 0, None)]
    whole = FrameRecogniser(examples).scores(times, frames, [frames[:0]] * 48)
    recogniser, parts = FrameRecogniser(examples), np.split(np.arange(48), sorted(cuts))
    in_parts = [recogniser.scores(times[p], frames[p], [frames[:0]] * len(p)) for p in parts]
    assert np.concatenate(in_parts) == pytest.approx(whole, abs=1e-3)


def test_a_name_is_forgotten_with_its_time_range_or_by_itself(memory, tmp_path):
    memory.teach("Rexford", after=10, before=14)
    memory.teach("Rexford", after=24, before=28, wrong=True)
    memory.teach("Tibbles", images=[flat("blue")])
    assert b"rexford" in bytes_of(tmp_path / "m")
    memory.forget(after=12, before=13)
    assert [each.name for each in memory.names()] == ["Tibbles"]
    memory.remove_name("tibbles")
    assert memory.names() == []
    assert b"rexford" not in (stored := bytes_of(tmp_path / "m")) and b"tibbles" not in stored


def test_names_outlast_a_merge_a_budget_and_a_new_encoder(memory, open_toy, tmp_path):
    memory.teach("Rex", after=10, before=14)
    memory.teach("Tom", images=[flat("blue")])
    merged = open_toy(tmp_path / "merged", budget="600KB", shrink=True)
    merged.merge(tmp_path / "m")
    merged.merge(tmp_path / "m")
    assert [len(each.examples) for each in merged.names()] == [1, 1]
    wider = open_toy(tmp_path / "merged", encoder=WiderEncoder())
    wider.reindex()
    assert (len(wider.search("Rex")), spans(wider.search("Tom"))) == (2, [(24, 28)])
    wider.store.database.run("UPDATE examples SET keys = x'00' WHERE name = 'Rex'")
    assert [each.repaired for each in wider.check()] == [True]
    assert [each.name for each in wider.names()] == ["Tom"]


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("the", {"after": 1, "before": 2}, "any question"),
        ("Tom", {}, "give an example"),
        ("Tom", {"after": 1, "before": 2, "wrong": True}, "right example first"),
        ("Tom", {"after": 1, "before": 2, "kind": "smell"}, "no kind"),
        ("Tom", {"after": 1, "before": 2, "kind": "sound"}, "no sound"),
        ("Tom", {"after": 500, "before": 502}, "nothing was recorded"),
        ("Rex", {"after": 1, "before": 2, "kind": "thing"}, "was taught as"),
        ("Rex", {"after": 10, "before": 14, "wrong": True}, "only example"),
    ],
)
def test_a_bad_lesson_changes_nothing(memory, name, given, cause):
    before = [memory.teach("Rex", after=10, before=14)]
    with pytest.raises(InputError, match=cause):
        memory.teach(name, **given)
    assert memory.names() == before


def test_the_command_teaches_lists_and_removes(toy_command, colours):
    Image.fromarray(flat("blue")).save("tom.png")
    toy_command("ingest", colours, "--memory", "m")
    toy_command("teach", "m", "Rex", "--source", colours.name, "--after", 10, "--before", 15)
    toy_command("teach", "m", "Tom", "--image", "tom.png")
    lines = "Rex (action)", "    [1] 00:10-00:15 of colours.mp4", "Tom (thing)", "    [2] a file"
    assert toy_command("teach", "m").out.splitlines() == list(lines)
    assert "at 00:20" in toy_command("search", "m", "Tom").out
    toy_command("teach", "m", "Rex", "--remove", "--example", 1)
    assert [e["name"] for e in json.loads(toy_command("teach", "m", "--json").out)["names"]] == [
        "Tom"
    ]


def test_a_sound_is_recognised_as_one_and_is_searched_asked_and_summarised(noisy):
    assert noisy.teach("the doorbell", after=5, before=7).kind == "sound"
    first, second = sorted(noisy.search("doorbell"), key=lambda each: each.time)
    assert spans([first, second]) == [(5, 7), (40, 42)] and first.tier == "sound"
    assert noisy.ask("How often did the doorbell ring?").answer.startswith("Twice")
    assert noisy.ask("Did you hear the doorbell?", after=50).answer.startswith("No, I did not hear")
    assert all(each.tier != "sound" for each in noisy.search("a red doorbell"))
    heard = [entry for chapter in noisy.summarize().chapters for entry in chapter.heard]
    assert [span for each in heard for span in each.spans] == [(5, 7), (40, 42)]
    noisy.forget(after=39, before=41)
    assert spans(noisy.search("doorbell")) == [(5, 7)]


def test_a_sound_file_teaches_a_memory_that_has_not_listened_yet(noisy, open_toy, tmp_path):
    memory = open_toy()
    memory.ingest(tmp_path / "hall.mkv")
    assert memory.store.sounds.between(1) == []
    memory.teach(
        "the buzzer", sounds=[write_sound(tmp_path / "b.wav", beeps(3, (1, 2), hertz=BUZZER))]
    )
    assert spans(memory.search("the buzzer")) == [(20, 22)]


@given(strategies.lists(strategies.integers(1, 99_999), max_size=5, unique=True))
def test_seconds_are_the_same_in_any_pieces_and_across_gaps(cuts):
    samples = beeps(12, (0.5, 2), (9, 10.5))
    edges = [0, *sorted(cuts), 140_000, len(samples)]
    pieces = [(a, samples[a:b]) for a, b in pairwise(edges) if samples[a:b].any()]
    whole, cut = (list(sounds_in(e, Pitches().encode_sound)) for e in ([(0, samples)], pieces))
    assert [each.start for each in cut] == [0, 1, 9, 10]
    assert np.allclose([e.embedding for e in cut], [e.embedding for e in whole])


def test_the_real_models_find_a_picture_and_a_sound(sample_memory, tmp_path):
    own, other = drawn_sound(1001, 4), drawn_sound(1002, 4)
    pause = np.zeros(6 * 16_000, np.float32)
    with Memory(overrides={"words.speech": False}) as memory:
        memory.merge(sample_memory.store.folder)
        memory.ingest(write_sound(tmp_path / "a.wav", np.hstack([other, pause, own / 2, pause])))
        memory.teach("the kettle", sounds=[write_sound(tmp_path / "b.wav", own[5000:])])
        assert 10 <= memory.visits("the kettle")[0].moment.time < 14
        bus = memory.search("a bus", source=SAMPLE.name)[0]
        (tmp_path / "bus.jpg").write_bytes(bus.jpeg)
        memory.teach("Zorp", images=[Image.open(tmp_path / "bus.jpg").crop((60, 120, 600, 340))])
        assert 10 <= memory.search("Zorp")[0].time < 15


def test_what_is_rare_stands_out_and_a_quiet_time_does_not(memory):
    assert spans(memory.unusual()) == [(10, 14), (24, 28), (38, 43)]
    assert memory.unusual(1)[0].start == 24
    assert memory.unusual(after=50) == [] != memory.unusual(after=50, always=True)
    answer = memory.ask("Did anything happen?")
    assert answer.answer.startswith("3 moments stand out:\n1. 00:10 to 00:14")
    assert memory.ask("Anything odd?", after=50).answer.startswith("Nothing stands out")


def test_a_loud_sound_in_a_still_picture_stands_out(noisy):
    assert spans(noisy.unusual()) == [(5, 7), (20, 22), (40, 42)]


@pytest.mark.parametrize(
    ("name", "text", "rest"),
    [
        ("my car", "Is my car here?", ""),
        ("my car", "the car in the snow", "snow"),
        ("my car", "a car", None),
        ("my car", "her car", None),
        ("my car", "When did the blue car arrive?", None),
        ("Penny", "a blue pen", None),
        ("Bill", "the electricity bill", None),
        ("Bill", "the man who greets Bill", "man greets"),
        ("Rex", "when did i last see rex", ""),
        ("Rex", "Rex's collar", "collar"),
        ("the gate opening", "opening the gate", ""),
        ("the gate opening", "the gate beside an open window", None),
        ("dog barking", "a dog barked", ""),
    ],
)
def test_a_name_is_meant_only_where_its_words_are_its_own(name, text, rest):
    assert rest_beside(name, text, False) == rest


def test_only_its_presence_is_answered_for_a_name(memory):
    memory.teach("Rex", after=10, before=14)
    for question in "Did Rex eat?", "Did anyone mention Rex?", "When does someone say Rex?":
        assert "twice" not in memory.ask(question).answer.lower()
    for question in "Did anything happen to the parcel?", "Did anything change?":
        assert memory.ask(question).plan.intent != "unusual"


def test_an_example_goes_with_the_keyframe_that_it_shows_and_no_merge_brings_it_back(
    memory, tmp_path
):
    memory.teach("the lawn", after=54, before=57)
    memory.teach("the lawn", after=10, before=14, wrong=True)
    memory.backup(tmp_path / "copy")
    memory.forget(after=43, before=45)
    memory.merge(tmp_path / "copy")
    assert memory.names() == [] and memory.store.names.total_bytes() == 0


def test_examples_cannot_fill_a_budget(open_toy):
    memory, random = open_toy(budget="600KB"), np.random.default_rng(0)
    memory.observe(flat("red"), 0)
    with pytest.raises(InputError, match="a fifth"):
        for number in range(20):
            memory.teach(f"thing{number}", images=[random.integers(0, 255, (200, 200, 3))])
    memory.observe(flat("blue"), 1)
    assert memory.search("blue")
