import pytest

from tests.support import text_of, write_video


def test_follow_ups(heard):
    chat, prompts = heard.chat(), heard.models.video_llm.prompts
    script = [
        ("How big is the lime thing?", "Something lime."),
        ("Is it heavy?", "Something lime."),
        ("When was that?", "At 00:10 of colours.mp4."),
        ("What happened after that?", "Something blue."),
        ("And then?", "Something red."),
        ("What came before that?", "Something blue."),
        ("How big is the lime thing?", "Something lime."),
        ("And the blue thing?", "Something blue."),
        ("Is anything red?", "Something red."),
    ]
    for number, (question, answer) in enumerate(script):
        assert chat.ask(question).answer == answer, question
        if number == 1:
            assert "How big is the lime thing?\nAnswer: Something lime." in text_of(prompts[-1])
    assert chat.turns[-2].question == "How big is the blue thing?"


@pytest.mark.parametrize(
    ("question", "stays"),
    [
        ("Why?", True),
        ("What colour?", True),
        ("Is it near the tree?", True),
        ("Is the blue thing big?", False),
        ("What did they say at 0:14?", False),
        ("How many people are there?", False),
        ("Is there snow?", False),
        ("Who is speaking?", False),
        ("Does it ever rain?", False),
    ],
)
def test_a_new_question_leaves_the_last_evidence(heard, question, stays):
    chat = heard.chat()
    first = chat.ask("What is lime?")
    assert (chat.ask(question).evidence is first.evidence) == stays


@pytest.mark.parametrize(
    "question",
    [
        "When did {} come in?",
        "Is {} red?",
        "Is {} on the water?",
        "Where was {}?",
        "Is there {}?",
        "What colour is {}?",
    ],
)
def test_the_same_is_asked_of_another_thing(heard, question):
    chat = heard.chat()
    chat.ask(question.format("the sailing boat"))
    assert "the bus" in chat.ask("And the bus?").plan.subjects[0]
    assert chat.turns[-1].question == question.format("the bus")


def test_a_follow_up_with_a_subject_of_its_own_adds_evidence(heard):
    chat = heard.chat()
    chat.ask("How big is the lime thing?")
    assert chat.ask("Where did he put the spare key?").evidence[0].time == 41


def test_a_question_that_names_another_file_leaves_the_last_evidence(heard, tmp_path):
    heard.ingest(write_video(tmp_path / "pond.mp4", [("cyan", 5)]))
    chat = heard.chat()
    chat.ask("How big is the lime thing?")
    assert {each.source for each in chat.ask("What is in pond.mp4?").evidence} == {"pond.mp4"}


def test_a_follow_up_keeps_to_the_users_filters(heard):
    chat = heard.chat(after=10, before=40)
    chat.ask("How big is the blue thing?")
    assert chat.ask("What came before that?").answer == "Something lime."
    assert chat.ask("What came before that?").abstained


def test_what_was_said_next(heard):
    chat = heard.chat()
    chat.ask("What is said about the password?")
    assert [each.time for each in chat.ask("What did they say next?").evidence] == [41]


def test_forgetting_ends_the_conversation(heard):
    chat = heard.chat()
    chat.ask("What is said about the password?")
    heard.forget(after=20, before=30)
    (prompts := heard.models.video_llm.prompts).clear()
    chat.ask("Spell it?")
    assert not any("password" in text_of(prompt) for prompt in prompts)
    assert len(chat.turns) == 1


def test_what_a_chat_cites_counts_as_used(open_toy, colours):
    memory = open_toy(budget="50MB")
    memory.ingest(colours)
    cited = memory.chat().ask("What is blue?").evidence
    used = memory.store.database.run("SELECT id FROM keyframes WHERE uses")
    assert {keyframe for (keyframe,) in used} == {moment.keyframe for moment in cited} != set()
