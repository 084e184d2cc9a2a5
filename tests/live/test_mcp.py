import base64
import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters

from mmmem.io.images import from_jpeg
from tests.support import ROOT


def test_the_official_client_searches_and_asks(sample_folder):
    arguments = ["-m", "mmmem", "mcp", str(sample_folder)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=os.environ, cwd=ROOT)

    async def session():
        async with Client(server) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {"search", "ask", "visits", "locate", "info"}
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
