"""The entry point: registers the commands, sets up logging, and maps errors to exit codes."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated, NoReturn

import typer
from tqdm import tqdm

from mmmem.cli.ask import ask, chat
from mmmem.cli.assistants import mcp, tool
from mmmem.cli.edit import forget, note, pin
from mmmem.cli.evaluate import evaluate, needle
from mmmem.cli.export import clip, export, summarize
from mmmem.cli.info import info, presets
from mmmem.cli.ingest import ingest, with_ray_address
from mmmem.cli.maintenance import backup, cache, calibrate, check, merge, reindex
from mmmem.cli.options import with_groups
from mmmem.cli.output import print_failures
from mmmem.cli.places import correct_poses, locate, rooms, route, save_map, things
from mmmem.cli.rollout import rollout
from mmmem.cli.search import objects, search, unusual
from mmmem.cli.serve import serve, watch
from mmmem.cli.teach import teach
from mmmem.cli.track import track
from mmmem.errors import MmmemError, SourceError
from mmmem.io.terminal import one_line

INTERRUPTED = 130
_NAMES: dict[object, str] = {evaluate: "eval", save_map: "map"}

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(ingest, search, ask, chat, summarize, objects, track, teach, unusual, info),
    *(locate, things, rooms, route, save_map, correct_poses),
    *(note, pin, forget, clip, export, check, backup, merge, reindex, calibrate, cache),
    *(watch, serve, mcp, tool, rollout, evaluate, needle, presets),
):
    name, gist = _NAMES.get(command), (command.__doc__ or "").split(". ")[0]
    parsing = {"ignore_unknown_options": command is route}  # its goal may be -1,2
    declare = app.command(name, short_help=gist.rstrip(".") + ".", context_settings=parsing)
    declare(with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mmmem {version('mmmem')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A memory for long video and for robots: search it, and ask it questions."""


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "mmmem: warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(one_line(prefix + record.getMessage()), file=sys.stderr)  # above any open bar


def main() -> NoReturn:
    # By default, collecting garbage among torch's modules adds a second to the start and the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="replace")
    log = logging.getLogger("mmmem")
    log.handlers, log.propagate = [_LogLines()], False
    log.setLevel(logging.INFO)
    arguments = with_ray_address(sys.argv[1:]) or ["help"]
    arguments = [*arguments[1:], "--help"] if arguments[0] == "help" else arguments
    try:
        status = app(arguments, prog_name="mmmem", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "mmmem")
        cause = error.format_message().rstrip(".?")
        hint = "put a text of several words in quotes, or " * ("extra argument" in cause)
        _fail([f"{cause}; {hint}see {command} --help"], status=2)
    except SourceError as error:
        _fail([str(failure) for failure in error.failures or [error]])
    except (MmmemError, OSError) as error:
        _fail([str(error)])
    if status == INTERRUPTED:
        resumes = arguments[0] not in ("rollout", "needle", "backup", "track")
        _fail(["interrupted" + "; the same command goes on from here" * resumes], INTERRUPTED)
    sys.exit(status)


def _fail(lines: list[str], status: int = 1) -> NoReturn:
    print_failures(lines)
    sys.exit(status)
