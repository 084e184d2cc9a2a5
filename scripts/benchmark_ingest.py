"""Times `mmmem ingest` beside the baseline, each as a whole process. Unix only."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import faiss
import numpy as np

import mmmem
from mmmem.evaluation.formats import find_format
from mmmem.evaluation.measures import lies_in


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
    """A query with n spans gets n results, and each span that one of them lies in is found."""
    items = find_format("mmmem").read(queries_path)
    with mmmem.Memory.open(overrides={"encoder.precision": "fp32"}) as exact:
        keys = exact.models.encoder.encode_texts([item.text for item in items])
    index, outcomes = faiss.read_index(str(index_path)), []
    with mmmem.Memory.open(folder) as memory:
        for item, key in zip(items, keys, strict=True):
            ours = [moment.time for moment in memory.search(item.text, len(item.windows))]
            theirs = index.search(key[None], len(item.windows))[1][0]
            outcomes += [
                [any(lies_in(time, window) for time in times) for times in (ours, theirs)]
                for window in item.windows
            ]
    found, reference = np.array(outcomes).T
    print(
        f"spans found, of {len(found)}: mmmem {found.sum()}, baseline {reference.sum()} "
        f"(lost {(reference & ~found).sum()}, won {(found & ~reference).sum()})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--queries", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        folder, index = Path(work, "memory"), Path(work, "index")
        ingest = "-m", "mmmem", "ingest", "--preset", arguments.preset, "--memory"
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
