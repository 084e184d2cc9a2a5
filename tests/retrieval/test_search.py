import numpy as np
import pytest

from mmmem.errors import InputError
from tests.support import COLOURS, ColourEncoder, ScriptedLLM, flat, write_video


@pytest.fixture
def memory(open_toy, colours):
    captions = {"red": "A dog lies on a sofa.", "lime": "A dog swims in a café's pool."}
    memory = open_toy(preset="default", video_llm=ScriptedLLM(captions))
    memory.ingest(colours, start="2026-05-01T12:00Z")
    return memory


def spans(moments):
    return [(moment.start, moment.end) for moment in moments]


def test_neighbouring_hits_are_one_moment(open_toy, colours):
    memory = open_toy(overrides={"gate.frame_change": 0, "episodic.longest_seconds": 4})
    memory.ingest(colours)
    assert spans(memory.search("red")) == [(0, 10), (40, 45)]
    assert spans(memory.search(image=flat("blue"))) == [(20, 40)]


def test_no_match_is_empty_unless_always(memory):
    assert memory.search("yellow") == memory.search(image=flat("yellow")) == []
    assert memory.search("yellow", always=True)


def test_time_filters_cut_moments(memory):
    assert spans(memory.search("red", after=10)) == [(40, 45)]
    assert spans(memory.search("red", before="0:40")) == [(0, 10)]
    (moment,) = memory.search("blue", after="2026-05-01T12:00:25Z", before=30)
    assert (moment.start, moment.time, moment.end) == (25, 25, 30)
    assert memory.search("red", after=100, always=True) == []


def test_source_and_date_filters(memory, tmp_path, caplog):
    other = write_video(tmp_path / "other.mp4", [("red", 3)])
    memory.ingest(other)
    assert len(memory.search("red")) == 3
    assert spans(memory.search("red", source="other.mp4")) == [(0, 3)]
    assert spans(memory.search("red", source=str(other))) == [(0, 3)]
    assert len(memory.search("red", after="2026-05-01T00:00Z")) == 2
    assert "start date: other.mp4" in caplog.text
    with pytest.raises(InputError, match=r"did you mean 'other\.mp4'"):
        memory.search("red", source="othr")


def test_a_caption_matches_with_all_of_the_words_and_not_with_some(memory):
    assert spans(memory.search("a dog swimming")) == spans(memory.search("CAFE")) == [(10, 20)]
    assert memory.search("a dog flying") == memory.search("a") == []


def test_a_caption_breaks_a_tie_between_keys(open_toy, colours):
    overrides = {"recall.join_margin": 0, "recall.caption_weight": 0.1}
    memory = open_toy(
        None,
        "default",
        video_llm=ScriptedLLM({"red": "A kite.", "blue": "A sky."}),
        overrides=overrides,
    )
    memory.ingest(colours, captions=False)
    assert memory.search("red or blue kite")[0].start == 20
    memory.caption()
    assert memory.search("red or blue kite")[0].start == 0


@pytest.mark.parametrize(
    "text", ['red" OR "', "red NEAR( *", "red'; DROP TABLE texts; --", "red\0\udce9"]
)
def test_text_is_never_syntax(memory, text):
    assert spans(memory.search(text)) == [(0, 10), (40, 45)]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"text": " "},
        {"text": "a" * 2001},
        {"text": "a", "k": 0},
        {"text": "a", "after": 9, "before": 1},
    ],
)
def test_wrong_arguments(memory, arguments):
    with pytest.raises(InputError):
        memory.search(**arguments)


class Vague(ColourEncoder):
    """Blue frames resemble every text a little, and red ones only "maybe" as much."""

    def encode_texts(self, texts):
        keys = np.zeros((len(texts), len(COLOURS) + 1), np.float32)
        keys[:, COLOURS.index("blue")] = 0.09
        keys[:, COLOURS.index("red")] = [0.09 * (text == "maybe") for text in texts]
        keys[:, -1] = 0.99
        return keys


def test_a_doubtful_match_counts_only_if_it_leads_the_common_sights(open_toy, colours):
    memory = open_toy(encoder=Vague())
    memory.ingest(colours)
    assert memory.search("a giraffe") == []
    assert spans(memory.search("a giraffe", 1, always=True)) == [(20, 40)]
    assert (0, 10) in spans(memory.search("maybe"))


class Rescaled(ColourEncoder):
    """Its cosines are from 0.3 to 0.35, which all pass a threshold that suits another model."""

    def encode_texts(self, texts):
        return 0.3 + 0.05 * super().encode_texts(texts)


def test_another_scale_of_cosines_needs_no_other_settings(open_toy, colours):
    memory = open_toy(encoder=Rescaled())
    memory.ingest(colours)
    assert spans(memory.search("blue")) == [(20, 40)]
    assert memory.search("yellow") == memory.search("a giraffe") == []


@pytest.mark.parametrize(
    ("setting", "value", "text", "is_found"),
    [
        ("min_text_similarity", 0.4, "blue", False),
        ("min_lead", 0.06, "blue", False),
        ("sure_similarity", 0.2, "a giraffe", True),
    ],
)
def test_a_threshold_overrules_the_calibration(open_toy, colours, setting, value, text, is_found):
    memory = open_toy(encoder=Rescaled(), overrides={f"recall.{setting}": value})
    memory.ingest(colours)
    assert bool(memory.search(text)) == is_found


def test_a_date_in_the_text_holds_beside_a_filter_in_seconds(memory, tmp_path):
    memory.ingest(write_video(tmp_path / "b.mp4", [("red", 9)]), start="2026-05-03T12:00Z")
    (moment,) = memory.search("red since 2026-05-02", after=4)
    assert (moment.source, moment.start) == ("b.mp4", 4)
