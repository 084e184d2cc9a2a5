"""Times `mmmem ingest --preset fast` beside the baseline, each as a whole process. Unix only."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import faiss
import numpy as np

import mmmem

SLACK_SECONDS = 1


def timed(name: str, *arguments: object) -> float:
    started = perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    command = [sys.executable, *map(str, arguments)]
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    seconds = perf_counter() - started
    if status:
        sys.exit(f"{name} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{name}: {seconds:.1f} s, peak memory {megabytes:.0f} MB", flush=True)
    return seconds


def compare_recall(queries_path: Path, folder: Path, index_path: Path) -> None:
    queries = [json.loads(line) for line in queries_path.read_bytes().splitlines() if line.strip()]
    texts = [query["text"] for query in queries]
    with mmmem.Memory.open(overrides={"encoder.precision": "fp32"}) as exact:
        keys = exact.models.encoder.encode_texts(texts)
    with mmmem.Memory.open(folder) as memory:
        ours = [next((each.time for each in memory.search(text, 1)), np.nan) for text in texts]
    theirs = faiss.read_index(str(index_path)).search(keys, 1)[1][:, 0]
    starts, ends = np.array([(query["start"], query["end"]) for query in queries]).T
    found, reference = (
        (starts - SLACK_SECONDS <= times) & (times <= ends + SLACK_SECONDS)
        for times in (np.array(ours), theirs)
    )
    print(
        f"found first, of {len(queries)}: mmmem {found.sum()}, baseline {reference.sum()} "
        f"(lost {(reference & ~found).sum()}, won {(found & ~reference).sum()})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--queries", type=Path, help="JSON lines with text, start and end")
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        folder, index = Path(work, "memory"), Path(work, "index")
        ingest = "-m", "mmmem", "ingest", "--preset", "fast", "--memory"
        sample = Path(__file__).parents[1] / "assets/sample.mp4"
        timed("warm-up (downloads and quantises once)", *ingest, Path(work, "warm"), sample)
        ours = timed("mmmem", *ingest, folder, arguments.video)
        with mmmem.Memory.open(folder) as memory:
            info = memory.info()
        print(
            f"{info.frames_encoded} of {info.frames_seen} frames encoded, {info.bytes / 1e6:.1f} MB"
        )
        if not arguments.no_baseline:
            baseline = Path(__file__).with_name("baseline_ingest.py")
            print(f"{timed('baseline', baseline, arguments.video, index) / ours:.2f} times as fast")
            if arguments.queries:
                compare_recall(arguments.queries, folder, index)


if __name__ == "__main__":
    main()
