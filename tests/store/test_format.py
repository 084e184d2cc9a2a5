"""A stored memory of each format opens whole. `python -m tests.store.test_format` writes one."""

import lzma
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mmmem.geometry import looking
from mmmem.store.database import FILE_NAME, FORMAT_VERSION, connect
from tests.room import look_around
from tests.support import flat, found, toy_memory, write_subtitles, write_video

STORED = Path(__file__).with_name("formats")
each_format = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def write_fixture(folder):
    video = write_video(folder / "talk.mp4", [("red", 10), ("lime", 10), ("blue", 20)])
    with toy_memory(folder / "m", "default") as memory:
        memory.ingest(
            write_subtitles(video, (25, 27, "The word is xylophone.")), start="2026-05-01T10:00Z"
        )
        memory.note("A fox.", 3, correct=True)
        memory.teach("the sky", after=32, before=36)
        memory.pin(after=20, before=30)
        memory.forget(after=10, before=20)
        memory.store.database.run("UPDATE streams SET path = '/videos/talk.mp4'")
    with toy_memory(folder / "m", "robot") as memory:
        look_around(memory, {"yellow": (2, 0)})
        memory.add_experience("look around", ["turn"], source="head")
        memory.backup(folder / "copy")
    content = lzma.compress((folder / "copy" / FILE_NAME).read_bytes())
    (STORED / f"{FORMAT_VERSION}.sqlite.xz").write_bytes(content)


def unpacked(folder, version):
    folder.mkdir(exist_ok=True)
    (folder / FILE_NAME).write_bytes(
        lzma.decompress((STORED / f"{version}.sqlite.xz").read_bytes())
    )
    return folder / FILE_NAME


@each_format
def test_a_stored_memory_opens_whole_and_goes_on(open_toy, tmp_path, version):
    unpacked(tmp_path, version)
    memory = open_toy(tmp_path, None)
    talk, head = memory.info().streams
    assert (talk.pinned, talk.forgotten, head.frames_seen) == ([(20, 30)], [(10, 20)], 24)
    assert found(memory, "blue", source="talk.mp4") == [("talk.mp4", 20, 40, "Something blue.")]
    assert found(memory, "red", source="talk.mp4")[0][3] == "A fox."
    assert memory.search("xylophone")[0].at == "2026-05-01T10:00:25+00:00"
    assert memory.locate("yellow").position[:2] == pytest.approx((2, 0), abs=0.3)
    assert memory.map() and memory.places() and memory.tokens().mask.any()
    assert [each.plan for each in memory.experiences("look")] == [["turn"]] * (version >= 4)
    assert [each.name for each in memory.names()] == ["the sky"] * (version >= 4)
    assert version < 4 or found(memory, "the sky")[0][:3] == ("talk.mp4", 20, 40)
    memory.correct_poses({0: looking((1, 0, 1), 0, 0.25)})
    assert memory.locate("yellow").position[:2] == pytest.approx((3, 0), abs=0.3)
    memory.observe(flat("cyan"), 99, "head")
    assert (found(memory, "cyan")[0][:2], memory.check()) == (("head", 99), [])


@each_format
def test_a_stored_memory_gets_todays_tables(open_toy, tmp_path, version):
    def tables(memory):
        rows = memory.store.database.run("SELECT name, sql FROM sqlite_schema ORDER BY name")
        return [(name, "".join((sql or "").split())) for name, sql in rows]

    unpacked(tmp_path, version)
    assert tables(open_toy(tmp_path, None)) == tables(open_toy())


def test_an_earlier_format_is_read_unchanged_where_it_cannot_be_written(
    open_toy, tmp_path, monkeypatch
):
    before = unpacked(tmp_path / "old", 1).read_bytes()
    assert len(open_toy().merge(tmp_path / "old").streams) == 2
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    old = open_toy(tmp_path / "old", None)
    assert old.search("xylophone")[0].time == 25
    old.backup(tmp_path / "copy")
    assert (tmp_path / "old" / FILE_NAME).read_bytes() == before


@pytest.mark.parametrize(
    ("preset", "budget", "limits"),
    [
        ("live", 250_000_000, (None, 250_000_000)),
        ("live", 5_000_000, (5_000_000, None)),
        ("default", 250_000_000, (250_000_000, None)),
    ],
)
def test_only_the_default_of_a_watch_becomes_a_limit_for_cameras(
    open_toy, tmp_path, preset, budget, limits
):
    with closing(connect(file := unpacked(tmp_path, 1))) as connection:
        sql = """UPDATE meta SET value = json_set(value, '$.name', ?, '$.storage.budget', ?)
                 WHERE name = 'settings'; UPDATE pictures SET level = 1 WHERE keyframe = 1"""
        connection.execute(sql, (preset, budget))
    file.chmod(0o644)
    info = open_toy(tmp_path, None).info()
    assert (info.budget, info.live_budget) == limits
    assert ([each.thinned for each in info.streams], file.stat().st_mode & 0o77) == (
        [True, False],
        0,
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_fixture(Path(scratch))
