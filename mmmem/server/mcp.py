"""A memory's tools for an assistant, by the Model Context Protocol."""

import threading
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ImageContent, TextContent, Tool, ToolAnnotations

from mmmem.api import Memory
from mmmem.errors import MmmemError
from mmmem.qa.tools.declaration import Picture, ToolReply, called, schema_of
from mmmem.qa.tools.toolbox import ABOUT, MAX_PICTURES, After, Before, Source
from mmmem.server.adding import Adder

_WRITING = "note", "add"


class AssistantServer(MCPServer):
    """Offers the memory's own tools, `ask` and `info`, and with an `adder` those that add."""

    def __init__(self, memory: Memory, adder: Adder | None = None, read_only: bool = False) -> None:
        adding = " `recordings` lists the files that `add` can put into it." * bool(adder)
        super().__init__("mmmem", instructions=ABOUT + adding, log_level="WARNING")
        self._memory, self._adder, self._one_at_a_time = memory, adder, threading.Lock()
        self._tools = memory.tools(read_only=read_only)
        self._own: dict[str, Callable[..., ToolReply]] = {"ask": self._ask, "info": self._info}
        if adder:
            self._own |= {"recordings": adder.recordings, "add": adder.add}

    async def list_tools(self) -> list[Tool]:
        schemas = [*self._tools.schemas(), *map(schema_of, self._own.values(), self._own)]
        return [
            Tool(
                name=each["name"],
                description=each["description"],
                input_schema=each["parameters"],
                annotations=ToolAnnotations(
                    read_only_hint=each["name"] not in _WRITING,
                    destructive_hint=False,
                    open_world_hint=False,
                ),
            )
            for each in (schema["function"] for schema in schemas)
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult:
        try:
            if self._adder and name == "add":
                reply = await self._add(self._adder, arguments, context)
            else:
                reply = await anyio.to_thread.run_sync(self._call, name, arguments)
        except (MmmemError, OSError) as error:
            raise ToolError(str(error)) from None
        images = (
            ImageContent(type="image", data=b64encode(each.jpeg).decode(), mime_type="image/jpeg")
            for each in reply.pictures
        )
        return CallToolResult(content=[TextContent(type="text", text=reply.text()), *images])

    def _call(self, name: str, arguments: dict[str, Any]) -> ToolReply:
        with self._one_at_a_time:
            if name in self._own:
                return called(self._own[name], arguments, name)
            return self._tools.call(name, arguments)

    async def _add(
        self, adder: Adder, arguments: dict[str, Any], context: Context[Any, Any] | None
    ) -> ToolReply:
        add = partial(anyio.to_thread.run_sync, called, adder.add, arguments, "add")
        with anyio.move_on_after(adder.patience_seconds):
            told = -1
            while (reply := await add()).result["state"] == "adding":
                if context and reply.result["done"] > told:
                    told = reply.result["done"]
                    await context.report_progress(told, 1, reply.result["step"])
                await anyio.sleep(0.25)
            return reply
        return await add()

    def _ask(
        self,
        question: str,
        options: list[str] | None = None,
        after: After = None,
        before: Before = None,
        source: Source = None,
    ) -> ToolReply:
        """Has a small local model answer from the memory, and gives the frames that it was shown.
        Your own look at `frames` is better."""
        answer = self._memory.ask(question, options, after=after, before=before, source=source)
        shown = [each for each in answer.evidence if each.jpeg][:MAX_PICTURES]
        return ToolReply(answer.to_json(), list(map(Picture.of, shown)))

    def _info(self) -> ToolReply:
        """Gives the memory's size and counts, and every stream with its dates and gaps."""
        return ToolReply(self._memory.info().to_json())
