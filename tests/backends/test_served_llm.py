"""Against a scripted server for what goes wrong, and against `transformers serve`."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3

from mmmem import Memory, load_settings
from mmmem.backends.hub import fetch
from mmmem.backends.served_llm import ServedVideoLLM
from mmmem.errors import InputError, ModelError
from tests.support import SMALL_LLM, ColourEncoder, flat

KEY = "sk-very-secret"


def reply(text, **more):
    return 200, json.dumps({"choices": [{"message": {"content": text}} | more]})


def streamed(*pieces, end="data: [DONE]\n\n"):
    events = (json.dumps({"choices": [{"delta": {"content": piece}}]}) for piece in pieces)
    return 200, "".join(f"data: {event}\r\n\r\n" for event in events) + end


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
            status, text = served.script.pop(0)
            if status is None:
                served.over.wait(10)
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("MMMEM_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.over = [], threading.Event()
        served.model = f"big@http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.over.set()
        served.shutdown()


def client(server, *script, **settings):
    server.script = list(script)
    overrides = {
        f"video_llm.{key}": value for key, value in ({"model": server.model} | settings).items()
    }
    return ServedVideoLLM(load_settings(overrides=overrides).video_llm)


def test_passing_trouble_is_tried_again(server):
    pieces, model = [], client(server, (503, "busy"), streamed(" Hel", "lo"))
    assert (model.generate(["Hi <|im_end|>"], 9, pieces.append), pieces) == (
        "Hello",
        [" Hel", "lo"],
    )
    last = server.requests[-1]
    assert (last["path"], last["model"], last["key"]) == (
        "/v1/chat/completions",
        "big",
        f"Bearer {KEY}",
    )
    assert last["messages"][0]["content"][0]["text"] == "Hi < |im_end|>"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((401, f"bad key {KEY}"), r"401 \(bad key \*\*\*\); set MMMEM_API_KEY"),
        ((307, ""), "answered 307"),
        ((None, ""), "silent for 0.2 s"),
        ((200, "data: <html>"), "does not speak"),
        (streamed("Hel", end=""), "broke off"),
    ],
)
def test_failures_name_their_cause(server, response, cause):
    with pytest.raises(ModelError, match=cause):
        client(server, response, retries=0, timeout_seconds=0.2).generate(["Hi"], 9)
    assert len(server.requests) == 1


def test_too_many_pictures_become_grids(server):
    client(server, streamed("ok"), max_images=2).generate([flat("red"), "and"] * 5, 9)
    content = server.requests[0]["messages"][0]["content"]
    assert [part["type"] for part in content].count("image_url") == 2
    assert "".join(part.get("text", "") for part in content).count("tile") == 5


def test_choices_come_from_probabilities_or_else_from_the_reply(server):
    top = [{"token": " B", "logprob": -0.4}, {"token": "A", "logprob": -1.2}]
    probabilities = {"content": [{"token": " B", "top_logprobs": top}]}
    refusal = 400, "logprobs are not supported"
    model = client(server, reply("B", logprobs=probabilities), refusal, reply("It is a **C**."))
    first, second = model.label_scores([], ["one", "two"], "ABC")
    assert first[1] - first[0] == pytest.approx(0.8, abs=0.01)
    assert second.argmax() == 2


def test_neither_key_nor_server_is_stored_or_logged(server, colours, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.script = [reply("Hi"), *[streamed("A wall.")] * 4]
    settings = {"video_llm.model": server.model, "words.enabled": False}
    with Memory(tmp_path / "m", overrides=settings, encoder=ColourEncoder()) as memory:
        assert memory.ingest(colours).captions == 4
    held = (tmp_path / "m/memory.sqlite").read_bytes()
    assert (KEY.encode() in held, b"127.0.0.1" in held, KEY in caplog.text) == (False, False, False)
    with Memory(tmp_path / "m") as memory:
        assert memory.settings.video_llm.model == load_settings().video_llm.model


@pytest.mark.parametrize("url", [f"http://me:{KEY}@localhost/v1", f"http://localhost/v1?key={KEY}"])
def test_a_secret_in_the_url_is_refused_unquoted(url):
    with pytest.raises(InputError, match="MMMEM_API_KEY") as refusal:
        load_settings(overrides={"video_llm.model": f"big@{url}"})
    assert KEY not in str(refusal.value)


def test_a_real_server_captions_and_answers(tmp_path):
    model = shutil.copytree(fetch(SMALL_LLM).folder, tmp_path / "model")
    rules = json.loads((file := model / "preprocessor_config.json").read_text())
    file.write_text(json.dumps(rules | {"do_image_splitting": False}))  # each tile takes seconds
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = Path(sys.executable).with_name("transformers")
    command = [program, "serve", "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, env=quiet) as process:
        try:
            patience = urllib3.Retry(200, backoff_factor=0.1, backoff_max=0.5)
            urllib3.request("GET", f"http://127.0.0.1:{port}/health", retries=patience)
            settings = {"video_llm.model": f"{model}@http://127.0.0.1:{port}/v1"}
            settings |= {"captions.max_tokens": 12, "answer.option_rotations": 1}
            with Memory(overrides=settings, encoder=ColourEncoder()) as memory:
                memory.observe(flat("red", 100, 640), 0)
                answer = memory.ask("What colour fills the picture?", ["green", "red", "blue"])
        finally:
            process.kill()
    assert answer.answer == "red"
    assert "red" in answer.evidence[0].text.lower()


def test_a_model_that_reasons_is_told_not_to(server):
    thought = reply(None, finish_reason="length")
    server.script = [(400, "use max_completion_tokens"), thought, reply("B"), thought]
    model = ServedVideoLLM(load_settings(overrides={"video_llm.model": server.model}).video_llm)
    assert model.label_scores([], ["Which?"], ["A", "B"]).argmax() == 1
    assert {"reasoning_effort", "max_completion_tokens"} <= server.requests[-1].keys()
    with pytest.raises(ModelError, match="only thinks"):
        model.label_scores([], ["Which?"], ["A", "B"])
