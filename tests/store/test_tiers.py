"""The contract by which the budget, forgetting, merging and checking know a tier."""

import re
import shutil
import subprocess
import sys

from tests.support import ROOT

TIER = '''
from functools import partial

from mmmem.store.marks import touches
from mmmem.store.tiers import OF_STREAMS, Loss, Tier, as_ids

UNPINNED = f"yelps WHERE {OF_STREAMS} AND NOT {touches('pinned', 'yelps')}"


class TIER(Tier):
    tables = ("yelps",)
    schema = """CREATE TABLE IF NOT EXISTS yelps (id INTEGER PRIMARY KEY,
                stream REFERENCES streams ON DELETE CASCADE, start_time, end_time, samples)"""

    def size(self, streams):
        return self._sizes(streams, f"SELECT stream, length(samples) FROM {UNPINNED}")

    def evict(self, streams):
        def oldest_first():
            for row, size in self._database.run(
                f"SELECT id, length(samples) FROM {UNPINNED} ORDER BY start_time", as_ids(streams)
            ):
                self._remove(row)
                yield size

        yield Loss.CONTENT, oldest_first()

    def forget(self, span):
        sql = f"DELETE FROM yelps WHERE stream = ? AND {touches('forgotten', 'yelps')}"
        self._database.run(sql, span.stream.id)

    def copy(self, other, theirs, ours, first_event):
        self._database.copy_rows(other.database, "yelps", "stream = ?", theirs.id, stream=ours.id)

    def check(self, stream, models):
        sql = "SELECT id FROM yelps WHERE stream = ? AND length(samples) = 0"
        for (row,) in self._database.run(sql, stream.id):
            yield "a yelp is empty", partial(self._remove, row)

    def _remove(self, row):
        self._database.run("DELETE FROM yelps WHERE id = ?", row)
'''
PROGRAM = """
from pathlib import Path

from mmmem import MmmemError
from tests.support import bytes_of, toy_memory, write_video


def seconds(memory):
    return [start for (start,) in memory.store.database.run("SELECT start_time FROM yelps")]


with toy_memory("heard") as memory:
    memory.ingest(write_video(Path("walk.mp4"), [("red", 20), ("blue", 20)]))
    with memory.store.write():
        for second in range(40):
            row = second, second + 1, f"bark {second:02} " * 5000
            memory.store.database.run("INSERT INTO yelps VALUES (NULL, 1, ?, ?, ?)", *row)
    memory.forget(after=10, before=30)
    assert seconds(memory) == [*range(10), *range(30, 40)]
    assert b"bark 15" not in bytes_of(Path("heard")) and b"bark 35" in bytes_of(Path("heard"))

with toy_memory("merged") as memory:
    before = bytes_of(Path("earlier"))
    memory.merge("earlier", "heard")
    assert len(seconds(memory)) == 20 and bytes_of(Path("earlier")) == before
    memory.store.database.run("UPDATE yelps SET samples = '' WHERE start_time = 9")
    assert [fault.problem for fault in memory.check()] == ["a yelp is empty"]
    assert memory.check() == [] and len(seconds(memory)) == 19
    memory.pin(after=0, before=0.5, source="walk.mp4")

try:
    toy_memory("merged", budget="500KB").apply_limits()
except MmmemError as refusal:
    print(refusal)
with toy_memory("merged", budget="500KB", shrink=True) as memory:
    memory.apply_limits()
    kept = seconds(memory)
    assert memory.info().bytes <= 500_000 and kept[0] == 0 and 1 not in kept and 39 in kept
    assert memory.search("red", source="walk.mp4")
    memory.pin(remove=True, source="walk.mp4")
    memory.forget(source="walk.mp4")
    assert seconds(memory) == [] and b"bark" not in bytes_of(Path("merged"))
"""
# What streams are, their files, how far they have come, what the user marked, and what is derived.
CATALOGUE = {
    *("meta", "streams", "files", "earlier_fingerprints", "passes", "marks"),
    *("thinned", "evicted", "segments"),
}


def test_a_tier_in_one_file_is_budgeted_forgotten_merged_and_checked(tmp_path, open_toy, colours):
    with open_toy(tmp_path / "earlier") as without_the_tier:
        without_the_tier.ingest(colours)
    for folder in "mmmem", "configs":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "tests").mkdir()
    shutil.copy(ROOT / "tests/support.py", tmp_path / "tests")
    (tmp_path / "mmmem/store/tiers/yelps.py").write_text(TIER)
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"would remove \d+ of 19 yelps", done.stdout)


def test_every_table_belongs_to_one_tier_or_to_the_catalogue(open_toy):
    store = open_toy().store
    names = store.database.run("SELECT name FROM sqlite_schema WHERE type = 'table'")
    tables = [name for (name,) in names if not name.startswith(("sqlite_", "words"))]
    assert sorted(tables) == sorted([*CATALOGUE, *(t for tier in store.tiers for t in tier.tables)])


def test_no_sql_is_outside_the_store():
    sql = re.compile(r"\b(?:SELECT|INSERT|UPDATE|DELETE FROM|PRAGMA) |database\.(?:run|value)\(")
    files = set((ROOT / "mmmem").rglob("*.py")) - set((ROOT / "mmmem/store").rglob("*.py"))
    assert [file.name for file in files if sql.search(file.read_text("utf-8"))] == []
