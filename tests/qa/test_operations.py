"""What the memory computes for a plan. The plans are given, so none rests on the planner."""

import numpy as np
import pytest

from mmmem import QuestionPlan
from mmmem.errors import InputError
from tests.support import write_subtitles, write_video


@pytest.fixture
def memory(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(colours)
    memory.models.video_llm.prompts.clear()
    return memory


@pytest.fixture
def folder(heard, tmp_path):
    heard.ingest(write_video(tmp_path / "pond_day_2.mp4", [("cyan", 8), ("yellow", 4)]))
    lesson = write_subtitles(
        write_video(tmp_path / "0042.mp4", [("white", 30)]),
        (0, 5, "Hello everybody, and welcome to my little kitchen."),
        (6, 11, "Crack the eggs into a bowl."),
        (12, 17, "Then whisk the eggs for a minute."),
        (18, 23, "Pour the eggs into the hot pan."),
        (24, 29, "Thank you so much for watching, and goodbye."),
    )
    heard.ingest(lesson)
    return heard


def run(memory, intent, *subjects, options=None, **fields):
    return memory.ask("Well?", options, plan=QuestionPlan(intent, subjects, **fields))


@pytest.mark.parametrize(
    ("intent", "subjects", "fields", "told"),
    [
        ("when", ["lime"], {}, "From 00:10 to 00:20."),
        ("when", ["red"], {"pick": "first"}, "First seen at 00:00."),
        ("when", ["red"], {"pick": "last"}, "Last seen at 00:45."),
        ("when", ["red"], {"after": "lime"}, "From 00:40 to 00:45."),
        ("when", ["yellow"], {}, "I did not see that."),
        ("frequency", ["red"], {}, "Twice:\n1. 00:00 to 00:10\n2. 00:40, and there at the last"),
        ("frequency", ["red"], {"before": "blue"}, "Once:\n1. 00:00 to 00:10"),
        ("frequency", ["lime"], {"after": "cyan"}, 'I did not find "cyan". In all of it: Once'),
        ("describe", [], {"after": "cyan"}, "I did not see that."),
        ("duration", ["blue"], {}, "About 20 seconds, from 00:20 to 00:40."),
        ("duration", ["red"], {}, "About 15 seconds in all:\n1. 00:00 to 00:10\n2. 00:40 to"),
        ("duration", [], {}, "About 45 seconds"),
        ("duration", ["lime", "blue"], {"pick": "most"}, "Blue: blue 20 seconds, lime 10"),
        ("order", ["blue", "lime"], {"pick": "first"}, "Lime. Lime at 00:10, then blue at 00:20."),
        ("order", ["cyan", "blue", "lime"], {}, "Lime at 00:10, then blue at 00:20. I did not see"),
        ("absent", ["lime", "cyan", "red"], {}, "I did not see cyan."),
        ("check", ["blue"], {"before": "lime"}, "I did not see that."),
        ("describe", [], {"since": 5, "until": 35}, "00:05 Something red.\n00:10 Something lime."),
    ],
)
def test_the_memory_states_it(memory, intent, subjects, fields, told):
    assert run(memory, intent, *subjects, **fields).answer.startswith(told)
    assert memory.models.video_llm.prompts == []


@pytest.mark.parametrize(
    ("intent", "subjects", "fields", "options"),
    [
        ("when", ["blue"], {}, ["Around 0:25", "0:05", "In the first 5 seconds", "After 43 s"]),
        ("when", ["lime"], {}, ["Between 8 and 18 seconds", "At 0:02", "At 0:33"]),
        ("duration", ["blue"], {}, ["Twenty seconds", "Half an hour", "2 minutes", "3 s"]),
        ("duration", ["blue"], {}, ["Unos 20 segundos", "Unos 20 minutos", "Unos 3 segundos"]),
        ("frequency", ["red"], {}, ["Twice", "Never", "Just once", "5"]),
        ("frequency", ["red"], {}, ["Deux", "Aucune", "Quatre", "Six"]),
        ("duration", [], {"pick": "least"}, ["lime", "blue", "yellow"]),
        ("order", [], {"pick": "last"}, ["blue", "lime", "yellow"]),
        ("order", [], {}, ["Red, lime, blue", "Lime, red, blue", "Blue, lime, red"]),
        ("order", ["blue", "lime"], {}, ["After", "Before"]),
        ("absent", [], {}, ["yellow", "red", "blue"]),
        ("check", [], {}, ["lime", "yellow", "cyan"]),
        ("describe", [], {"after": "lime"}, ["blue", "red", "yellow"]),
        ("describe", [], {"before": "blue"}, ["lime", "red", "yellow"]),
    ],
)
def test_it_chooses_the_option(memory, intent, subjects, fields, options):
    right, *wrong = options
    assert run(memory, intent, *subjects, options=[*wrong, right], **fields).answer == right


def test_no_time_is_stated_for_what_the_model_does_not_see(memory):
    memory.models.video_llm.label_scores = lambda *_: np.log([[0.9, 0.1]])
    assert run(memory, "when", "lime").abstained


def test_a_change_is_shown_at_both_times(memory):
    assert [each.time for each in run(memory, "change", "red").evidence] == [0, 40]


def test_an_unsure_plan_also_gets_the_models_answer(memory):
    answer = run(memory, "when", "lime", confidence=0.4)
    assert answer.answer == "Something lime.\nFrom 00:10 to 00:20."


def test_a_language_that_the_model_cannot_write_gets_quotations(heard):
    heard.models.video_llm.name = "SmolVLM2"
    assert run(heard, "detail", "blue", is_english=False).answer == "00:20 Something blue."
    answer = run(heard, "detail", "password", channel="said", is_english=False)
    assert answer.answer == '00:25 "The password is xylophone."'


@pytest.mark.parametrize(("reply", "is_kept"), [("It is xylophone.", True), ("It is 1234.", False)])
def test_a_small_models_reply_must_be_in_its_quotations(heard, reply, is_kept):
    heard.models.video_llm.name, heard.models.video_llm.replies["black"] = "SmolVLM2", reply
    heard.models.readers = None
    answer = run(heard, "detail", "password", channel="said").answer
    assert answer == f"{reply}\n" * is_kept + '00:25 "The password is xylophone."'


@pytest.mark.parametrize(
    ("video", "source"),
    [
        ("POND_DAY_2.mp4", "pond_day_2.mp4"),
        ("the pond video", "pond_day_2.mp4"),
        ("the cyan clip", "pond_day_2.mp4"),
        ("the eggs video", "0042.mp4"),
    ],
)
def test_a_video_is_named_by_its_file_or_its_subject(folder, video, source):
    assert {each.source for each in run(folder, "summary", videos=(video,)).evidence} == {source}


def test_a_file_that_is_not_there_is_named(folder):
    with pytest.raises(InputError, match=r"did you mean 'colours\.mp4'"):
        run(folder, "summary", videos=("colors.mp4",))


def test_which_video(folder):
    assert run(folder, "video", "yellow").answer == "pond_day_2.mp4, at 00:08."
    assert run(folder, "video", "whisk").answer == "0042.mp4, at 00:12."
    assert run(folder, "video", "yellow", options=["colours", "pond_day_2"]).choice == 1
    assert run(folder, "video", pick="most").answer.startswith("colours.mp4")


def test_which_videos_lists_each_that_matches(folder, tmp_path):
    talk = write_video(tmp_path / "talk.mp4", [("white", 5)])
    folder.ingest(write_subtitles(talk, (1, 3, "My bicycle in the shed has a yellow bell.")))
    answer = folder.ask("Which clips have yellow?", plan=QuestionPlan("video", ("yellow",)))
    assert {each.source for each in answer.evidence} == {"pond_day_2.mp4", "talk.mp4"}


def test_each_video_gets_a_line(folder):
    lines = run(folder, "summary").answer.splitlines()
    assert [line.split()[0] for line in lines] == ["colours.mp4", "pond_day_2.mp4", "0042.mp4"]
    assert lines[1] == "pond_day_2.mp4 (12 seconds): Something cyan."
    assert "eggs" in lines[2]


def test_steps_are_the_instructions_with_their_times(folder):
    assert run(folder, "steps", "eggs").answer.splitlines() == [
        '00:06 "Crack the eggs into a bowl."',
        '00:12 "Then whisk the eggs for a minute."',
        '00:18 "Pour the eggs into the hot pan."',
    ]


def test_a_span_is_read_with_its_speech(heard):
    assert run(heard, "describe", since=10, until=30).answer.splitlines() == [
        "00:10 Something lime.",
        '00:12 "We bought an automobile yesterday."',
        '00:14 "It cost a fortune."',
        "00:20 Something blue.",
        '00:25 "The password is xylophone."',
    ]


def test_a_file_is_known_without_its_suffix(folder):
    answer = folder.ask("what's pond_day_2 about?")
    assert {each.source for each in answer.evidence} == {"pond_day_2.mp4"}


def test_a_span_of_a_named_video_is_a_filter(folder):
    answer = folder.ask("What happens in the last 3 seconds of the pond video?")
    assert (answer.plan.since, answer.answer) == (9, "Something yellow.")
