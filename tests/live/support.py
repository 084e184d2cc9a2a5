import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.support import ScriptedLLM, flat


def eventually(look, seconds=90):
    """What `look` returns once that is true. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.03)
    return found


def push_scenes(client, *scenes, source="door", start=0):
    """One frame a second. Returns the time after the last."""
    colours = [colour for colour, seconds in scenes for _ in range(seconds)]
    for second, colour in enumerate(colours, start):
        client.push(flat(colour), second, source)
    return start + len(colours)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class HeldLLM(ScriptedLLM):
    """Answers only once it is released."""

    def __init__(self):
        super().__init__()
        self.is_busy, self.release = threading.Event(), threading.Event()

    def generate(self, prompt, max_tokens, on_text=None):
        self.is_busy.set()
        self.release.wait(60)
        return super().generate(prompt, max_tokens, on_text)


@contextmanager
def http_server(respond, tls=None):
    class Handler(BaseHTTPRequestHandler):
        do_GET = do_POST = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def command(folder, *arguments):
    """The real program. Its output goes to `out` and `err` in the folder; gives its address."""
    line = [sys.executable, "-m", "mmmem", *map(str, arguments), "--port", "0"]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(line, stdout=out, stderr=err, cwd=folder)

    def address():
        assert process.poll() is None, (folder / "err").read_text()
        return re.search(r"http://127.0.0.1:\d+(?=;)", (folder / "err").read_text())

    try:
        yield eventually(address, 600)[0]
        process.terminate()
        assert process.wait(120) == 0
        assert "Traceback" not in (folder / "err").read_text()
    finally:
        process.kill()


def call(served, method, route, **options):
    return urllib3.request(method, f"{served.url}/{route}", retries=False, **options)


def playing(page, after, before, player="#player"):
    """Waits until a picture moves between those seconds, as the time bar tells them."""
    clock = "scrubber.valueAsNumber" if player == "#player" else "video.currentTime"
    look = f"""video => video.videoWidth && !video.paused && video.readyState > 2 && {clock}"""
    time = eventually(lambda: (at := page.locator(player).evaluate(look)) and at > after and at)
    assert time < before
