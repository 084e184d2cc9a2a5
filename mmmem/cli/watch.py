import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli.groups import Writing
from mmmem.cli.serving import Serving
from mmmem.errors import InputError

log = logging.getLogger(__name__)


def watch(
    serving: Serving,
    writing: Writing,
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

        from mmmem.live.addresses import expanded
        from mmmem.live.plan import LiveSource, Plan, StandingQuestion, read_plan
        from mmmem.store.cache import temporary_folder

        opening = writing.arguments()
        filed = read_plan(plan_file) if plan_file else Plan()
        named = [LiveSource.parse(text, only or (), ignore or ()) for text in sources or ()]
        if not (named or filed.sources):
            raise InputError("there is nothing to watch; give a source, such as browser or a video")
        if (only or ignore) and not named:
            raise InputError("--only and --ignore apply to sources on the command line; move them")
        asked = [StandingQuestion(text, confirm=confirm) for text in alerts or ()]
        plan = Plan(
            [*filed.sources, *named],
            [*filed.questions, *asked],
            [*filed.webhooks, *map(expanded, webhooks or ())],
            speed,
            loop,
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
