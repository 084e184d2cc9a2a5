"""The real reranker and reader, which stand in for a small video-LLM on words."""

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from mmmem import load_settings
from mmmem.backends.hub import fetch
from mmmem.backends.models import PLANNER_BASE, shared_bert
from mmmem.backends.sentences import Reader
from tests.support import ScriptedLLM, write_subtitles, write_video


class Inventing(ScriptedLLM):
    name = "a SmolVLM"


@pytest.fixture
def lesson(open_toy, tmp_path):
    video = write_subtitles(
        write_video(tmp_path / "bread.mp4", [("red", 20), ("blue", 20)]),
        (1, 4, "Today we are baking a simple loaf of bread, and I keep the yeast in the pantry."),
        (5, 8, "Put 500 grams of flour into a large bowl."),
        (9, 12, "The flour should be fresh, because old flour makes the bread bitter."),
        (14, 18, "Knead the dough until it stops sticking to your hands."),
        (22, 26, "Bake it for 35 minutes on the lowest shelf."),
    )
    replies = {"red": "He adds 2 teaspoons. He then stirs it.", "blue": "It is blue. It is round."}
    memory = open_toy(preset="default", video_llm=Inventing(replies))
    memory.models.sentence_encoder = shared_bert(PLANNER_BASE)
    memory.ingest(video, captions=False)
    return memory


@pytest.mark.parametrize(
    ("question", "answer", "time"),
    [
        ("How much flour goes into the bowl?", "500 grams.", 5),
        ("how long do I bake the bread", "35 minutes.", 22),
        ("Why should the flour be fresh?", "makes the bread bitter", 9),
    ],
)
def test_the_answer_is_a_span_with_its_quotation(lesson, question, answer, time):
    result = lesson.ask(question)
    assert answer in result.answer.splitlines()[0]
    assert (result.evidence[0].start, result.abstained) == (time, False)
    assert result.evidence[0].text in result.answer
    assert not lesson.models.video_llm.prompts


@pytest.mark.parametrize("question", ["How much sugar does he add?", "How old does he say he is?"])
def test_what_is_never_said_is_not_invented(lesson, question):
    result = lesson.ask(question)
    assert result.abstained and "teaspoons" not in result.answer


def test_a_later_note_replaces_what_was_said(lesson):
    lesson.note("I now keep the yeast in the fridge.", 30)
    assert "fridge" in lesson.ask("Where do I keep the yeast?").answer


def test_a_small_model_stops_after_its_answer(lesson):
    assert lesson.ask("What shape is the blue thing?").answer == "It is blue."


def test_the_reader_agrees_with_transformers():
    checkpoint = fetch(load_settings().answer.reader)
    question, text = "Who rings?", "At noon the postman rings twice."
    tokens = AutoTokenizer.from_pretrained(checkpoint.folder)(question, text, return_tensors="pt")
    with torch.no_grad():
        theirs = AutoModelForQuestionAnswering.from_pretrained(checkpoint.folder)(**tokens)
    margin = sum(each.max() - each[0, 0] for each in (theirs.start_logits, theirs.end_logits))
    first, last, ours = Reader(checkpoint).span(question, text)
    assert "postman" in text[first:last] and ours == pytest.approx(float(margin), abs=0.01)
