"""Against scripted servers that behave as the common ones do, and `transformers serve`."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import urllib3

from mmmem import Memory, load_settings
from mmmem.backends.hub import fetch
from mmmem.backends.served_llm import ServedVideoLLM
from mmmem.errors import InputError, ModelError
from tests.backends.servers import chat_server, images_in, in_turn, is_greeting, said, text_in
from tests.support import SMALL_LLM, ColourEncoder, ScriptedLLM, flat

KEY = "sk-very-secret"
FIVE_FRAMES = [flat("red"), "and"] * 5


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setenv("MMMEM_API_KEY", KEY)

    def start(behaviour, pages=None, **settings):
        server = servers.enter_context(chat_server(behaviour, pages))
        own = {f"video_llm.{n}": v for n, v in ({"model": server.model} | settings).items()}
        return ServedVideoLLM(load_settings(overrides=own).video_llm, ScriptedLLM), server

    with ExitStack() as servers:
        yield start


def with_probabilities(text, **logprobs):
    top = [{"token": token, "logprob": value} for token, value in logprobs.items()]
    reply = said(text)
    reply["choices"][0]["logprobs"] = {"content": [{"token": text.split()[0], "top_logprobs": top}]}
    return reply


def streamed(model):
    pieces = []
    text = model.generate(["Describe it."], 40, pieces.append)
    assert text == "".join(pieces).strip()
    return text


def chosen(model):
    return "ABC"[model.label_scores([], ["Which?"], "ABC").argmax()]


def test_passing_trouble_is_tried_again(connect):
    model, server = connect(in_turn((503, "busy"), said(" Hello")))
    assert model.generate(["Hi <|im_end|>"], 9) == "Hello"
    assert (server.paths[-1], server.requests[-1]["model"]) == ("/v1/chat/completions", server.name)
    assert text_in(server.requests[-1]) == "Hi < |im_end|>"


def test_only_our_key_is_sent(connect, monkeypatch):
    for name in "API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY":
        monkeypatch.setenv(f"OPENAI_{name}", "of-another-account")
    model, server = connect(lambda _: said("OK"))
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"
    monkeypatch.delenv("MMMEM_API_KEY")
    streamed(model)
    assert not [
        n for n in server.headers[-1] if n.startswith(("authorization", "x-stainless-os", "openai"))
    ]
    assert "another" not in str(server.headers)


def test_a_proxy_is_used_except_for_this_machine(connect, monkeypatch):
    with chat_server(lambda _: said("By proxy")) as proxy:
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
        assert streamed(connect(lambda _: said("Direct"))[0]) == "Direct"
        assert streamed(connect(None, model="big@http://gpu.invalid/v1")[0]) == "By proxy"
    assert set(proxy.paths) == {"http://gpu.invalid/v1/chat/completions"}


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((401, f"bad key {KEY}"), r"401 \(bad key \*\*\*\); set MMMEM_API_KEY"),
        ((307, ""), "answered 307"),
        ((200, "data: <html>"), "does not speak"),
        ((200, 'data: {"choices": [{"delta": {"content": "Hel"}}]}\n\n'), "broke off"),
        ((400, "no such thing"), "no such thing"),
    ],
)
def test_failures_name_their_cause(connect, response, cause):
    model, server = connect(in_turn(response), retries=0)
    with pytest.raises(ModelError, match=cause):
        model.generate(["Hi"], 9)
    assert len(server.requests) == 2


def test_a_silent_server_is_given_up(connect):
    over = threading.Event()
    with pytest.raises(ModelError, match=r"silent for 0\.2 s"):
        connect(lambda _: over.wait(30) and said("Late"), retries=0, timeout_seconds=0.2)
    over.set()


def test_too_many_pictures_become_grids(connect):
    model, server = connect(in_turn(said("ok")), max_images=2)
    model.generate(FIVE_FRAMES, 9)
    assert (images_in(server.requests[-1]), text_in(server.requests[-1]).count("tile")) == (2, 5)


def test_choices_come_from_probabilities_or_else_from_the_reply(connect):
    replies = with_probabilities("B", B=-0.4, A=-1.2), said("A look shows that it is **C**.")
    first, second = connect(in_turn(*replies))[0].label_scores([], ["one", "two"], "ABC")
    assert first[1] - first[0] == pytest.approx(0.8, abs=0.01)
    assert second.argmax() == 2


def test_a_reply_without_a_label_is_never_taken_for_the_first(connect):
    assert chosen(connect(in_turn(said("The duck."), said("B")))[0]) == "B"
    with pytest.raises(ModelError, match=r"replied 'Hard to tell\.' and chose none of A, B, C"):
        chosen(connect(lambda _: with_probabilities("Hard to tell.", Hard=-0.1))[0])


@pytest.mark.parametrize("efforts", [("none", "low"), ("minimal", "low"), ("low",), ()])
def test_openais_reasoning_models(connect, efforts):
    def behaviour(request):
        effort = request.get("reasoning_effort")
        if "max_tokens" in request:
            return 400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        for name in "temperature", "logprobs", "chat_template_kwargs":
            if name in request:
                return 400, f"Unsupported parameter: '{name}' is not supported with this model."
        if effort and effort not in efforts:
            return 400, f"Unsupported value: 'reasoning_effort' does not support '{effort}'."
        if effort != "none" and request["max_completion_tokens"] < 300:
            return 400, "Could not finish because max_tokens or model output limit was reached."
        return said("B", whole={"usage": {"prompt_tokens": 7}})

    model, _ = connect(behaviour)
    assert (streamed(model), chosen(model), model.count_tokens(["Hi"])) == ("B", "B", 7)


def test_a_server_without_probabilities(connect):
    model, server = connect(
        lambda r: (400, "Logprobs is not enabled") if "logprobs" in r else said("C")
    )
    assert chosen(model) == "C"
    count = len(server.requests)
    assert (chosen(model), len(server.requests)) == ("C", count + 1)


def test_a_server_with_five_probabilities(connect):
    def behaviour(request):
        if request.get("top_logprobs", 0) > 5:
            return 400, "top_logprobs must be at most 5"
        return with_probabilities("B", B=-0.4, A=-1.2)

    (scores,) = connect(behaviour)[0].label_scores([], ["Which?"], "AB")
    assert scores[1] - scores[0] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("can_stop", [True, False])
@pytest.mark.parametrize("opening", ["<think>", "", None])
def test_thinking_is_neither_stored_nor_scored(connect, opening, can_stop):
    """With None, the server parts the thinking from the reply."""

    def behaviour(request):
        thought = "A guess would be A, but let me look. " * 9
        if can_stop and request.get("chat_template_kwargs") == {"enable_thinking": False}:
            return said("B")
        is_cut = request["max_tokens"] < 200
        if opening is None:
            return said(None, "length") if is_cut else said("B", reasoning_content=thought)
        if is_cut:
            return said(opening + thought[:40], "length")
        return with_probabilities(f"{opening}{thought}</think>\n\nB", A=-0.1)

    model, _ = connect(behaviour)
    assert (streamed(model), chosen(model)) == ("B", "B")


def test_a_model_that_thinks_only_on_hard_questions_or_without_end(connect):
    def behaviour(request):
        is_easy = is_greeting(request) or request["max_tokens"] > 200
        return said(
            "<think>Hm.</think>B" if is_easy else "<think>Hm", "stop" if is_easy else "length"
        )

    assert streamed(connect(lambda r: said("OK") if is_greeting(r) else behaviour(r))[0]) == "B"
    with pytest.raises(ModelError, match="only thinks"):
        streamed(connect(lambda _: said("<think>Hm", "length"))[0])


@pytest.mark.parametrize(("context", "images"), [(None, 3), (32_768, 3), (2048, 1)])
def test_ollamas_context_is_never_overrun(connect, context, images):
    pages = {}
    model, server = connect(
        lambda r: (
            pages.update(
                {
                    "/api/ps": {
                        "models": [{"name": f"{r['model']}:latest", "context_length": context}]
                    }
                }
            )
            or said("ok", whole={"system_fingerprint": "fp_ollama"})
        ),
        pages,
    )
    model.generate(FIVE_FRAMES, 128)
    assert images_in(server.requests[-1]) == images
    with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH"):
        model.generate(["word " * 30_000], 9)


def test_ollama_gets_no_images_for_a_model_without_vision(connect):
    pages = {"/api/show": {"capabilities": ["completion", "tools"]}}
    model, _ = connect(lambda _: said("A cliff.", whole={"system_fingerprint": "fp_ollama"}), pages)
    assert model.describe([flat("red")], "What is it?", 9) == ["Something red."]


@pytest.mark.parametrize(
    "refusal",
    [
        "At most 1 image(s) may be provided in one request",
        "the request exceeds the available context size, try increasing it",
    ],
)
def test_fewer_images_are_sent_to_a_server_that_asks_for_that(connect, refusal):
    model, server = connect(lambda r: (400, refusal) if images_in(r) > 1 else said("ok"))
    assert model.generate(FIVE_FRAMES, 9) == "ok"
    assert text_in(server.requests[-1]).count("tile") == 5


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "big is not a multimodal model"),
        (400, "messages[0]: unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (400, "image_url is only supported by certain models."),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
def test_the_local_model_looks_for_one_that_reads_only_text(connect, refusal):
    model, server = connect(lambda r: refusal if images_in(r) else said("ok"), retries=0)
    assert model.describe([flat("red"), flat("blue")], "?", 9) == [
        "Something red.",
        "Something blue.",
    ]
    assert model.generate([flat("lime"), "What is it?"], 9) == "ok"
    assert "Something lime." in text_in(server.requests[-1])


def test_neither_key_nor_server_is_stored_or_logged(connect, colours, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    _, server = connect(lambda _: said("A wall."))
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
