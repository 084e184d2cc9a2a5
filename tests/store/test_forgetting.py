import shutil

import pytest

from mmmem.errors import InputError, StoreError
from mmmem.evaluation.cache import ResultCache
from mmmem.io.paths import cache_folder
from mmmem.store import forgetting
from tests.support import (
    COLOURS,
    ColourEncoder,
    bytes_of,
    cached_toy,
    flat,
    write_subtitles,
    write_video,
)

BLUE = COLOURS.index("blue")


def test_a_span_leaves_every_tier_and_the_bytes(heard):
    folder, picture = heard.store.folder, heard.search("blue")[0].jpeg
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
    held = bytes_of(heard.store.folder)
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


def test_a_still_view_whose_keyframe_is_forgotten_gets_another(heard, caplog):
    heard.forget(after=15, before=25)
    (blue,) = heard.search("blue")
    assert (blue.start, round(blue.end), caplog.text.count("goes too")) == (26, 40, 0)
    assert heard.check() == []


def test_a_copy_of_a_keyframe_goes_with_it(heard):
    image = heard.search("blue")[0].jpeg
    heard.forget(after=25, before=30)
    heard.forget(after=19, before=22)
    assert image not in [each.jpeg for each in heard.search("blue", 9, after=25, always=True)]


def test_without_the_recording_such_a_view_is_lost_and_named(heard, talk, caplog):
    talk.unlink()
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


def test_the_files_own_cached_memory_forgets_too(own_cache, heard, talk):
    cached_toy(talk).close()
    assert b"xylophon" in bytes_of(cache_folder())
    heard.forget(after=20, before=30)
    assert b"xylophon" not in bytes_of(cache_folder())


def test_a_reader_in_the_way_is_told_and_the_next_call_finishes(heard, open_toy):
    reader = open_toy(folder := heard.store.folder)
    heard.store.database.run("PRAGMA busy_timeout = 10")
    with reader.store.snapshot(), pytest.raises(StoreError, match="run the command again"):
        reader.store.streams.all()
        heard.forget(source="colours.mp4")
    assert heard.forget(source="colours.mp4") == []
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


@pytest.mark.parametrize("step", ["_remove", "scrub"])
@pytest.mark.parametrize("calls", [0, 1])
def test_an_interrupted_call_can_be_made_again(own_cache, heard, talk, open_toy, step, calls):
    cached_toy(talk).close()
    folder, real, done = heard.store.folder, getattr(forgetting, step), []

    def interrupt(*arguments):
        if len(done) == calls:
            raise KeyboardInterrupt
        done.append(real(*arguments))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(forgetting, step, interrupt)
        heard.forget(source="colours.mp4")
    open_toy(folder).forget(source="colours.mp4")
    assert b"xylophon" not in bytes_of(folder) + bytes_of(own_cache)


def test_opening_a_memory_finishes_its_forgetting_and_a_backup_is_sound(heard, open_toy, tmp_path):
    folder = heard.store.folder
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(forgetting, "scrub", lambda _: 1 / 0)
        heard.forget(after=20, before=30)
    heard.backup(tmp_path / "copy")
    assert open_toy(tmp_path / "copy").check(dry_run=True) == []
    assert b"xylophon" in bytes_of(folder)
    open_toy(folder)
    assert b"xylophon" not in bytes_of(folder) + bytes_of(tmp_path / "copy")


def test_a_removed_note_leaves_the_file_and_later_backups(heard, tmp_path):
    heard.remove_note(heard.note("The safe opens with zanzibar.", 30).id)
    heard.backup(tmp_path / "copy")
    assert b"zanzibar" not in bytes_of(heard.store.folder) + bytes_of(tmp_path / "copy")


def test_the_cache_of_eval_is_emptied(own_cache, heard):
    (results := ResultCache()).put("heard", b"The password is xylophone.")
    heard.forget(after=20, before=30)
    assert b"xylophon" not in bytes_of(own_cache)
    results.close()


