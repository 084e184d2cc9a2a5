"""Times how soon a live stream can be searched, and searches, without and with a question running.

A stand-in for the page fetches the live picture and the tiers throughout.
"""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import count, cycle, pairwise
from threading import Thread

import numpy as np
import urllib3
from tabulate import tabulate

from benchmarks.watch_process import Watched, watching
from mmmem.client import ServerError

SIGHTS = "a person", "a dog", "a car", "water", "a room", "a ball", "an animal"
QUESTIONS = "What is happening now?", "What do you see?", "Is anyone there right now?"
_PAUSE_SECONDS = 3


def in_the_background(work: Callable[[], None]) -> None:
    def until_the_server_stops() -> None:
        with suppress(ServerError, urllib3.exceptions.HTTPError):
            work()

    Thread(target=until_the_server_stops, daemon=True).start()


def note_time(times: list[float], _: str) -> None:
    times.append(time.perf_counter())


def view(watched: Watched) -> None:
    seen = "0"
    for turn in count():
        live = urllib3.request("GET", f"{watched.url}/api/live?source=live&seen={seen}")
        seen = live.headers.get("Picture-Number", seen)
        for route in ("health", "video", "tiers", "timeline") if turn % 10 == 0 else ():
            urllib3.request("GET", f"{watched.url}/api/{route}?source=live")


def measure(watched: Watched, seconds: float, label: str) -> list[list[object]]:
    client, searches = watched.client, []
    zero = datetime.fromisoformat(client.info()["streams"][0]["started_at"]).timestamp()
    commits: list[tuple[float, float]] = []
    events, end = client.events("written"), time.time() + seconds
    in_the_background(
        lambda: commits.extend((each["time"], time.time() - zero) for _, each in events)
    )
    for sight in cycle(SIGHTS):
        started = time.perf_counter()
        client.search(
            f"{sight} {time.time():.1f}"
        )  # a new text each time, which nothing has cached
        searches.append(time.perf_counter() - started)
        time.sleep(1.37)
        if time.time() > end:
            break
    sampled = [done - taken for taken, done in commits]
    # A frame that is not sampled waits for the next one that is.
    every = [
        done - instant
        for (before, _), (taken, done) in pairwise(commits)
        for instant in np.arange(taken, before, -1 / 30)
    ]
    rows = {"any frame searchable": every, "sampled frame searchable": sampled, "search": searches}
    return [
        [label, name, len(values), *np.percentile(values, [50, 95, 100])]
        for name, values in rows.items()
    ]


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("source")
    parser.add_argument("--seconds", type=float, default=120, help="of each of the two parts")
    parser.add_argument("flags", nargs="*", help="for mmmem watch, after --")


def run(given: Namespace) -> None:
    answers = []
    with watching(f"live={given.source}", *given.flags) as watched:

        def keep_asking() -> None:
            for question in cycle(QUESTIONS):
                started = time.perf_counter()
                pieces: list[float] = []
                watched.client.ask(question, on_text=partial(note_time, pieces))
                answers.append((pieces[0] - started, time.perf_counter() - started))
                time.sleep(_PAUSE_SECONDS)

        next(watched.client.events("written"))
        in_the_background(lambda: view(watched))
        rows = measure(watched, given.seconds, "captioning")
        in_the_background(keep_asking)
        rows += measure(watched, given.seconds, "answering")
        # The first answer loads models, and waits for a caption.
        for name, values in zip(
            ["first word", "whole answer"], np.transpose(answers[1:]), strict=True
        ):
            rows.append(["answering", name, len(values), *np.percentile(values, [50, 95, 100])])
        info, shed = watched.client.info(), watched.client.health()["sources"][0]["shed"]
    print(
        tabulate(rows, ["while", "seconds", "n", "median", "95%", "most"], "github", floatfmt=".2f")
    )
    print(f"{info['frames_encoded']} of {info['frames_seen']} frames encoded, {shed} shed")
    print(f"{info['captions']} of {info['events']} events captioned")
