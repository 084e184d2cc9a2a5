"""Grows a memory to a thousand hours, and follows the cost of writing to it and of searching it.

The keys are synthetic: scenes and frames are drawn with the mean and spread of a real video's.
Captions are random words from a small vocabulary, and pictures are a few bytes. The real video is
ingested among them, and its labelled searches are the queries. Run it again to resume.
"""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import psutil
from matplotlib.figure import Figure
from tabulate import tabulate

from mmmem import Memory, load_settings
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.evaluation.items import Item
from mmmem.io.images import to_jpeg
from mmmem.io.terminal import Progress
from mmmem.retrieval.frames import ranking_background
from mmmem.sources.video_file import VideoFile
from mmmem.store.embeddings import EMBEDDING_TYPE
from mmmem.store.index.index import FRAMES, in_range
from mmmem.store.streams import Stream
from mmmem.store.tiers.texts import content_words
from mmmem.types import Floats, unit_length

WAYS = {"indexed": {"archive.index_above": 0}, "exact": {"archive.index_above": 10**12}}
MOST_EXACT_HOURS = 100
NOT_LIKE_ANY = 0.7
"""The part of a scene that lies outside the few directions which the real scenes span."""


class Inventor:
    def __init__(self, real: Memory, words: list[str]) -> None:
        table, (stream,) = real.store.keyframes.table(), real.store.streams.all()
        keys, events = table.embeddings(np.arange(len(table.id))), table.event
        scenes = np.stack([keys[events == each].mean(axis=0) for each in np.unique(events)])
        self._mean, self._within = scenes.mean(axis=0), keys - scenes[events]
        self._between, self._words = scenes - self._mean, words
        self._step, self._in_a_scene = stream.end_time / len(keys), len(keys) // len(scenes)
        self._jpeg = to_jpeg(np.zeros((8, 8, 3), np.uint8), 1)

    def add_an_hour(self, memory: Memory, hour: int) -> None:
        dice, store = np.random.default_rng(hour), memory.store
        keys, settings = self._keys(dice).astype(EMBEDDING_TYPE), memory.settings.for_stream()
        with store.database.transaction():
            stream = store.streams.reserve_id()
            store.streams.save(
                Stream(stream, f"synthetic {hour}", settings, end_time=3600, complete=True)
            )
            for number, key in enumerate(keys):
                event, time = number // self._in_a_scene, number * self._step
                row = stream, event, time, time, time + self._step, key.tobytes()
                sql = "INSERT INTO keyframes VALUES (NULL, ?, ?, ?, ?, ?, 0, NULL, NULL, ?, x'')"
                store.database.run(sql, *row)
                store.database.run(
                    "INSERT INTO pictures VALUES (last_insert_rowid(), 0, ?)", self._jpeg
                )
            for event in range(len(keys) // self._in_a_scene):
                ranks = (dice.zipf(1.2, 10) - 1) % len(self._words)
                caption = " ".join(self._words[rank] for rank in ranks)
                store.texts.add_caption((stream, event), caption, "synthetic")
        store.index.update()

    def _keys(self, dice: np.random.Generator) -> Floats:
        def like(rows: Floats, count: int) -> Any:
            return dice.standard_normal((count, len(rows)), np.float32) @ rows / len(rows) ** 0.5

        count = int(3600 / self._step / self._in_a_scene)
        own = dice.standard_normal((count, len(self._mean)), np.float32) * self._between.std(axis=0)
        shared = like(self._between, count) * (1 - NOT_LIKE_ANY**2) ** 0.5
        scenes = (self._mean + shared + NOT_LIKE_ANY * own).repeat(self._in_a_scene, axis=0)
        return unit_length(scenes + like(self._within, len(scenes)))


def timed_searches(
    folder: Path, items: list[Item], models: Any, settings: Any, **filters: Any
) -> dict[str, float]:
    """The texts' embeddings come from the cache. `open` lasts until the first result."""
    before, began = psutil.Process().memory_info().rss, perf_counter()
    with Memory(folder, overrides=settings, **models) as memory:
        memory.search("a first search")
        opening, seconds = perf_counter() - began, []
        for item in items:
            began = perf_counter()
            memory.search(item.text, **filters)
            seconds.append(perf_counter() - began)
        grown = psutil.Process().memory_info().rss - before
    return {
        "open": opening,
        "p50": median(seconds),
        "p95": float(np.quantile(seconds, 0.95)),
        "MB": grown / 1e6,
    }


def agreement(folder: Path, items: list[Item], models: Any, real: str) -> Iterator[str]:
    """By embeddings alone. Exact search reads the database in parts, as it would not fit in RAM."""
    with Memory(folder, overrides={"recall.caption_weight": 0}, **models) as memory:
        store, texts = memory.store, models["encoder"].encode_texts([item.text for item in items])
        texts = texts - ranking_background(memory.models.calibration)  # as a search ranks
        names, exact = (
            {each.id: each.name for each in store.streams.all()},
            [(-1.0, "", 0.0)] * len(items),
        )
        for first in range(0, store.database.value("SELECT max(id) FROM keyframes"), 50_000):
            entries, keys = in_range(store.database, FRAMES, first + 1, first + 50_000)
            scores = texts @ keys.T
            best = zip(scores.max(axis=1), entries[scores.argmax(axis=1)], strict=True)
            here = ((score, names[each["stream"]], round(each["time"], 3)) for score, each in best)
            exact = list(map(max, exact, here))
        firsts = (memory.search(item.text, always=True)[0] for item in items)
        indexed = [(each.score, each.source, each.time) for each in firsts]
    for name, results in ("exact", exact), ("indexed", indexed):
        right = sum(
            source == real and any(start - 1 <= time <= end + 1 for start, end in item.windows)
            for (_, source, time), item in zip(results, items, strict=True)
        )
        yield f"{name}: {right} of {len(items)} found first"
    same = sum(a[1:] == b[1:] for a, b in zip(exact, indexed, strict=True))
    yield f"the same first result: {same}"


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((9, 3.2), layout="constrained")
    writing, searching = figure.subplots(1, 2)
    writing.plot(*zip(*((row["hours"], row["write"]) for row in rows), strict=True), "o-")
    writing.set(title="Storing and indexing an hour", ylabel="seconds", ylim=(0, None))
    for name in "exact", "indexed":
        points = [(row["hours"], 1000 * row[f"{name} p95"]) for row in rows if f"{name} p95" in row]
        searching.plot(*zip(*points, strict=True), "o-", label=name)
    searching.set(title="A search, 95th percentile", ylabel="ms", yscale="log")
    searching.legend()
    for axes in writing, searching:
        axes.set(xscale="log", xlabel="hours of synthetic keys")
    figure.savefig(path)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("queries", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("out", type=Path, help="a folder, which needs 8 GB for 1,000 hours")
    parser.add_argument("--hours", type=int, nargs="+", default=[1, 3, 10, 30, 100, 300, 1000])


def run(given: Namespace) -> None:
    items, folder = read_labels(given.queries), given.out / "archive.mem"
    journal = given.out / "figures.json"
    rows = json.loads(journal.read_text()) if journal.exists() else []
    with closing(ResultCache()) as cache:
        models = cache.models(load_settings(), "auto")
        models["encoder"].encode_texts(["a first search", *(i.text for i in items)])
        words = Counter(word for item in items for word in content_words(item.text))
        with Memory(preset="fast", **models) as real:
            real.ingest(VideoFile(given.video))
            inventor = Inventor(real, [word for word, _ in words.most_common()])
        for hours in given.hours[len(rows) :]:
            with Memory(folder, preset="fast", **models) as memory:
                memory.ingest(given.video)
                done, began = len(memory.store.streams.all()) - 1, perf_counter()
                with Progress("Writing", hours, "hours", done) as bar:
                    for hour in range(done, hours):
                        inventor.add_an_hour(memory, hour)
                        bar.advance()
                row = {"hours": hours, "write": (perf_counter() - began) / max(1, hours - done)}
            for name in ["indexed", *["exact"] * (hours <= MOST_EXACT_HOURS)]:
                figures = timed_searches(folder, items, models, WAYS[name])
                row |= {f"{name} {key}": value for key, value in figures.items()}
            rows.append(row)
            journal.write_text(json.dumps(rows))
        print(tabulate(rows, "keys", "github", floatfmt=".3f"))
        for filters in {}, {"after": 600, "before": 1800}:
            print("again", filters, timed_searches(folder, items, models, {}, **filters))
        print(*agreement(folder, items, models, given.video.name), sep="\n")
    plot(rows, given.out / "archive.png")
