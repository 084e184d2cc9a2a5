import base64
import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters

from mmmem.io.images import from_jpeg
from mmmem.qa.tools.toolbox import READING
from mmmem.server.adding import Adder
from mmmem.server.mcp import AssistantServer
from tests.support import ROOT, toy_memory, write_video


def test_the_official_client_searches_and_asks(sample_folder):
    arguments = ["-m", "mmmem", "mcp", str(sample_folder)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=os.environ, cwd=ROOT)

    async def session():
        async with Client(server) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {*READING, "note", "ask", "info"}
            text, *pictures = (await client.call_tool("overview", {})).content
            assert len(json.loads(text.text)["chapters"]) == len(pictures) > 1
            text, picture = (
                await client.call_tool("frames", {"after": 7, "before": "0:07"})
            ).content
            assert json.loads(text.text)["pictures"] == [{"source": "sample.mp4", "time": 7}]
            objects = await client.call_tool("objects", {"label": "buses", "pictures": False})
            assert "total" in json.loads(objects.content[0].text)
            text, picture = (await client.call_tool("search", {"text": "a bus", "k": 1})).content
            assert 10 <= json.loads(text.text)["moments"][0]["time"] < 15
            assert from_jpeg(base64.b64decode(picture.data)).shape[1] == 512
            asked = {"question": "What colour is the bus?", "options": ["pink", "yellow"]}
            assert json.loads((await client.call_tool("ask", asked)).content[0].text)["choice"] == 1
            visits = await client.call_tool("visits", {"text": "a snowman"})
            assert len(json.loads(visits.content[0].text)["visits"]) == 1
            refusal = await client.call_tool("search", {"text": "a bus", "after": "soon"})
            assert refusal.is_error
            assert "'soon' is not a time" in refusal.content[0].text

    anyio.run(session)


def test_an_assistant_starts_from_nothing_and_reads_only_allowed_folders(tmp_path):
    inside = write_video(tmp_path / "allowed/trips/beach.mp4", [("yellow", 40), ("blue", 40)])
    outside = write_video(tmp_path / "private.mp4", [("red", 2)])
    (tmp_path / "allowed/link.mp4").symlink_to(outside)
    (tmp_path / "allowed/bad.mp4").write_text("no video")

    async def session(server):
        async def call(name, /, **arguments):
            reply = await client.call_tool(name, arguments, progress_callback=on_progress)
            return reply.content[0].text if reply.is_error else json.loads(reply.content[0].text)

        async def on_progress(done, total, step):
            progress.append(done)

        progress = []
        async with Client(server) as client:
            assert (await call("overview"))["total"] == 0
            assert (await call("recordings", name="BEACH"))["files"] == [str(inside)]
            for path in outside, "../private.mp4", "link.mp4", "missing.mp4":
                assert "no such recording" in await call("add", path=str(path))
            assert "is not a video" in await call("add", path="bad.mp4")
            adder.patience_seconds = 0
            assert (await call("add", path="trips/beach.mp4"))["state"] == "adding"
            adder.patience_seconds = 300
            assert (await call("add", path=str(inside)))["source"] == "beach.mp4"
            assert progress
            assert (await call("search", text="blue"))["moments"][0]["start"] == 40

    def open_memory():
        return toy_memory(tmp_path / "m.mem")

    with open_memory() as memory, Adder([tmp_path / "allowed"], open_memory) as adder:
        anyio.run(session, AssistantServer(memory, adder))


def test_the_command_adds_with_the_real_models(tmp_path):
    arguments = ["-m", "mmmem", "mcp", "--allow", str(ROOT / "assets"), "--preset", "fast"]
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    server = StdioServerParameters(
        command=sys.executable, args=arguments, env=environment, cwd=ROOT
    )

    async def session():
        async with Client(server) as client:
            while (
                '"added"'
                not in (reply := await client.call_tool("add", {"path": "sample.mp4"}))
                .content[0]
                .text
            ):
                assert not reply.is_error
            text, _ = (await client.call_tool("search", {"text": "a bus", "k": 1})).content
            assert 10 <= json.loads(text.text)["moments"][0]["time"] < 15

    anyio.run(session)
