import numpy as np
import pytest

from mmmem.errors import InputError
from tests.support import text_of, write_subtitles


def test_a_note_is_found_answered_from_and_removed(heard):
    note = heard.note("Grandmother arrives by ferry.", "0:30")
    assert [(each.time, each.origin) for each in heard.search("ferry")] == [(30, "note")]
    heard.ask("How does grandmother arrive by ferry?")
    assert '"Grandmother arrives by ferry."' in text_of(heard.models.video_llm.prompts[-1])
    heard.remove_note(note.id)
    assert heard.search("ferry") == []
    with pytest.raises(InputError, match="no note"):
        heard.remove_note(heard.texts()[0].id)


def test_a_correction_takes_the_captions_place(open_toy, colours):
    memory = open_toy(preset="default")
    memory.models.video_llm.replies["lime"] = "A frog."
    memory.ingest(colours)
    assert memory.search("frog")[0].start == 10
    correction = memory.note("A lawn.", 13, correct=True)
    assert (correction.start, correction.end) == (10, 20)
    assert memory.search("frog") == []
    assert [(each.text, each.origin) for each in memory.search("lime")] == [
        ("A lawn.", "correction")
    ]
    assert memory.search("blue")[0].origin == "caption"
    assert [each.title for each in memory.summarize(4).chapters][1] == "A lawn"
    memory.ask("Is it lime?")
    assert '"A lawn."' in text_of(memory.models.video_llm.prompts[-1])
    second = memory.note("A meadow.", 15, correct=True)
    assert [each.title for each in memory.summarize(4).chapters][1] == "A meadow"
    memory.remove_note(second.id)
    memory.remove_note(correction.id)
    assert memory.search("frog")[0].start == 10


def test_a_pin_stops_forget_until_it_is_taken_back(heard):
    heard.pin(after=20, before=40)
    with pytest.raises(InputError, match=r"00:20-00:40 of colours\.mp4 is pinned"):
        heard.forget(source="colours.mp4")
    heard.pin(remove=True, after=24, before=28)
    assert heard.info().streams[0].pinned == [(20, 24), (28, 40)]
    heard.forget(after=24, before=28)
    assert heard.search("xylophone") == []


def test_a_budget_leaves_what_is_pinned_as_it_is(open_toy):
    memory, random = open_toy(budget="500KB"), np.random.default_rng(0)

    def pictures():
        return [frame.picture.tobytes() for *_, frame in memory.store.keyframes.frames(1, 3, 5)]

    for time in range(200):
        memory.observe(random.integers(0, 255, (120, 240, 3), np.uint8), time)
        if time == 6:
            memory.pin(after=3, before=5)
            pinned = pictures()
    assert memory.info().keyframes < 150
    assert (len(pinned), pictures()) == (3, pinned)
    with pytest.raises(InputError, match="over half"):
        memory.pin()
    assert memory.info().streams[0].pinned == [(3, 5)]


def test_words_are_held_to_a_budget_but_notes_stay(open_toy, colours):
    memory = open_toy(preset="default", budget="500KB")
    memory.ingest(colours)
    memory.note("Hi.", 1)
    cues = [
        (n / 50, n / 50 + 0.01, f"Sentence {n} of many, " + "and so on " * (n % 9) + ".")
        for n in range(2000)
    ]
    info = memory.ingest(write_subtitles(colours, *cues))
    assert info.bytes <= 500_000
    assert (info.passages["note"], info.keyframes) == (1, 4)
    assert 500 < info.passages["subtitle"] < 2000
    assert memory.search("sentence 1997")[0].text.startswith("Sentence 1997")
