"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.errors import InputError

Target = Annotated[
    Path, Argument(metavar="TARGET", help="A memory's folder, or a recording.", readable=False)
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
After = Annotated[
    str | None, Option(metavar="T", help="Only from this time on: 90, 1:30 or 2026-05-01T14:30.")
]
Before = Annotated[str | None, Option(metavar="T", help="Only up to this time.")]
Sources = Annotated[
    list[str] | None,
    Option("--source", metavar="NAME", help="Only this stream or camera; repeatable."),
]
Save = Annotated[
    Path | None, Option(metavar="DIR", help="Write the pictures and a contact sheet here.")
]
Out = Annotated[
    Path | None, Option(metavar="FILE", help="Also add a batch's results to this JSON lines file.")
]
Results = Annotated[Path, Option("--out", metavar="DIR", help="Where results and plots go.")]
Budget = Annotated[
    str | None,
    Option(metavar="SIZE", help="Hold the memory under this size, such as 50MB; none lifts it."),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Remove what must go without asking.")]
Preset = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="default, fast, live, robot, or a paper's, such as rekv. A memory remembers its own.",
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A preset of your own, in YAML.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting of `mmmem presets default`; repeatable.",
    ),
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="The video-LLM: a Hugging Face name, a folder, or NAME@URL."),
]
Rounds = Annotated[
    int | None, Option(metavar="N", help="Look again while unsure, and answer up to N times.")
]
Agent = Annotated[str, Option(metavar="NAME", help="retrieval, or policy (the trained network).")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]


def chosen_format(name: str | None, out: Path | None, known: tuple[str, ...]) -> str:
    """The flag's, or else the file's suffix, or else the first that is known."""
    name = (name or (out.suffix[1:] if out else "") or known[0]).lower()
    if name not in known:
        raise InputError(f"there is no format {name!r}; choose from {', '.join(known)}")
    return name