@pytest.mark.parametrize(
    ("change", "name", "streams"),
    [
        ("-c copy -metadata title=Holiday", "colours.mp4", 1),
        ("-c copy -metadata title=Holiday", "moved.mp4", 1),
        ("-crf 30", "colours.mp4", 2),
    ],
)
def test_another_version_of_the_file_keeps_it_out(heard, talk, ffmpeg, change, name, streams):
    heard.forget(after=20, before=39.5)
    ffmpeg("-i", talk, *change.split(), changed := talk.with_name("changed.mp4"))
    talk.unlink(), talk.with_suffix(".srt").rename(talk.with_name(name).with_suffix(".srt"))
    assert len(heard.ingest(changed.rename(talk.with_name(name))).streams) == streams
    assert (heard.search("blue"), heard.search("xylophone")) == ([], [])
    heard.forget(source="colours.mp4", after=10, before=20)
    assert heard.search("lime") == []
    heard.forget(source="colours.mp4")
    assert heard.info().streams == []


def test_another_days_recording_under_the_same_name_is_no_version(open_toy, tmp_path):
    memory, video = open_toy(), tmp_path / "DJI_0001.MP4"
    memory.ingest(write_video(video, [("red", 4)], creation_time="2026-05-01T10:00:00Z"))
    memory.forget(after=0, before=2)
    memory.ingest(write_video(video, [("blue", 4)], creation_time="2026-05-02T10:00:00Z"))
    memory.forget(source="DJI_0001.MP4")
    assert [each.start for each in memory.search("blue")] == [0]


def test_a_bare_file_keeps_it_out_under_other_settings_and_names(own_cache, talk):
    with cached_toy(talk) as memory:
        memory.forget(after=20, before=39.5)
    with cached_toy(shutil.copy(talk, talk.with_name("copy.mp4")), **{"sampling.fps": 2}) as other:
        assert (len(other.search("lime")), other.search("blue")) == (1, [])


def test_the_frames_in_ram_go_too(open_toy):
    memory = open_toy()
    for time, colour in enumerate(["red", "blue"]):
        memory.observe(flat(colour), time)
    memory.forget(after=1)
    assert [each.frame.picture[0, 0].argmax() for each in memory.recent()] == [0]


@pytest.mark.parametrize(
    "before",
    ["20260501", 20260501, "260501", "01052026", "46143", 46143.5, "1777600000", "2026", "14:30"],
)
def test_a_time_that_could_be_a_date_is_not_taken_for_seconds(open_toy, colours, before):
    memory = open_toy()
    whole = memory.ingest(colours, start="2026-05-03T14:00")
    with pytest.raises(InputError, match=r"could be|nothing was recorded"):
        memory.forget(before=before)
    assert memory.info() == whole


def test_such_a_number_is_seconds_when_it_is_written_so(open_toy):
    memory = open_toy()
    for time in 0, 46_000, 50_000:
        memory.observe(flat(COLOURS[time % 7]), time)
    with pytest.raises(InputError, match="write 46143s"):
        memory.forget(before="46143")
    memory.forget(before="46143s")
    assert memory.info().streams[0].forgotten == [(0, 46143)]


def test_another_recording_that_a_script_gives_the_same_name_is_whole(open_toy, tmp_path):
    memory, video = open_toy(), tmp_path / "out.mp4"
    memory.ingest(write_video(video, [("red", 2), ("lime", 2)]))
    memory.forget(after=2, before=4)
    _, second = memory.ingest(write_video(video, [("blue", 2), ("cyan", 6)])).streams
    assert [each.start for each in memory.search("cyan", before=40_000)] == [2]
    assert [each.stream.name for each in memory.forget(source=second.name)] == [second.name]


def test_a_version_whose_end_was_cut_keeps_it_out(open_toy, tmp_path):
    memory, scenes = open_toy(), [("red", 2), ("lime", 2), ("blue", 6)]
    memory.ingest(write_video(tmp_path / "a.mp4", scenes))
    memory.forget(after=2, before=4)
    assert len(memory.ingest(write_video(tmp_path / "a.mp4", scenes[:2])).streams) == 2
    assert (memory.search("lime"), len(memory.forget(source="a.mp4"))) == ([], 2)
