import pytest

from mmmem.qa.routing import route

QUESTIONS = {
    "present": [
        "What is happening now?",
        "What's going on?",
        "What is at the end of the video?",
        "Who is in the last scene?",
        "How does the clip end?",
        "At the end, what is on the table?",
    ],
    "opening": ["What is shown at the beginning?", "How does this video start?"],
    "whole": [
        "What is this video about?",
        "Summarise the recording.",
        "Describe the video in one sentence.",
        "What happens in this video?",
        "What kind of video is this?",
        "What's in this video?",
        "What is going on in this video?",
        "What is the topic of this video?",
        "What is the video about? Answer briefly.",
    ],
    "moment": [
        "What colour was the boat?",
        "What is at the end of the garden?",
        "What is the first car to arrive?",
        "What is the snowman wearing?",
        "What is the book about?",
        "What happens to the cake?",
        "What does the man do when it starts to rain?",
        "Who is standing near the start line?",
        "What is the first thing the chef adds to the pan?",
        "What is the woman doing at the moment the glass breaks?",
        "What is the overall colour of the boat?",
    ],
}


@pytest.mark.parametrize(
    ("expected", "question"), [(way, each) for way, some in QUESTIONS.items() for each in some]
)
def test_route(expected, question):
    assert route(question).way == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which of these comes first in the video?", "first option"),
        ("Which event happens last?", "last option"),
        ("Which scene lasts the longest?", "longest option"),
        ("Which of the following is shown?", "any option"),
        ("Which of these doesn't appear?", "each option"),
        ("Which bottle is lifted first?", "moment"),
        ("What is in the last scene?", "present"),
        ("What is the video about?", "whole"),
        ("What does the cook do after washing up?", "moment"),
    ],
)
def test_options_are_searched_when_the_question_names_nothing(question, expected):
    assert route(question, ["a cat", "a dog"]).way == expected


def test_what_to_search_for():
    assert route("What is shown right before the scene with a Red boat?") == (
        "before",
        ["a red boat"],
    )
    assert route("In which order?", ["a cat, then a dog -> a hen", "other"]).texts == [
        "a cat",
        "a dog",
        "a hen",
    ]
