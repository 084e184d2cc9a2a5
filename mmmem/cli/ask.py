"""The commands that ask questions."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.terminal import one_line

log = logging.getLogger(__name__)


def ask(
    opening: options.Opening,
    filters: options.Filters,
    question: Annotated[str | None, Argument(metavar="QUESTION", help="In quotes.")] = None,
    choices: Annotated[
        list[str] | None,
        Option("--option", metavar="TEXT", help="An answer to choose from; repeatable."),
    ] = None,
    questions: Annotated[
        Path | None,
        Option(metavar="FILE", help="Many questions, as JSON lines or CSV. Prints JSON lines."),
    ] = None,
    read: Annotated[
        str | None,
        Option(metavar="HOW", help="What the model gets: auto, pictures, or attention over slots."),
    ] = None,
    rounds: options.Rounds = None,
    explain: Annotated[
        bool, Option("--explain", help="Also print the plan, and what each step found.")
    ] = False,
    plan: Annotated[
        str | None, Option(metavar="JSON", help="A plan of your own, as --explain prints it.")
    ] = None,
    out: options.Out = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question, and cite the moments that the answer rests on."""
    from mmmem.qa.choice import checked_question
    from mmmem.qa.planning import checked_plan

    opening.set("answer.read", read)
    opening.set("agent.rounds", rounds)
    if questions:
        if question is not None or choices or save or plan:
            raise InputError(
                "--questions takes no question, --option, --plan or --save; drop those"
            )
        from mmmem.qa.batch import QUESTION_COLUMNS, ask_all, read_requests

        requests = read_requests(questions, QUESTION_COLUMNS, filters.arguments())
        with opening.memory(will_ask=True) as memory:
            output.print_json_lines(ask_all(memory, requests, out))
        return
    if question is None or out:
        raise InputError("give a question in quotes, or --questions FILE with an optional --out")
    checked_question(question, choices)  # first, since opening a recording ingests it
    own_plan = None if plan is None else checked_plan(plan)
    output.check_can_save(save)
    with opening.memory(will_ask=True) as memory, output.Typewriter(as_json) as on_text:
        memory.models.preload_video_llm()
        answer = memory.ask(
            question, choices, **filters.arguments(), on_text=on_text, plan=own_plan
        )
    if as_json:
        output.print_json(answer.to_json())
    else:
        output.print_answer(answer)
        if explain and answer.plan:
            output.print_plan(answer.plan)
    output.save_moments(answer.evidence, save, f"Q: {question}\nA: {answer.answer}")


def chat(
    opening: options.Opening,
    filters: options.Filters,
    rounds: options.Rounds = None,
    as_json: options.Json = False,
) -> None:
    """Ask one question after another, a line each. A follow-up may refer to the last answer."""
    opening.set("agent.rounds", rounds)
    with opening.memory(will_ask=True) as memory:
        conversation = memory.chat(**filters.arguments())
        for question in _questions():
            try:
                with output.Typewriter(as_json) as on_text:
                    answer = conversation.ask(question, on_text=on_text)
            except InputError as error:
                log.warning("%s", error)
                continue
            if as_json:
                output.print_json_lines([{"question": question} | answer.to_json()])
            else:
                output.print_answer(answer)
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
            if not is_typed:
                print(f"> {one_line(line)}", file=sys.stderr, flush=True)
            yield line
