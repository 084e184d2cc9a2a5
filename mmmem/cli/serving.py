"""What `watch` and `serve` share: their flags, and running until they are stopped."""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from typer import Option

from mmmem.cli import options
from mmmem.cli.output import asking
from mmmem.clock import format_seconds
from mmmem.errors import InputError
from mmmem.plain_text import one_line
from mmmem.progress import busy

if TYPE_CHECKING:
    from mmmem.live.plan import Plan
    from mmmem.live.server.listener import Listener

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Serving:
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = (
        "127.0.0.1"
    )
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8470
    token: Annotated[
        str | None,
        Option(metavar="TEXT", envvar="MMMEM_TOKEN", help="Every request must carry it."),
    ] = None
    max_upload: Annotated[
        str, Option(metavar="SIZE", help="The largest video that the page takes.")
    ] = "4GB"
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open the page.")] = False
    yes: options.Yes = False
    as_json: Annotated[bool, Option("--json", help="Print alerts as JSON lines.")] = False

    @contextmanager
    def listening(self) -> Iterator["Listener"]:
        from pydantic import ByteSize, TypeAdapter, ValidationError

        from mmmem.live.server.listener import Listener

        try:
            size = TypeAdapter(ByteSize).validate_python(self.max_upload)
        except ValidationError:
            raise InputError(
                f"--max-upload cannot be {self.max_upload!r}; write it as 4GB"
            ) from None
        # Several threads compute at once, and one that spins while it waits takes another's core.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        with Listener(self.host, self.port, self.token, size) as listener:
            yield listener

    def run_until_stopped(
        self, listener: "Listener", folder: Path, plan: "Plan | None", opening: dict[str, Any]
    ) -> None:
        from mmmem.live.watch import Watch

        for ending in signal.Signals:
            # Under nohup, a closed terminal is ignored and stays so.
            if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) != signal.SIG_IGN:
                signal.signal(ending, signal.default_int_handler)
        with busy("Starting"):
            on_alert = partial(_print_alert, listener.url, self.as_json)
            watch = Watch(folder, plan, on_alert, shrink=asking(self.yes), **opening)
        with suppress(KeyboardInterrupt), listener.serving(watch):
            log.info("The page is at %s; Ctrl-C stops", listener.url)
            if not self.no_browser and sys.stderr.isatty():
                secret = f"/#token={quote(self.token, safe='')}" if self.token else ""
                _open_page(listener.url + secret)
            with suppress(KeyboardInterrupt):
                watch.wait()
            log.info("Stopping")


def _open_page(url: str) -> None:
    import webbrowser

    # Without a display it would start a browser inside this terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        webbrowser.open(url)


def _print_alert(url: str, as_json: bool, alert: dict[str, Any]) -> None:
    moment = alert["moment"]
    picture = f"{url}/api/pictures/{moment['keyframe']}"
    when = format_seconds(moment["time"])
    if moment["at"]:
        when = f"{datetime.fromisoformat(moment['at']).astimezone():%Y-%m-%d %H:%M:%S}"
    line = one_line(f"{when} {moment['source']}: {alert['question']} {picture}")
    print(json.dumps(alert | {"picture": picture}) if as_json else line, flush=True)
