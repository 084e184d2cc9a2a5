import pytest
from PIL import Image

from mmmem import save_evidence
from mmmem.errors import InputError
from tests.support import COLOURS, ScriptedLLM, write_video


@pytest.fixture
def memory(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(colours, captions=False)
    return memory


def cited(answer):
    return [(moment.tier, moment.time) for moment in answer.evidence]


def test_only_the_evidence_is_captioned_and_that_is_kept(memory):
    pieces = []
    answer = memory.ask("What is blue?", on_text=pieces.append)
    assert cited(answer) == [("episodic", 20)]
    assert pieces == [answer.answer]
    assert answer.evidence[0].text == "Something blue."
    assert memory.info().captions == 1


def test_the_present_is_the_last_frame_seen(memory):
    assert cited(memory.ask("What is there now?")) == [("spatial", 44.8)]


def test_a_thing_that_is_gone_is_shown_where_it_was_seen_last(memory):
    assert cited(memory.ask("Where is the lime now?")) == [("spatial", 44.8), ("episodic", 10)]
    assert cited(memory.ask("Is it red now?")) == [("spatial", 44.8)]


def test_dates_outrank_the_order_of_ingest(open_toy, tmp_path):
    memory = open_toy()
    for colour, day in ("red", "2026-05-02"), ("blue", "2026-05-01"):
        memory.ingest(write_video(tmp_path / f"{colour}.mp4", [(colour, 2)]), start=day)
    assert memory.ask("Which came first?", ["red", "blue"]).evidence[0].source == "blue.mp4"
    assert memory.ask("What is happening now?").evidence[0].source == "red.mp4"


def test_nothing_after_a_time_filter_is_shown(memory):
    assert cited(memory.ask("What is there now?", before=15)) == [("spatial", 10)]
    assert cited(memory.ask("Summarise it.", before=15)) == [("abstract", 0), ("abstract", 10)]


def test_the_whole_is_covered_across_streams(open_toy, tmp_path):
    memory = open_toy(overrides={"answer.coverage_frames": 4, "gate.frame_change": 0})
    memory.ingest(write_video(tmp_path / "a.mp4", [(colour, 20) for colour in COLOURS[:2]]))
    memory.ingest(write_video(tmp_path / "b.mp4", [(colour, 9) for colour in COLOURS[2:4]]))
    evidence = memory.ask("What is this video about?").evidence
    spans = [(moment.source, moment.start, moment.end) for moment in evidence]
    assert spans == [("a.mp4", 0, 20), ("a.mp4", 20, 40), ("b.mp4", 0, 9), ("b.mp4", 9, 18)]


def test_it_abstains_on_an_open_question_and_always_chooses_among_options(memory, open_toy):
    for asked in memory, open_toy():
        answer = asked.ask("What is yellow?")
        assert (answer.abstained, answer.choice, answer.evidence) == (True, None, [])
        answer = asked.ask("What is yellow?", ["a bus", "a duck"])
        assert (answer.abstained, answer.choice, answer.answer) == (False, 1, "a duck")


def test_the_fast_preset_writes_no_captions(open_toy, colours):
    video_llm = ScriptedLLM()
    memory = open_toy(video_llm=video_llm)
    memory.ingest(colours)
    memory.ask("What is blue?")
    assert (len(video_llm.prompts), memory.info().captions) == (1, 0)


@pytest.mark.parametrize(
    "arguments", [(" \n",), ("Why?", ["a", ""]), ("Why?", "ab"), ("Why?", ["a"] * 27)]
)
def test_wrong_questions(memory, arguments):
    with pytest.raises(InputError):
        memory.ask(*arguments)


def test_evidence_is_saved_as_pictures_and_a_sheet(memory, tmp_path):
    evidence = memory.ask("Summarise it.").evidence
    sheet = save_evidence(evidence, tmp_path / "out", "Q: " + "long " * 500)
    names = sorted(file.name for file in sheet.parent.iterdir())
    assert names == ["01_00-00.jpg", "02_00-10.jpg", "03_00-20.jpg", "04_00-40.jpg", "sheet.jpg"]
    assert Image.open(tmp_path / "out/03_00-20.jpg").getpixel((9, 9))[2] > 240
    assert Image.open(sheet).width > 900


@pytest.mark.parametrize(
    ("question", "options", "time"),
    [
        ("Which of these comes first?", ["blue", "yellow", "lime"], 10),
        ("Which of these comes last?", ["lime", "blue", "yellow"], 20),
        ("Which of these lasts longest?", ["lime", "blue"], 20),
        ("Which of these appears?", ["yellow", "lime"], 10),
        ("What comes after lime?", [], 20),
        ("What comes before blue?", [], 10),
        ("What comes after lime?", ["red", "yellow"], 40),
        ("What comes before red?", [], 20),
    ],
)
def test_order_is_worked_out_by_the_memory(memory, question, options, time):
    assert memory.ask(question, options).evidence[0].time == time


def test_an_order_of_steps_is_chosen_by_their_times(memory):
    options = ["Blue, then lime, then red.", "Red --> lime --> blue", "lime; red; blue"]
    assert memory.ask("In which order do these appear?", options).choice == 1


def test_a_tier_can_be_switched_off(open_toy, colours):
    memory = open_toy(overrides={"answer.recent_frames": 0})
    memory.ingest(colours)
    assert cited(memory.ask("Is it blue now?")) == [("episodic", 20)]
