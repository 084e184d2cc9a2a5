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
    ],
    "moment": [
        "What colour was the boat?",
        "What is at the end of the garden?",
        "What is the first car to arrive?",
        "What is the snowman wearing?",
        "What is the book about?",
        "What happens to the cake?",
    ],
}


@pytest.mark.parametrize(
    ("expected", "question"), [(way, each) for way, some in QUESTIONS.items() for each in some]
)
def test_route(expected, question):
    assert route(question) == expected
