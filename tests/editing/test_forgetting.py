import pytest

from mmmem import load_settings
from mmmem.errors import InputError, StoreError
from mmmem.paths import cache_folder
from mmmem.sources.video_file import VideoFile
from mmmem.targets import open_cached
from tests.support import (
    COLOURS,
    Blind,
    ColourEncoder,
    ScriptedLLM,
    WordCounts,
    bytes_of,
    flat,
    write_subtitles,
    write_video,
)

BLUE = COLOURS.index("blue")


def test_a_span_leaves_every_tier_and_the_bytes(heard):
    folder, picture = heard.store.database.folder, heard.search("blue")[0].jpeg
    heard.note("The safe opens with zanzibar.", 30)
    (folder / "values").mkdir()
    (folder / "values/kept").write_bytes(b"visual tokens")
    secrets = [b"xylophon", b"zanzibar", b"something blue", b"visual tokens", picture.lower()]
    assert all(secret in bytes_of(folder) for secret in secrets)
    heard.forget(after=20, before=39.5)
    assert [secret for secret in secrets if secret in bytes_of(folder)] == []
    for text in "xylophone", "zanzibar", "blue":
        assert all(not 20 <= each.time <= 39.5 for each in heard.search(text, 50, always=True))
    for source in None, "colours.mp4":
        assert not heard.tokens(source).features[:, BLUE].any()
    assert [each.time for each in heard.search("spare key")] in ([2, 41], [41, 2])
    assert heard.info().streams[0].forgotten == [(20, 39.5)]


def test_a_source_goes_with_its_name(heard, tmp_path):
    heard.ingest(write_video(tmp_path / "other.mp4", [("yellow", 3)]))
    heard.forget(source="colours.mp4")
    held = bytes_of(heard.store.database.folder)
    assert (b"colours.mp4" in held, b"flowerpot" in held, b"other.mp4" in held) == (
        False,
        False,
        True,
    )
    assert heard.tokens().features.any(dim=0).nonzero().tolist() == [[COLOURS.index("yellow")]]


def test_a_still_view_stays_on_both_sides(heard):
    heard.forget(after=25, before=30)
    spans = [(each.start, round(each.end)) for each in heard.search("blue", before=28)]
    assert spans == [(20, 25)]
    assert [round(each.start) for each in heard.search("blue", after=26)] == [30]


def test_the_scene_that_begins_as_the_span_ends_stays(heard, caplog):
    heard.forget(after=0, before=10)
    assert [(each.start, each.text) for each in heard.search("lime")] == [(10, "Something lime.")]
    assert (heard.info().streams[0].forgotten, caplog.text.count("goes too")) == ([(0, 10)], 0)


def test_a_still_view_that_loses_its_picture_is_named(heard, caplog):
    heard.forget(after=15, before=25)
    assert "00:25-00:40 of colours.mp4 goes too" in caplog.text


def test_words_that_outlast_the_pictures_go(open_toy, colours):
    memory = open_toy(preset="default")
    memory.ingest(write_subtitles(colours, (50, 52, "The password is xylophone.")))
    memory.forget(after=40)
    assert memory.texts(after=40) == []


def test_another_ingest_does_not_bring_it_back(heard, talk):
    heard.forget(after=20, before=39.5)
    subtitles = talk.with_suffix(".srt")
    subtitles.write_text(subtitles.read_text().replace("fortune", "lot"))
    heard.ingest(talk)
    assert [each.text for each in heard.texts(after=20, before=39)] == []


def test_the_rest_of_a_half_ingested_file_can_be_forgotten(open_toy, colours, tmp_path):
    class Failing(ColourEncoder):
        def encode_pictures(self, pictures):
            if self.batches:
                raise KeyboardInterrupt
            return super().encode_pictures(pictures)

    with pytest.raises(KeyboardInterrupt):
        open_toy(tmp_path / "m", encoder=Failing()).ingest(colours)
    memory = open_toy(tmp_path / "m")
    memory.forget(after=19.5, before=39.5)
    assert memory.ingest(colours).streams[0].complete
    assert (memory.search("blue"), len(memory.search("red"))) == ([], 2)


@pytest.mark.parametrize("after", [0, 3])
def test_a_camera_in_another_program_does_not_write_it_back(open_toy, tmp_path, after):
    camera, hand = (open_toy(tmp_path / "m", "live") for _ in range(2))
    for time, colour in enumerate(["red", "red", "red", "blue", "blue"]):
        camera.observe(flat(colour), time)
    assert camera.search("blue")
    hand.forget(after=after)
    assert hand.ask("What is happening now?").abstained == (after == 0)
    assert all(each.frame.picture[0, 0, 2] < 9 for each in hand.recent())
    camera.observe(flat("lime"), 9)
    assert not camera.tokens().features[:, BLUE].any()
    assert camera.search("blue") == []
    assert [each.end for each in hand.search("red")] == [3] * (after == 3)
    with pytest.raises(StoreError, match="is writing"):
        hand.forget(source="camera")


def test_the_files_own_cached_memory_forgets_too(heard, talk):
    models = {"encoder": ColourEncoder(), "video_llm": ScriptedLLM()}
    with open_cached(VideoFile(talk), load_settings(), **models) as cached:
        cached.models.sentence_encoder, cached.models.screen_reader = WordCounts(), Blind()
        cached.ingest(talk)
    assert b"xylophon" in bytes_of(cache_folder())
    heard.forget(after=20, before=30)
    assert b"xylophon" not in bytes_of(cache_folder())


def test_a_reader_in_the_way_is_told_and_the_next_call_finishes(heard, open_toy):
    reader = open_toy(folder := heard.store.database.folder)
    heard.store.database.run("PRAGMA busy_timeout = 10")
    with reader.store.database.snapshot(), pytest.raises(StoreError, match="run `forget` again"):
        reader.store.streams.all()
        heard.forget(source="colours.mp4")
    with pytest.raises(InputError, match="no source"):
        heard.forget(source="colours.mp4")
    assert b"xylophon" not in bytes_of(folder)


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({}, "name what"),
        ({"after": 99, "source": "b"}, "nothing was recorded"),
        ({"after": 0}, "several"),
    ],
)
def test_an_unclear_request_removes_nothing(open_toy, filters, cause):
    memory = open_toy()
    for source in "ab":
        memory.observe(flat("red"), 0, source)
    with pytest.raises(InputError, match=cause):
        memory.forget(**filters)
    assert memory.info().keyframes == 2
