"""A process works through a plan and is killed again and again. `--kills` says how often."""

import multiprocessing
import random
import time
from collections import Counter

from tests.support import (
    COLOURS,
    ColourEncoder,
    WiderEncoder,
    bytes_of,
    flat,
    found,
    toy_memory,
    write_subtitles,
    write_video,
)

SETTINGS = {
    "abstract.slots": 4,
    "sampling.chunk_seconds": 4,
    "archive.index_above": 8,
    "archive.index_segment": 8,
}
PLAN = [
    ("ingest", "ant"),
    ("observe", 0),
    ("note", "ant"),
    ("merge", "bee"),
    ("forget", "ant"),
    ("reindex", WiderEncoder),
    ("ingest", "cat"),
    ("observe", 20),
    ("forget", "bee"),
    ("reindex", ColourEncoder),
    ("merge", "dog"),
    ("forget", "dog"),
    ("backup", None),
]


def opened(folder):
    with toy_memory(folder, "default", overrides=SETTINGS) as memory:
        is_wider = "wider" in memory.info().encoder
    encoder = WiderEncoder() if is_wider else ColourEncoder()
    return toy_memory(folder, "default", overrides=SETTINGS, encoder=encoder)


def do(kind, what, folder, inputs):
    if kind == "reindex":
        with toy_memory(folder, "default", overrides=SETTINGS, encoder=what()) as memory:
            memory.reindex()
        return
    with opened(folder) as memory:
        if kind == "ingest":
            memory.ingest(inputs / f"{what}.mp4")
        elif kind == "merge":
            memory.merge(inputs / what)
        elif kind == "note":
            memory.note("A remark.", 20, source=f"{what}.mp4")
        elif kind == "forget":
            memory.forget(source=f"{what}.mp4", after=0, before=6)
        elif kind == "backup" and not (folder.with_suffix(".copy") / "memory.sqlite").exists():
            memory.backup(folder.with_suffix(".copy"))
        elif kind == "observe":
            stream = memory.store.streams.with_name("camera")
            for second in range(stream.frames_seen if stream else 0, what + 20):
                memory.observe(flat(COLOURS[second % 3]), second)


def work(folder, inputs, first, pipe):
    pipe.send(first)
    for step in range(first, len(PLAN)):
        do(*PLAN[step], folder, inputs)
        pipe.send(step + 1)


def verify(folder, done):
    with opened(folder) as memory:
        faults = memory.check()
        assert all("deleted pages" in each.problem for each in faults), faults
        assert memory.check() == []
        streams = {stream.name: stream for stream in memory.info().streams}
        for kind, what in PLAN[:done]:
            source = f"{what}.mp4"
            if kind in ("ingest", "merge"):
                assert found(memory, "white", source=source) == [
                    (source, 18, 21, "Something white.")
                ]
                assert found(memory, f"{what}word")[0][:2] == (source, 10)
                if ("forget", what) not in PLAN[: done + 1]:
                    assert found(memory, f"{what}secret")[0][:2] == (source, 1)
            elif kind == "forget":
                assert f"{what}secret".encode() not in bytes_of(folder)
                assert found(memory, "lime", source=source) == []
            elif kind == "note":
                assert found(memory, "remark")
            elif kind == "observe":
                assert streams["camera"].frames_encoded >= what + 20
        if done and PLAN[done - 1][0] == "reindex":
            assert memory.models.encoder.identity == PLAN[done - 1][1]().identity


def test_nothing_acknowledged_is_lost(tmp_path, pytestconfig):
    for name in "ant", "bee", "cat", "dog":
        video = write_video(
            tmp_path / f"{name}.mp4", [(each, 3) for each in COLOURS], ord(name[0]) - 94
        )
        write_subtitles(video, (1, 2, f"{name}secret."), (10, 11, f"{name}word."))
        with toy_memory(tmp_path / name, "default") as memory:
            memory.ingest(video)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "mmmem.api", "faiss"])
    dice, killed, memories, done = random.Random(0), Counter(), 0, 0
    while killed.total() < pytestconfig.getoption("--kills"):
        folder = tmp_path / f"memory-{memories}"
        ours, theirs = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(folder, tmp_path, done, theirs))
        worker.start()
        theirs.close()
        for _ in range(dice.choice([1, 2, 2, 3])):
            if done < len(PLAN):
                done = ours.recv()
        time.sleep(dice.uniform(0, 0.15))
        worker.kill()
        worker.join()
        assert worker.exitcode in (0, -9)
        done = max([done, *received(ours)])
        verify(folder, done)
        if done < len(PLAN):
            killed[PLAN[done][0]] += 1
        else:
            verify(folder.with_suffix(".copy"), done)
            memories, done = memories + 1, 0
    print(dict(killed))


def received(pipe):
    try:
        while True:
            yield pipe.recv()
    except EOFError:
        return
