"""Writes the parts of the manual that the program knows best: its commands and its methods."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from mmmem import Memory
from mmmem.cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
SHARED = {
    "[filters]": ["--after", "--before", "--source"],
    "[settings]": ["--preset", "--config", "--set", "--model", "--device"],
    "[--json]": ["--json"],
}
_PART = re.compile(r"(<!-- Written by scripts/write_reference.py -->\n).*?(<!-- End -->)", re.S)


def commands() -> Iterator[str]:
    program: Any = get_command(app)
    for name, command in program.commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        flags = {each.opts[0]: each for each in command.params if each not in arguments}
        shared = [group for group, members in SHARED.items() if flags.keys() >= set(members)]
        own = [flags[flag] for flag in flags if not any(flag in SHARED[each] for each in shared)]
        needed = (f"{each.opts[0]} {each.metavar}" for each in own if each.required)
        usage = " ".join([name, *map(_in_usage, arguments), *needed, *shared])
        yield f"### {name}\n\n`mmmem {usage}`\n\n{textwrap.fill(command.help, 110)}\n"
        if rows := [each for each in [*arguments, *own] if each.metavar != "TARGET"]:
            yield "\n".join(["| | |\n| --- | --- |", *map(_row, rows), ""])


def _in_usage(argument: Any) -> str:
    name = argument.metavar if argument.required else f"[{argument.metavar}]"
    return str(name + "..." * (argument.nargs < 0))


def _row(parameter: Any) -> str:
    is_flag = parameter.param_type_name == "option"
    name = " ".join(filter(None, [is_flag and parameter.opts[0], parameter.metavar]))
    default = f" Default: `{parameter.default}`." if parameter.default else ""
    variable = f" Or `${parameter.envvar}`." if parameter.envvar else ""
    return f"| `{name}` | {parameter.help}{default}{variable} |"


def methods() -> Iterator[str]:
    yield "| Method | Gives | |\n| --- | --- | --- |"
    arguments = ["\n| Method | Argument | |\n| --- | --- | --- |"]
    for name, method in vars(Memory).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            signature = inspect.signature(method)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()][1:]
            gives = inspect.formatannotation(signature.return_annotation)
            gives = re.sub(r"\b[a-z_.]+\.", "", gives).replace(" | ", " or ")
            about, _, explained = (inspect.getdoc(method) or "").partition("Args:")
            for argument, text in re.findall(r"(?m)^    \**(\w+): (.*(?:\n {8}.*)*)", explained):
                if "s in `search`" not in text:
                    arguments.append(f"| `{name}` | `{argument}` | {' '.join(text.split())} |")
            returned = "" if gives == "None" else f"`{gives}`"
            yield f"| `{name}{inspect.Signature(bare)}` | {returned} | {' '.join(about.split())} |"
    yield from [*arguments, ""]


def pages() -> dict[Path, str]:
    parts = {DOCS / "cli.md": "\n".join(commands()), DOCS / "python.md": "\n".join(methods())}
    return {page: _with_part(page.read_text("utf-8"), part) for page, part in parts.items()}


def _with_part(page: str, part: str) -> str:
    return _PART.sub(lambda marks: f"{marks[1]}\n{part}\n{marks[2]}", page)


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, "utf-8")
