"""Two real nodes on loopback, with the real encoder."""

import os
import signal

import psutil
import pytest

from mmmem import Memory
from mmmem.ingest.distributed import cluster
from tests.support import SAMPLE

PIECES = {"sampling.chunk_seconds": 5, "sampling.piece_chunks": 1, "sampling.fps": 0.4}


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it on loopback
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")  # or it writes a token into the home folder
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    nodes.add_node(**node)
    yield nodes.address
    nodes.shutdown()


def test_a_cluster_gives_the_keys_of_one_process_though_a_worker_dies(
    address, tmp_path, monkeypatch
):
    def join_and_kill(*arguments):
        joined.append(join(*arguments))
        for worker in psutil.Process().children(recursive=True) if not killed else ():
            if not killed and worker.status() != "zombie" and "write_piece" in worker.name():
                killed.append(os.kill(worker.pid, signal.SIGKILL))

    join, joined, killed, keys = cluster.join, [], [], []
    monkeypatch.setattr(cluster, "join", join_and_kill)
    for ray in None, address:
        with Memory(tmp_path / str(len(keys)), preset="fast", overrides=PIECES) as memory:
            if ray:
                monkeypatch.setattr(memory.models.encoder, "encode_pictures", None)
            memory.ingest(SAMPLE, ray=ray)
            keys.append(memory.store.database.run("SELECT time, end_time, key FROM keyframes"))
            assert memory.check() == []
    assert (len(joined), len(killed)) == (6, 1)
    assert keys[0] == keys[1]
