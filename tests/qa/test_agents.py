import numpy as np
import pytest

from tests.support import COLOURS, ColourEncoder, ScriptedLLM, text_of, write_video

OPTIONS = ["a goose", "a duck"]


class Doubter(ScriptedLLM):
    """Is sure that it is a duck once it has seen or read of something cyan."""

    def __init__(self, says=()):
        super().__init__()
        self.says = list(says)

    def generate(self, prompt, max_tokens, on_text=None):
        if "Reply with" in prompt[-1]:
            return self.says.pop(0)
        return super().generate(prompt, max_tokens, on_text)

    def label_scores(self, prompt, endings, labels):
        self.prompts.append(prompt)
        pictures = [part for part in prompt if not isinstance(part, str)]
        keys = ColourEncoder().encode_pictures(pictures)[0] if pictures else np.zeros((1, 9))
        knows = keys[:, COLOURS.index("cyan")].any() or "cyan" in text_of(prompt)
        return np.array([[9.0 * knows * (f"{x}. a duck" in e) for x in labels] for e in endings])


@pytest.fixture
def pond(open_toy, tmp_path):
    video = write_video(tmp_path / "pond.mp4", [("red", 5), ("cyan", 2), ("blue", 30), ("lime", 9)])

    def open_memory(preset, says=(), **overrides):
        settings = {f"agent.{key}": value for key, value in overrides.items()}
        memory = open_toy(preset=preset, video_llm=Doubter(says), overrides=settings)
        memory.ingest(video, captions=False)
        return memory

    return open_memory


def test_it_looks_again_until_it_is_sure(pond):
    memory = pond("fast", frames=1)
    assert (plain := memory.ask("Which bird is by the red boat?", OPTIONS)).trace == []
    answer = memory.ask("Which bird is by the red boat?", OPTIONS, rounds=5)
    assert (plain.answer, answer.answer) == ("a goose", "a duck")
    assert [(step.answer, step.confidence) for step in answer.trace] == [
        ("a goose", 0.5),
        ("a duck", 1),
    ]
    assert [[each.time for each in step.found] for step in answer.trace] == [[0], [5]]
    assert answer.to_json()["trace"][1]["looked_for"].endswith("the red boat")


def test_rounds_are_bounded(pond):
    answer = pond("fast", frames=1, confidence=1).ask("Which is red?", ["a", "b"], rounds=2)
    assert [len(step.found) for step in answer.trace] == [1, 1]


def test_a_large_model_judges_and_plans_in_words(pond):
    memory = pond(
        "fast", ["1", "something lime", "I would say 3."], in_words=True, rounds=3, frames=1
    )
    trace = memory.ask("Is anything red?").trace
    assert [(step.looked_for, step.confidence) for step in trace] == [
        ("Is anything red?", 0),
        ("something lime", 1),
    ]
    assert trace[1].found[0].time == 37


@pytest.mark.parametrize(("preset", "rounds"), [("langrepo", 1), ("videoagent", 2), ("drvideo", 1)])
def test_the_text_presets_answer_from_captions_alone(pond, preset, rounds):
    memory = pond(preset)
    answer = memory.ask("Which bird is cyan?", OPTIONS)
    assert (answer.answer, len(answer.trace)) == ("a duck", rounds)
    assert all(isinstance(part, str) for part in memory.models.video_llm.prompts[-1])
    assert any(5 <= each.time < 7 and each.jpeg for each in answer.evidence)


def test_llovi_summarises_page_by_page_with_the_question(pond):
    memory = pond("llovi", characters=200)
    memory.models.video_llm.replies = {colour: f"{colour} " * 15 for colour in COLOURS[:5]}
    memory.ask("Which bird is it?", OPTIONS)
    *_, first, second, joined, answered = map(text_of, memory.models.video_llm.prompts)
    assert all(each.endswith("question: Which bird is it?") for each in (first, second, joined))
    assert ("cyan" in first, "lime" in second) == (True, True)
    assert (joined.count("Something black"), answered.count("Something black")) == (2, 1)


@pytest.mark.parametrize("preset", ["llovi", "langrepo", "videoagent", "drvideo"])
def test_an_empty_memory_has_seen_nothing(open_toy, preset):
    assert open_toy(preset=preset).ask("Who came?").abstained
