import re
import shutil
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from mmmem.client import Client
from mmmem.live.watch import Watch
from mmmem.server.listener import Listener
from tests.support import ColourEncoder, ScriptedLLM

BROWSER_FLAGS = [
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-quic",
]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a watch with stand-in models behind a real server. `stop()` ends it early."""
    monkeypatch.setattr("mmmem.backends.models.shared_proposer", lambda *_: None)

    @contextmanager
    def running(plan, token, max_upload, options):
        options = {"encoder": ColourEncoder(), "video_llm": ScriptedLLM()} | options
        alerts = []
        with Listener(port=0, token=token, max_upload_bytes=max_upload) as listener:
            watch = Watch(tmp_path / "live.mem", plan, alerts.append, **options)
            with listener.serving(watch):
                client = Client(listener.url, token, timeout=60)
                yield SimpleNamespace(watch=watch, client=client, url=listener.url, alerts=alerts)
            assert watch.threads.failure is None

    with ExitStack() as all_started:

        def start_one(plan=None, token=None, max_upload=1_000_000, **options):
            own = all_started.enter_context(ExitStack())
            served = own.enter_context(running(plan, token, max_upload, options))
            served.stop = own.close
            return served

        yield start_one


@pytest.fixture
def page():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=180_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)
        page = browser.new_context().new_page()
        page.set_default_timeout(180_000)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert errors == []
    assert all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", url) for url in requests)
