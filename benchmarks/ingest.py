"""Times `mmmem ingest` as a whole process, in turns with another checkout and the usual script.

With --out it resumes, and `answers` can use its memories.
"""

import json
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

from benchmarks import processes
from benchmarks.processes import SAMPLE, Checkout, Run, memory_of
from mmmem import Memory, load_settings
from mmmem.backends.models import shared_encoder
from mmmem.config.presets import parse_assignments
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.evaluation.items import Item
from mmmem.evaluation.measures import lies_in

BASELINE, SEARCHES = (Path(__file__).with_name(n) for n in ("decord_baseline.py", "searches.py"))


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--queries", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("--decord", action="store_true", help="also time the usual script")
    processes.declare_checkouts(parser)


def timed(given: Namespace, checkout: Checkout, video: Path, memory: Path) -> Run:
    if not (saved := memory.with_suffix(".json")).exists():
        shutil.rmtree(memory, ignore_errors=True)
        memory.parent.mkdir(parents=True, exist_ok=True)
        if checkout.name == "decord":
            model = load_settings(overrides=parse_assignments(given.set)).encoder.model
            done = checkout.python(BASELINE, model, video, memory)
        else:
            done = checkout.ingest(video, memory, given.preset)
        saved.write_text(json.dumps(done))
    return Run(*json.loads(saved.read_text()))


def found_first(
    given: Namespace, checkout: Checkout, memory: Path, items: list[Item]
) -> list[bool]:
    texts = [item.text for item in items]
    if checkout.name == "decord":
        import faiss

        settings = load_settings(overrides=parse_assignments(given.set)).encoder
        embeddings = shared_encoder(settings).encode_texts(texts)
        times = faiss.read_index(str(memory)).search(embeddings, 1)[1].tolist()
    else:
        times = json.loads(checkout.python(SEARCHES, memory, json.dumps(texts)).output)
    return [
        any(lies_in(time, window) for time in best for window in item.windows)
        for best, item in zip(times, items, strict=True)
    ]


def recall(given: Namespace, checkouts: list[Checkout], out: Path) -> Iterator[str]:
    items, found = read_labels(given.queries), dict[str, list[bool]]()
    for video in given.videos:
        own = [item for item in items if not item.video or Path(item.video).name == video.name]
        for each in checkouts if own else ():
            memory = memory_of(out, each, given.preset, video)
            found.setdefault(each.name, []).extend(found_first(given, each, memory, own))
    ours = np.array(found.pop("this", []))
    yield f"this: {ours.sum()} of {len(ours)} searches found first"
    for name, theirs in ((name, np.array(each)) for name, each in found.items()):
        lost, won = (theirs & ~ours).sum(), (ours & ~theirs).sum()
        yield f"{name}: {theirs.sum()}; this one loses {lost} of them and wins {won} others"


def run(given: Namespace) -> None:
    checkouts = processes.checkouts(given)
    with TemporaryDirectory() as scratch:
        for each in checkouts:  # downloads, converts and compiles
            each.ingest(SAMPLE, Path(scratch, each.name), given.preset)
        checkouts += [checkouts[0]._replace(name="decord")] * given.decord
        out, rows = given.out or Path(scratch, "out"), []
        totals = np.zeros(len(checkouts))
        for video in given.videos:
            memories = [memory_of(out, each, given.preset, video) for each in checkouts]
            runs = [timed(given, c, video, m) for c, m in zip(checkouts, memories, strict=True)]
            with Memory(memories[0]) as memory:
                info = memory.info()
            cells = (f"{each.seconds:.1f} s, {each.megabytes:.0f} MB" for each in runs)
            ratios = (f"{each.seconds / runs[0].seconds:.2f}" for each in runs[1:])
            encoded = f"{info.frames_encoded} of {info.frames_seen}"
            rows.append([video.name, encoded, info.events, *cells, *ratios])
            totals += [each.seconds for each in runs]
        ratios = (f"{each / totals[0]:.2f}" for each in totals[1:])
        rows.append(["all", "", "", *(f"{each:.1f} s" for each in totals), *ratios])
        names = [each.name for each in checkouts]
        headers = [given.preset, "encoded", "events", *names, *(f"{n} / this" for n in names[1:])]
        print(processes.processor(), tabulate(rows, headers, "github"), sep="\n")
        if given.queries:
            print(*recall(given, checkouts, out), sep="\n")
