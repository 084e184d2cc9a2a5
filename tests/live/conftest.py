from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from mmmem.client import Client
from mmmem.live.watch import Watch
from mmmem.server.listener import Listener
from tests.support import ColourEncoder, ScriptedLLM


@pytest.fixture
def start(tmp_path):
    """Starts a watch with stand-in models behind a real server. `stop()` ends it early."""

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
