"""The commands that give an assistant the memory's tools: by MCP, and through a shell."""

import json
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from typer import Argument, Option

from mmmem.cli import options
from mmmem.config.extras import needing
from mmmem.errors import InputError
from mmmem.io.outputs import write_files
from mmmem.io.paths import prepare_folder
from mmmem.io.terminal import escaped_for_json


def mcp(
    configuring: options.Configuring,
    target: Annotated[
        str | None, Argument(metavar="TARGET", help="Without it, a memory of the assistant's own.")
    ] = None,
    allow: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="The assistant may add recordings from here; repeatable."),
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="It may not store notes.")] = False,
) -> None:
    """Give an assistant the memory's tools, by the Model Context Protocol on stdio."""
    with needing("mcp", "mmmem mcp"):
        from mmmem.server.mcp import AssistantServer
    from mmmem.api import Memory
    from mmmem.server.adding import Adder
    from mmmem.sources.addresses import is_address

    if not (target or allow):
        raise InputError("name a memory or a recording, or with --allow a folder of recordings")
    folder = Path(target or user_data_path("mmmem", False) / "assistant.mem").expanduser()
    if allow and (read_only or folder.is_file() or is_address(target)):
        raise InputError("--allow adds to a memory's folder; drop the recording and --read-only")
    with ExitStack() as opened:
        if allow:
            open_memory = partial(Memory, folder, **configuring.arguments())
            adder = Adder(allow, open_memory)
            memory = opened.enter_context(open_memory())
            server = AssistantServer(memory, opened.enter_context(adder))
        else:
            opening = options.Opening(**vars(configuring), target=target or "")
            server = AssistantServer(opened.enter_context(opening.memory()), None, read_only)
        server.run("stdio")


def tool(
    opening: options.Opening,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="The tool. Without it, all are described.")
    ] = None,
    arguments: Annotated[
        list[str] | None, Argument(metavar="KEY=VALUE", help="Such as after=1:30 or box=[0,0,1,1].")
    ] = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Write its pictures here.")] = None,
) -> None:
    """Call one of the memory's tools, as an assistant with a shell would. It prints JSON."""
    given = dict(map(_argument, arguments or ()))
    with opening.memory() as memory:
        if name is None:
            print(json.dumps([each["function"] for each in memory.tools().schemas()]))
            return
        reply = memory.tools().call(name, given)
    from mmmem.io.journal import digest
    from mmmem.qa.tools.declaration import as_json

    listed: list[dict[str, Any]] = []
    for picture in reply.pictures if save else ():
        file = prepare_folder(save or "") / f"{picture.time:09.2f}-{digest(picture.jpeg)[:6]}.jpg"
        write_files({file: picture.jpeg})
        listed.append({"source": picture.source, "time": picture.time, "file": str(file)})
    hint = " Add --save DIR to get the pictures." * bool(reply.pictures and not save)
    result = reply.result | ({"pictures": listed} if listed else {})
    print(escaped_for_json(as_json(result | {"next": reply.result["next"] + hint})))


def _argument(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text!r} has no value; write KEY=VALUE, as in text='a red van'")
    return key, value.strip("[]").replace(" ", "").split(",") if key == "box" else value
