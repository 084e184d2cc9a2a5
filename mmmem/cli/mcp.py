from mmmem.cli.groups import Opening
from mmmem.extras import needing


def mcp(opening: Opening) -> None:
    """Let an assistant search and ask a memory, by the Model Context Protocol on stdio."""

    with needing("mcp", "mmmem mcp"):
        from mmmem.live.assistant import make_server

    with opening.memory() as memory:
        make_server(memory).run("stdio")
