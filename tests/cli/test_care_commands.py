import json
import socket
from contextlib import closing

from mmmem.cli.ingest import with_ray_address
from mmmem.store.database import FILE_NAME, connect
from tests.support import SAMPLE


def test_backup_check_and_merge(mmmem, sample_folder, tmp_path):
    mmmem("backup", sample_folder, "copy")
    assert mmmem("check", "copy").out == "The memory is sound.\n"
    with closing(connect(tmp_path / "copy" / FILE_NAME)) as connection, connection:
        connection.execute("UPDATE keyframes SET key = zeroblob(length(key)) WHERE time = 0")
    assert "without --dry-run" in mmmem("check", "copy", "--dry-run", status=1).err
    assert (
        mmmem("check", "copy").out == "Repaired: the embedding at 00:00 of sample.mp4 is damaged\n"
    )
    merged = json.loads(mmmem("merge", "copy", sample_folder, "--memory", "all", "--json").out)
    assert (len(merged["streams"]), merged["preset"]) == (1, "default")
    assert "sample.mp4 at 00:0" in mmmem("search", "all", "a sailing boat").out


def test_refusals_leave_nothing_behind(mmmem, sample_folder, tmp_path):
    assert "does not exist" in mmmem("merge", "missing", "--memory", "all", status=1).err
    assert "name the new encoder" in mmmem("reindex", sample_folder, status=1).err
    assert "--memory" in mmmem("ingest", SAMPLE, "--ray", status=1).err
    assert list(tmp_path.iterdir()) == []


def test_a_cluster_that_is_not_there_is_told_at_once(mmmem):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = "--memory", "m", "--preset", "fast", "--ray", f"127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot reach Ray" in mmmem("ingest", SAMPLE, *flags, status=1).err


def test_the_address_of_ray_may_be_left_out():
    assert with_ray_address(["--ray", "videos/", "--ray"]) == ["--ray=", "videos/", "--ray="]
    assert with_ray_address(["--ray", "head:6379"]) == ["--ray", "head:6379"]
