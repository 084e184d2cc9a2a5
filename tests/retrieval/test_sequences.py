import numpy as np
import pytest

from mmmem.qa.wording import steps_in
from tests.support import ScriptedLLM, flat


@pytest.fixture
def scenes(open_toy):
    memory = open_toy()
    colours = ["blue", "red", "white", "lime", "red", "blue", "white"]
    for second in range(70):
        memory.observe(flat(colours[second // 10]), second)
    return memory


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("red, then blue", (40, 60)),
        ("blue followed by red", (0, 20)),
        ("lime -> red -> blue", (30, 60)),
        ("red und dann blue", (40, 60)),
    ],
)
def test_one_thing_is_found_after_another(scenes, text, span):
    best = scenes.search(text)[0]
    assert (best.start, best.end) == span


def test_a_step_that_is_never_seen_leaves_the_whole_text(scenes):
    assert [each.start for each in scenes.search("lime, then yellow")] == [30]


def test_a_chain_does_not_join_two_streams(open_toy):
    memory = open_toy()
    memory.observe(flat("red"), 0, "one")
    memory.observe(flat("blue"), 5, "other")
    assert {each.source for each in memory.search("red, then blue")} == {"one", "other"}


@pytest.mark.parametrize("text", ["back then", "then", "a hen in a den", "Athens"])
def test_a_text_with_one_part_has_no_steps(text):
    assert steps_in(text) == []


class Judge(ScriptedLLM):
    def __init__(self, choice):
        super().__init__()
        self.choice = choice

    def label_scores(self, prompt, endings, labels):
        self.prompts.append([*prompt, *endings])
        return np.eye(len(labels))[[self.choice]]


def test_a_judge_reorders_the_peaks_or_refuses_them(scenes):
    scenes.models.video_llm = judge = Judge(1)
    assert [each.start for each in scenes.search("red")] == [10, 40]
    assert not judge.prompts
    assert [each.start for each in scenes.search("red", 1, judge=True)] == [40]
    assert sum(not isinstance(part, str) for part in judge.prompts[0]) == 2
    judge.choice = -1
    assert scenes.search("red", judge=True) == []
    assert scenes.search("red", judge=True, always=True)
