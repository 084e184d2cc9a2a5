import logging
import sys
from collections.abc import Iterator

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import Typewriter, print_answer, print_json_lines
from mmmem.errors import InputError

log = logging.getLogger(__name__)


def chat(
    opening: Opening,
    filters: Filters,
    rounds: options.Rounds = None,
    as_json: options.Json = False,
) -> None:
    """Ask one question after another, a line each. A follow-up may refer to the last answer."""

    opening.set("agent.rounds", rounds)
    with opening.memory(will_ask=True) as memory:
        conversation = memory.chat(**filters.arguments())
        for question in _questions():
            try:
                with Typewriter(as_json) as on_text:
                    answer = conversation.ask(question, on_text=on_text)
            except InputError as error:
                log.warning("%s", error)
                continue
            if as_json:
                print_json_lines([{"question": question} | answer.to_json()])
            else:
                print_answer(answer)
                print(flush=True)


def _questions() -> Iterator[str]:
    if is_typed := sys.stdin.isatty():
        log.info("Ask away. Ctrl-D or `exit` ends it.")
    while True:
        print("> " * is_typed, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("exit", "quit"):
            return
        if line := line.strip().lstrip("\ufeff"):
            yield line
