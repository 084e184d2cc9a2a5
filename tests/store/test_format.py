"""A stored memory of each format opens whole. `python -m tests.store.test_format` writes one."""

import lzma
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mmmem.store.database import FILE_NAME, FORMAT_VERSION
from tests.room import look_around
from tests.support import flat, found, toy_memory, write_subtitles, write_video

STORED = Path(__file__).with_name("formats")


def write_fixture(folder):
    video = write_video(folder / "talk.mp4", [("red", 10), ("lime", 10), ("blue", 20)])
    with toy_memory(folder / "m", "default") as memory:
        memory.ingest(
            write_subtitles(video, (25, 27, "The word is xylophone.")), start="2026-05-01T10:00Z"
        )
        memory.note("A fox.", 3, correct=True)
        memory.pin(after=20, before=30)
        memory.forget(after=10, before=20)
        memory.store.database.run("UPDATE streams SET path = '/videos/talk.mp4'")
    with toy_memory(folder / "m", "robot") as memory:
        look_around(memory, {"yellow": (2, 0)})
        memory.backup(folder / "copy")
    content = lzma.compress((folder / "copy" / FILE_NAME).read_bytes())
    (STORED / f"{FORMAT_VERSION}.sqlite.xz").write_bytes(content)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_memory_opens_whole_and_goes_on(open_toy, tmp_path, version):
    (tmp_path / FILE_NAME).write_bytes(
        lzma.decompress((STORED / f"{version}.sqlite.xz").read_bytes())
    )
    memory = open_toy(tmp_path, None)
    talk, head = memory.info().streams
    assert (talk.pinned, talk.forgotten, head.frames_seen) == ([(20, 30)], [(10, 20)], 24)
    assert found(memory, "blue", source="talk.mp4") == [("talk.mp4", 20, 40, "Something blue.")]
    assert found(memory, "red", source="talk.mp4")[0][3] == "A fox."
    assert memory.search("xylophone")[0].at == "2026-05-01T10:00:25+00:00"
    assert memory.locate("yellow").position[:2] == pytest.approx((2, 0), abs=0.3)
    assert memory.map() and memory.places() and memory.tokens().mask.any()
    memory.observe(flat("cyan"), 99, "head")
    assert (found(memory, "cyan")[0][:2], memory.check()) == (("head", 99), [])


def test_the_stored_memory_has_todays_tables(open_toy, tmp_path):
    content = lzma.decompress((STORED / f"{FORMAT_VERSION}.sqlite.xz").read_bytes())
    (tmp_path / FILE_NAME).write_bytes(content)
    sql = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert open_toy(tmp_path, None).store.database.run(sql) == open_toy().store.database.run(sql)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_fixture(Path(scratch))
