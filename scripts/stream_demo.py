"""Watches a source and serves the page through the Python API. Copy it and change it."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import mmmem
from mmmem.live.notifiers import Alert
from mmmem.live.plan import LiveSource, Plan, StandingQuestion
from mmmem.live.watch import Watch
from mmmem.server.listener import DEFAULT_PORT, Listener


def on_alert(alert: Alert) -> None:
    print(f"{alert['question']} at {alert['moment']['time']:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", nargs="?", default=str(Path(__file__).parents[1] / "assets/sample.mp4")
    )
    parser.add_argument("--alert", default="a sailing boat")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT)
    given = parser.parse_args()
    plan = Plan([LiveSource.parse(given.source)], [StandingQuestion(given.alert)], loop=True)

    with Listener(port=given.port) as listener, TemporaryDirectory() as folder:
        watch = Watch(folder, plan, on_alert)
        with suppress(KeyboardInterrupt), listener.serving(watch):
            print(f"The page is at {listener.url}; Ctrl-C stops", flush=True)
            watch.wait()


if __name__ == "__main__":
    try:
        main()
    except mmmem.MmmemError as error:
        sys.exit(str(error))
