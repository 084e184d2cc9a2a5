"""Times the library's first screen and a search in Chromium, as the number of videos grows.

The videos are those of `files`, with its stand-in models, so this times mmmem's own work.
"""

import logging
import shutil
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from playwright.sync_api import Browser, expect, sync_playwright
from tabulate import tabulate

from benchmarks.files import StandIn, open_memory, write_clips
from mmmem.backends import models
from mmmem.live.plan import Plan
from mmmem.live.watch import Watch
from mmmem.server.listener import Listener

RUNS = 5
_PICTURES_SHOWN = """() => {
  const first = [...document.querySelectorAll(".video img")].slice(0, 8);
  return first.length && first.every((each) => each.complete);
}"""


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def until_indexed(watch: Watch, count: int) -> None:
    while True:
        with watch.viewing() as memory:
            if memory.store.files.counts()["added"] == count and not memory.store.summaries.due():
                return
        time.sleep(1)


def in_the_browser(browser: Browser, url: str, run: int) -> tuple[float, float]:
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    screen = seconds_for(lambda: (page.goto(url), page.wait_for_function(_PICTURES_SHOWN)))
    page.get_by_role("tab", name="Search").click()
    page.locator("#query").fill(f"a view in colour {run}")

    def search() -> None:
        page.keyboard.press("Enter")
        expect(page.locator("#results .moment").first).to_be_visible(timeout=60_000)

    seconds = screen, seconds_for(search)
    page.close()
    return seconds


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("counts", type=int, nargs="*", default=[1_000, 10_000])
    parser.add_argument("--out", type=Path, help="keeps the videos and memories, to resume")


def run(given: Namespace) -> None:
    logging.getLogger("mmmem").setLevel(logging.ERROR)
    stand_in: Any = StandIn()
    models.shared_sentence_encoder = lambda name: stand_in
    options = {"encoder": stand_in, "video_llm": stand_in, "overrides": {"words.screen": False}}
    rows = []
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        for count in given.counts:
            folder = Path(given.out or scratch, str(count)).resolve()
            if not folder.exists():
                write_clips(folder / "clips", count)
                with open_memory(folder, None) as memory:
                    memory.ingest(folder / "clips")
                    memory.summarize()
            watch = Watch(folder / "memory", Plan(folder=folder / "clips"), **options)
            with Listener(port=0) as listener, listener.serving(watch):
                until_indexed(watch, count)
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                runs = [in_the_browser(browser, listener.url, each) for each in range(RUNS)]
                browser.close()
            rows.append([count, runs[0][1], *np.median(runs, axis=0)])
    headings = ["videos", "first search", "first screen", "search"]
    print(tabulate(rows, headings, "github", floatfmt=".2f"))
