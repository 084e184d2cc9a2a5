"""Times an answer from the memory beside one from 16 uniform frames, with each cache in turn."""

import argparse
from collections import defaultdict
from contextlib import closing
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from mmmem import Memory, load_settings
from mmmem.backends.models import shared_video_llm
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.dataset import load_dataset
from mmmem.evaluation.methods import parse_methods
from mmmem.evaluation.replay import Replay
from mmmem.evaluation.runner import predict
from mmmem.sources.video_file import VideoFile
from mmmem.store.cache import TokenCache

STATES = "empty caches", "visual tokens cached", "the same frames just read"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("questions", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("--count", type=int, default=9, help="questions, evenly spaced")
    arguments = parser.parse_args()
    dataset = load_dataset([arguments.questions], "mmmem", arguments.video)
    items = dataset.by_video[arguments.video]
    items = items[:: max(1, len(items) // arguments.count)][: arguments.count]
    settings, methods = load_settings(), parse_methods((), ["uniform"], {})
    seconds = defaultdict(list)
    with TemporaryDirectory() as folder:
        with closing(ResultCache()) as cache, Memory(folder, **cache.models(settings, "auto")) as m:
            Replay(VideoFile(arguments.video), m).play_until(inf)
        with Memory(folder) as memory:
            memory.ask("Load the models.", ["one", "two"])
            for item in items:
                for method in methods:
                    values = TokenCache(None, 0)
                    for state in STATES:
                        if state != STATES[-1]:  # a new handle on the weights has read no frames
                            video_llm = shared_video_llm(settings.video_llm, "auto", values)
                            memory.models.video_llm = video_llm
                        record = predict(method, memory, item, dataset.format, 1)
                        seconds[state, method.name].append(record["seconds"])
    rows = []
    for state in STATES:
        ours, theirs = (median(seconds[state, method.name]) for method in methods)
        rows.append([state, ours, theirs, theirs / ours])
    headers = [f"median seconds of {len(items)}", "default", "uniform", "ratio"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
