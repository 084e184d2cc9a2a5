from contextlib import closing

import pytest

from mmmem import Memory
from mmmem.errors import InputError, ModelError, StoreError
from mmmem.store.database import FILE_NAME, FORMAT_VERSION, connect
from tests.support import ColourEncoder, cached_toy, flat


@pytest.fixture
def folder(tmp_path, colours, open_toy):
    with open_toy(tmp_path / "colours.mem", overrides={"abstract.slots": 5}) as memory:
        memory.ingest(colours)
    return tmp_path / "colours.mem"


def test_a_memory_remembers_its_preset_and_settings(folder):
    with Memory.open(folder, overrides={"spatial.frames": 2}) as memory:
        settings = memory.settings
    assert (settings.name, settings.abstract.slots, settings.spatial.frames) == ("fast", 5, 2)


def test_a_newer_format_is_refused_untouched(folder):
    with closing(connect(folder / FILE_NAME)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (folder / FILE_NAME).read_bytes()
    with pytest.raises(StoreError, match=r"newer mmmem.*upgrade"):
        Memory.open(folder)
    assert (folder / FILE_NAME).read_bytes() == before


def test_another_encoder_is_refused_untouched(folder, colours, open_toy):
    before = (folder / FILE_NAME).read_bytes()
    with open_toy(folder, encoder=ColourEncoder(revision="2")) as memory:
        for use in (
            memory.ingest,
            lambda _: memory.search("red"),
            lambda _: memory.observe(flat("red")),
        ):
            with pytest.raises(ModelError, match="embeddings come from the encoder colours@1"):
                use(colours)
    assert (folder / FILE_NAME).read_bytes() == before


def test_a_stream_has_one_writer_while_readers_and_other_writers_go_on(folder, colours, open_toy):
    first, second = open_toy(folder), open_toy(folder)
    assert second.search("yellow") == []
    first.observe(flat("yellow"), 0)
    with pytest.raises(StoreError, match="another program is writing 'camera'"):
        second.observe(flat("yellow"), 1)
    assert second.search("yellow")[0].source == "camera"
    assert len(second.ingest(colours).streams) == 2
    first.close()
    second.observe(flat("yellow"), 1)


def test_a_second_ingester_is_refused(folder, colours, open_toy):
    with (
        open_toy(folder).store.locks.for_files(),
        pytest.raises(StoreError, match="another ingester"),
    ):
        open_toy(folder).ingest(colours)


def test_a_folder_that_cannot_be_written_can_be_asked(folder, open_toy, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    before = sorted(folder.iterdir())
    assert open_toy(folder, "default").ask("What is blue?").answer == "Something blue."
    assert sorted(folder.iterdir()) == before


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(StoreError, match="not a memory"):
        Memory.open(tmp_path)
    assert [entry.name for entry in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "not a memory"), (b"x" * 999, "not a database")]
)
def test_a_file_that_is_not_ours(tmp_path, content, cause):
    (tmp_path / FILE_NAME).write_bytes(content)
    with pytest.raises(StoreError, match=cause):
        Memory.open(tmp_path)


def test_a_wrong_setting_creates_nothing(tmp_path):
    with pytest.raises(InputError):
        Memory.open(tmp_path / "new.mem", overrides={"fsp": 1})
    assert not (tmp_path / "new.mem").exists()


def test_sqlite_is_one_without_the_race_on_resetting_its_log(open_toy):
    version = open_toy().store.database.value("SELECT sqlite_version()")
    assert tuple(map(int, version.split("."))) >= (3, 51, 3)


def test_only_the_owner_can_read_a_memory_its_backup_and_the_cache(
    heard, talk, tmp_path, own_cache
):
    heard.backup(tmp_path / "copy")
    heard.models._values.put("tokens", b"of a picture")
    cached_toy(talk).close()
    places = heard.store.folder, tmp_path / "copy", own_cache
    paths = [path for place in places for path in (place, *place.rglob("*"))]
    assert {"memory.sqlite-wal", "tokens", "memories"} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
