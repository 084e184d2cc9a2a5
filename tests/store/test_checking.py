import random
import shutil
from contextlib import suppress

import pytest

from mmmem.errors import DamageError, MmmemError, StoreError
from mmmem.store.database import FILE_NAME
from tests.support import COLOURS, flat, found, write_video

DAMAGE = {
    "the image at 00:20": "UPDATE pictures SET jpeg = substr(jpeg, 1, 90) WHERE keyframe = 3",
    "the image at 00:10": "DELETE FROM pictures WHERE keyframe = 2",
    "the embedding at 00:20": "UPDATE keyframes SET key = zeroblob(length(key)) WHERE id = 3",
    "the tiers of": "UPDATE stream_states SET tensors = x'00'",
    "the last frame of": "UPDATE newest_pictures SET jpeg = x'00'",
    "the abstract tier": "UPDATE meta SET value = x'00' WHERE name = 'abstract'",
    "the index of words": "INSERT INTO words (words) VALUES ('delete-all')",
}


def reading(memory):
    return (
        [found(memory, text) for text in ("blue", "lime", "xylophone")],
        [memory.ask(text).answer for text in ("What is blue?", "What is happening now?")],
        memory.tokens().features.any(dim=0).tolist(),
    )


@pytest.mark.parametrize("problem", DAMAGE)
def test_what_is_derived_is_made_again(heard, problem):
    before = reading(heard)
    assert heard.check() == []
    heard.store.database.run(DAMAGE[problem])
    if "words" not in problem:
        assert [fault.repaired for fault in heard.check(dry_run=True)] == [False]
    ((said, repaired),) = [(fault.problem, fault.repaired) for fault in heard.check()]
    assert (said.startswith(problem), repaired, heard.check()) == (True, True, [])
    assert reading(heard) == before


def test_a_picture_without_its_recording_is_reported_and_left(heard, talk):
    talk.unlink()
    heard.store.database.run(DAMAGE["the image at 00:20"])
    assert [(fault.repairable, fault.repaired) for fault in heard.check()] == [(False, False)]
    with pytest.raises(DamageError, match="mmmem check"):
        heard.ask("What is blue?")
    heard.forget(after=20, before=40)
    assert heard.check() == []


def test_a_stale_index_of_the_database_is_made_again(heard, open_toy):
    run, folder = heard.store.database.run, heard.store.folder
    run("PRAGMA writable_schema = ON")
    run("UPDATE sqlite_schema SET sql = replace(sql, 'time)', 'uses)') WHERE name LIKE 'key%order'")
    heard.close()
    memory = open_toy(folder, None)
    assert [(fault.problem[:8], fault.repaired) for fault in memory.check()] == [("an index", True)]
    assert memory.check() == []


def test_a_damaged_file_gives_results_or_one_line(heard, open_toy, tmp_path):
    heard.close()
    content, dice, noticed = (tmp_path / "talk.mem" / FILE_NAME).read_bytes(), random.Random(0), 0
    for start in range(0, len(content), 1024):
        (folder := tmp_path / str(start)).mkdir()
        start += dice.choice([0, 300, 900])
        damaged = content[:start] + dice.choice([bytes, dice.randbytes])(100)
        (folder / FILE_NAME).write_bytes(damaged + content[len(damaged) :])
        try:
            with open_toy(folder, None) as memory:
                with suppress(MmmemError):
                    reading(memory)
                noticed += bool(memory.check())
        except MmmemError as error:
            noticed += "\n" not in str(error)
        shutil.rmtree(folder)
    assert noticed > 20


def test_a_full_disk_loses_nothing_and_the_same_call_goes_on(heard, tmp_path):
    video = write_video(tmp_path / "more.mp4", [(colour, 2) for colour in COLOURS * 4])
    before, database = found(heard, "xylophone"), heard.store.database
    database.run(f"PRAGMA max_page_count = {database.size_bytes() // 1024 + 15}")
    with pytest.raises(StoreError, match="make room on the disk"):
        heard.ingest(video)
    assert (heard.check(), found(heard, "xylophone")) == ([], before)
    database.run("PRAGMA max_page_count = 1000000")
    assert heard.ingest(video).keyframes == 4 + 32


def test_a_backup_is_whole_while_a_writer_is_in_the_middle(heard, open_toy, tmp_path):
    heard.observe(flat("yellow"), 0)
    other = open_toy(heard.store.folder, None)
    with heard.store.database.transaction():
        heard.store.database.run("DELETE FROM texts")
        other.backup(tmp_path / "copy #1?")
    copy = open_toy(tmp_path / "copy #1?", None)
    assert (copy.check(), len(found(copy, "xylophone")), len(found(copy, "yellow"))) == ([], 1, 1)
    assert [
        copy.store.database.value(f"PRAGMA {name}") for name in ("journal_mode", "auto_vacuum")
    ] == ["wal", 2]
    copy.observe(flat("cyan"), 1)
    with pytest.raises(StoreError, match="holds a memory already"):
        other.backup(tmp_path / "copy #1?")


def test_a_folder_that_cannot_be_written_is_checked(heard, open_toy, tmp_path, monkeypatch):
    heard.close()
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    assert open_toy(tmp_path / "talk.mem", None).check() == []
