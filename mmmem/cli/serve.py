"""The commands that run until they are stopped: serve, watch and mcp."""

import json
import logging
import os
import re
import signal
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from platformdirs import user_data_path
from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.journal import digest
from mmmem.io.terminal import busy, one_line
from mmmem.io.times import format_seconds

if TYPE_CHECKING:
    from mmmem.live.plan import Plan
    from mmmem.server.listener import Listener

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

        from mmmem.server.listener import Listener

        try:
            size = TypeAdapter(ByteSize).validate_python(self.max_upload)
        except ValidationError:
            problem = f"--max-upload cannot be {self.max_upload!r}; write it as 4GB"
            raise InputError(problem) from None
        # Several threads compute at once, and one that spins while it waits takes another's core.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        with Listener(self.host, self.port, self.token, size) as listener:
            yield listener

    def run_until_stopped(
        self, listener: "Listener", folder: Path, plan: "Plan | None", opening: dict[str, Any]
    ) -> None:
        from mmmem.live.watch import Watch

        for number in signal.Signals:
            # Under nohup, a closed terminal is ignored, and that must not change.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        with busy("Starting"):
            on_alert = partial(_print_alert, listener.url, self.as_json)
            watch = Watch(folder, plan, on_alert, shrink=output.asking(self.yes), **opening)
        with suppress(KeyboardInterrupt), listener.serving(watch):
            log.info("The page is at %s; Ctrl-C stops", listener.url)
            # Without a display, webbrowser would start a browser inside this terminal.
            has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
            if not self.no_browser and sys.stderr.isatty() and has_display:
                secret = f"/#token={quote(self.token, safe='')}" if self.token else ""
                webbrowser.open(listener.url + secret)
            with suppress(KeyboardInterrupt):
                watch.wait()
            log.info("Stopping")


def _print_alert(url: str, as_json: bool, alert: dict[str, Any]) -> None:
    moment = alert["moment"]
    image = f"{url}/api/pictures/{moment['keyframe']}"
    when = format_seconds(moment["time"])
    if moment["at"]:
        when = f"{datetime.fromisoformat(moment['at']).astimezone():%Y-%m-%d %H:%M:%S}"
    line = one_line(f"{when} {moment['source']}: {alert['question']} {image}")
    print(json.dumps(alert | {"picture": image}) if as_json else line, flush=True)


def serve(
    target: Annotated[
        Path, Argument(metavar="TARGET", help="A folder of videos, a memory or a video.")
    ],
    serving: Serving,
    writing: options.Writing,
    memory: Annotated[
        Path | None, Option(metavar="DIR", help="Where the memory of a folder of videos is kept.")
    ] = None,
) -> None:
    """Serve the page and the HTTP API for a folder of videos, a memory or a video."""
    if re.match(r"\w{3,}:[/\\]", str(target)):
        raise InputError("serve takes a folder or a video; for an address, use mmmem watch")
    with serving.listening() as listener:
        from mmmem.live.plan import Plan
        from mmmem.store.database import holds_memory, is_free_for_a_memory

        opening, plan = writing.arguments(), None
        is_folder = target.is_dir() and not holds_memory(target)
        was_served = holds_memory(_memory_for(target.resolve()))  # its drive may be unplugged
        is_folder |= was_served and not target.exists()
        if is_folder and (memory or was_served or not is_free_for_a_memory(target)):
            plan = Plan(folder=target.resolve())
            target = memory or _memory_for(target.resolve())
            log.info("The memory is kept in %s; --memory DIR names another place", target)
        elif memory:
            raise InputError(f"{target} is no folder of videos; drop --memory")
        elif target.is_file():
            from mmmem.api import open_target

            with open_target(target, **opening) as opened:
                target = opened.store.folder or target
            opening["only_reads"] = True
        elif not target.exists():
            log.info("%s does not exist, so a new memory begins there", target)
        serving.run_until_stopped(listener, target, plan, opening)


def _memory_for(folder: Path) -> Path:
    """It is not in the folder, which may be read-only, synchronised or on a network drive."""
    name = re.sub(r"[^\w.-]+", "-", folder.name)[:60]
    return user_data_path("mmmem", False) / f"{name}-{digest(os.fsencode(folder).hex())[:8]}.mem"


def watch(
    serving: Serving,
    writing: options.Writing,
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE",
            help="webcam, browser, an rtsp:// or http:// address, a video file, or sim. "
            "NAME=SOURCE names it.",
        ),
    ] = None,
    memory: Annotated[
        Path | None,
        Option(metavar="DIR", help="The memory. Without it, watch-NAME.mem in this folder."),
    ] = None,
    temporary: Annotated[bool, Option("--temporary", help="Delete the memory at the end.")] = False,
    plan_file: Annotated[
        Path | None,
        Option("--sources", metavar="FILE", help="Sources, zones, alerts and webhooks, in YAML."),
    ] = None,
    alerts: Annotated[
        list[str] | None,
        Option("--alert", metavar="TEXT", help="Tell me when this is in view; repeatable."),
    ] = None,
    confirm: Annotated[
        bool, Option("--confirm", help="The video-LLM must agree before an --alert fires.")
    ] = False,
    webhooks: Annotated[
        list[str] | None, Option("--webhook", metavar="URL", help="Post alerts here; repeatable.")
    ] = None,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Publish alerts to this mqtt:// or mqtts:// broker.")
    ] = None,
    listen: Annotated[bool, Option("--listen", help="Transcribe the sources' speech.")] = False,
    no_verify: Annotated[
        bool, Option("--no-verify", help="Take any certificate of an rtsps:// or https:// source.")
    ] = False,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="ZONE", help="Mask left,top,right,bottom, each from 0 to 1; repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="ZONE", help="Mask all but this; repeatable.")
    ] = None,
    speed: Annotated[
        float, Option(metavar="X", help="Play files and simulators this fast; inf for at once.")
    ] = 1,
    loop: Annotated[bool, Option("--loop", help="Play files again when they end.")] = False,
) -> None:
    """Remember live sources, and search and ask them in a page while they run."""
    with ExitStack() as opened:
        listener = opened.enter_context(serving.listening())

        from mmmem.live.plan import LiveSource, Plan, StandingQuestion, read_plan
        from mmmem.sources.live import expanded
        from mmmem.store.cache import temporary_folder

        opening = writing.arguments()
        from_file = read_plan(plan_file) if plan_file else Plan()
        named = [LiveSource.parse(text, only or (), ignore or ()) for text in sources or ()]
        if not (named or from_file.sources):
            raise InputError("there is nothing to watch; give a source, such as browser or a video")
        if (only or ignore) and not named:
            raise InputError("--only and --ignore apply to sources on the command line; move them")
        asked = [StandingQuestion(text, confirm=confirm) for text in alerts or ()]
        plan = Plan(
            [
                replace(each, listen=listen or each.listen, verify=each.verify and not no_verify)
                for each in (*from_file.sources, *named)
            ],
            [*from_file.questions, *asked],
            [*from_file.webhooks, *map(expanded, webhooks or ())],
            speed,
            loop,
            expanded(mqtt) if mqtt else from_file.mqtt,
        )
        if temporary and memory:
            raise InputError("--temporary makes a memory of its own; drop it, or drop --memory")
        if temporary:
            memory = opened.enter_context(temporary_folder())
        elif memory is None:
            name = re.sub(r"[^\w.-]+", "-", plan.sources[0].name)[:60]
            memory = Path(f"watch-{name}.mem").absolute()
            log.info("The memory is kept in %s; --memory DIR names another place", memory)
        serving.run_until_stopped(listener, memory, plan, opening)
