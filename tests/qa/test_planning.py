import json
import sys
from dataclasses import replace

import pytest

from mmmem import QuestionPlan
from mmmem.backends.models import shared_event_planner, shared_planner
from mmmem.backends.planner import EventPlanner, Planner
from mmmem.errors import InputError
from tests.support import ROOT, run_python, write_video


@pytest.fixture
def memory(open_toy, colours):
    memory = open_toy()
    memory.ingest(colours)
    return memory


@pytest.mark.parametrize("is_english", [True, False])
def test_it_reads_questions_that_were_written_apart_from_its_training(is_english, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "scripts"), *sys.path])
    import train_planner

    examples = list(train_planner.read_examples(ROOT / "tests/qa/held_out_questions", Planner))
    own = [each for each in examples if each.labels["is_english"] == is_english]
    scores = train_planner.accuracies(shared_planner(), own)
    assert min(scores[name] for name in examples[0].labels) >= 0.92, scores
    assert min(scores[name] for name in ("subjects", "events", "videos")) >= 0.72, scores


def test_the_event_planner_reads_questions_that_were_written_apart(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "scripts"), *sys.path])
    import train_planner

    folder = ROOT / "tests/qa/held_out_event_questions"
    examples = list(train_planner.read_examples(folder, EventPlanner))
    assert train_planner.accuracies(shared_event_planner(), examples)["intent"] >= 0.92


def test_its_script_trains_it(tmp_path):
    (tmp_path / "en.txt").write_text(
        "when last: When did I see [s my keys]?\nsummary: Sum up.\n" * 8
    )
    (tmp_path / "held").mkdir()
    for language in "en", "de":
        (tmp_path / f"held/{language}.txt").write_text("summary: Sum up.\n")
    folders = "--questions", tmp_path, "--held-out", tmp_path / "held"
    done = run_python("scripts/train_planner.py", tmp_path / "out", *folders, "--epochs", 12)
    assert "English, 1 questions: {'intent': 1.0" in done.stdout, done.stderr
    assert (tmp_path / "out").stat().st_size > 1e6


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who is looking after the baby?", {"intent": "detail", "after": None}),
        ("What is the main subject of the painting?", {"intent": "detail"}),
        ("What colour is the speaker's shirt?", {"channel": None}),
        ("How many people came after the van left?", {"intent": "count", "after": "the van left"}),
        ("What happens between 0:10 and 0:30?", {"since": 10, "until": 30, "after": None}),
        ("Was passiert zwischen 0:10 und 0:30?", {"since": 10, "until": 30, "is_english": False}),
        ("¿Qué se ve en el 0:25?", {"since": 25, "during": None}),
        ("Summarize colours.mp4", {"intent": "summary", "videos": ("colours.mp4",)}),
    ],
)
def test_plans(memory, question, expected):
    plan = memory.ask(question).plan
    assert {name: getattr(plan, name) for name in expected} == expected


def test_the_last_seconds_are_those_of_the_video_that_is_named(memory, tmp_path):
    memory.ingest(write_video(tmp_path / "short.mp4", [("cyan", 12)]))
    plan = memory.ask("In colours.mp4, what happens in the last 10 seconds?").plan
    assert (plan.since, plan.videos) == (35, ("colours.mp4",))


def test_options_that_are_times_ask_when(memory):
    assert memory.ask("Where is the lime thing?", ["0:02", "0:15", "0:30"]).answer == "0:15"


def test_a_plan_can_be_replaced(memory):
    first = memory.ask("What is blue?")
    changed = replace(first.plan, intent="when", subjects=("lime",))
    for plan in changed, json.dumps(changed.to_json()):
        answer = memory.ask("What is blue?", plan=plan)
        assert answer.answer == "From 00:10 to 00:20."
        assert answer.plan.found[0] == "'lime' is at 00:10"


@pytest.mark.parametrize(
    "plan",
    ["{", '{"intent": "dance"}', '{"subject": "a"}', '{"subjects": [" "]}', QuestionPlan(pick="x")],
)
def test_a_wrong_plan_gets_one_line(memory, plan):
    with pytest.raises(InputError, match="plan") as error:
        memory.ask("What is blue?", plan=plan)
    assert len(str(error.value).splitlines()) == 1


def test_the_command_takes_the_plan_that_it_explains(toy_command, tmp_path):
    video = write_video(tmp_path / "a.mp4", [("red", 5), ("blue", 5)])
    printed = toy_command("ask", video, "When is something blue shown?", "--explain").out
    plan = printed.partition("\nPlan: ")[2].splitlines()[0]
    assert printed.startswith("From 00:05 to 00:10.") and "is at 00:05" in printed
    again = toy_command("ask", video, "When?", "--plan", plan.replace("blue", "red")).out
    assert again.startswith("From 00:00 to 00:05.")
