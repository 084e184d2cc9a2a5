import pytest

from tests.support import COLOURS, write_subtitles


def found(memory, text, **options):
    return [(moment.time, moment.origin) for moment in memory.search(text, **options)]


def test_words_are_found_by_meaning_and_exactly(heard):
    assert found(heard, "bought a car") == [(12, "subtitle")]
    assert found(heard, "Xylophones") == [(25, "subtitle")]


def test_one_word_of_several_is_no_match(heard):
    assert found(heard, "a xylophone floating down the river") == []
    assert found(heard, "a xylophone floating down the river", always=True)[0] == (25, "subtitle")


def test_pictures_and_words_share_one_list(heard):
    first, *others = found(heard, "lime spare key")
    assert (first, sorted(others)) == ((10, "caption"), [(2, "subtitle"), (41, "subtitle")])


def test_of_equal_words_those_lead_that_the_picture_bears_out(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(write_subtitles(colours, (3, 5, "Blue paint."), (25, 27, "Blue paint.")))
    said = [time for time, origin in found(memory, "blue paint") if origin == "subtitle"]
    assert said == [25, 3]


def test_words_that_do_not_match_go_after_a_frame_that_does(open_toy, colours, monkeypatch):
    memory = open_toy(preset="default")
    memory.ingest(write_subtitles(colours, (3, 5, "Apple pear plum fig lemon.")), captions=False)
    scale = memory.models.calibration.embeddings[:, COLOURS.index("blue")].std()
    faint = 2.5 * scale * memory.models.encoder.encode_texts(["blue"])
    monkeypatch.setattr(memory.models.encoder, "encode_texts", lambda _: faint)
    best = memory.search("apple pear oak elm birch", 2, always=True)
    assert [(each.time, each.origin) for each in best] == [(20, "caption"), (3, "subtitle")]


def test_filters_hold_for_words(heard):
    assert found(heard, "spare key", after=5) == [(41, "subtitle")]
    assert found(heard, "spare key", before=3) == [(2, "subtitle")]


@pytest.mark.parametrize("text", ['"', "key OR NOT (", "text:*", "NEAR(a b)", "^", "'); --"])
def test_a_text_is_never_a_query_language(heard, text):
    assert len(heard.search(text, always=True)) == 5


def test_a_word_is_found_in_a_script_without_spaces(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(
        write_subtitles(colours, (3, 5, "备用钥匙在花盆下面。"), (9, 11, "To be or not to be."))
    )
    assert found(memory, "钥匙") == [(3, "subtitle")]
    assert found(memory, "to be") == [(9, "subtitle")]
