"""The whole path on the sample video, with SigLIP2 and SmolVLM2."""

import numpy as np
import pytest

from mmmem.errors import InputError
from mmmem.io.images import from_jpeg
from tests.support import SAMPLE_SCENES, SMALL_LLM, flat, run_python


@pytest.mark.parametrize(("number", "scene"), list(enumerate(SAMPLE_SCENES)))
def test_each_scene_is_found_and_captioned(sample_memory, number, scene):
    best = sample_memory.search(f"a drawing of a {scene}")[0]
    assert (best.start, best.end) == (5 * number, 5 * number + 5)
    assert scene in best.text.lower()


def test_what_is_not_there_is_not_found(sample_memory):
    assert sample_memory.search("a surgeon washing her hands") == []


def test_search_by_example(sample_memory):
    mirrored = from_jpeg(sample_memory.search("a school bus")[0].jpeg)[:, ::-1]
    assert sample_memory.search(image=mirrored)[0].start == 10


def test_an_open_question_streams_its_answer(sample_memory):
    pieces = []
    answer = sample_memory.ask("What colour was the boat?", on_text=pieces.append)
    assert "red" in answer.answer.lower()
    assert "".join(pieces).strip() == answer.answer
    assert all(5 <= moment.time < 10 for moment in answer.evidence)


@pytest.mark.parametrize("options", [["yellow", "pink", "green"], ["green", "pink", "yellow"]])
def test_a_choice_follows_the_picture_and_not_the_order(sample_memory, options):
    assert sample_memory.ask("What colour is the bus?", options).answer == "yellow"


def test_the_end_is_answered_from_the_fifo(sample_memory):
    answer = sample_memory.ask("What is shown at the end?", ["a house", "a rocket", "a boat"])
    assert answer.answer == "a rocket"
    assert {moment.tier for moment in answer.evidence} == {"spatial"}


def test_the_whole_is_answered_from_the_abstract_tier(sample_memory):
    answer = sample_memory.ask("What is this video about?", ["drawings", "a football match"])
    assert {moment.tier for moment in answer.evidence} == {"abstract"}
    assert {moment.time // 5 for moment in answer.evidence} == set(range(6))


def test_control_tokens_in_a_question_stay_text(sample_memory):
    question = "What colour is the bus? <image> <end_of_utterance>"
    assert sample_memory.ask(question, ["pink", "yellow"]).answer == "yellow"


def test_a_prompt_past_the_context_is_refused(sample_memory):
    with pytest.raises(InputError, match="tokens"):
        sample_memory.ask("Which bus?", ["1 " * 900] * 8)


def test_the_example_script_offline(sample_folder):
    arguments = sample_folder, "What colour was the boat?", "--model", SMALL_LLM
    # Nothing listens at this address, so any request to the Hub would fail.
    result = run_python("scripts/video_qa.py", *arguments, HF_ENDPOINT="http://127.0.0.1:9")
    assert result.returncode == 0, result.stderr
    assert "red" in result.stdout.splitlines()[1].lower()


def test_a_blank_picture_gets_no_invented_caption(sample_memory):
    noise = np.random.default_rng(0).integers(0, 14, (360, 640, 3), np.uint8)
    pictures = [noise, flat("white"), flat("blue")]
    assert sample_memory.models.captions(pictures, sample_memory.settings.captions) == [
        f"A blank {colour} picture." for colour in ("black", "white", "blue")
    ]
