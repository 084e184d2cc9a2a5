import io
import itertools
import logging
import sys
import threading

from mmmem.io import terminal as progress
from mmmem.io.terminal import Progress, busy


def test_without_a_terminal_a_log_line_tells_the_time_left(monkeypatch, caplog, capsys):
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, 30).__next__)
    caplog.set_level(logging.INFO, "mmmem")
    monkeypatch.setattr(Progress, "_keep_ticking", lambda _: None)
    with busy("Working") as outer:
        with Progress("Watching", 100, "s", done=20) as known:
            for done in 60, 120:
                known.advance_to(done)
                known.tick()
                outer.tick()
        with Progress("Reading", None, "s") as unknown:
            unknown.advance(5)
            unknown.tick()
        outer.tick()
    assert caplog.messages == [
        "Watching 60%, 60/100 s in 00:30, 00:30 left",
        "Watching 100%, 120/120 s in 01:00, 00:00 left",
        "Reading 5 s in 00:30",
        "Working... 03:00",
    ]
    assert not capsys.readouterr().err


def test_it_speaks_while_a_step_takes_long(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(progress.log, "info", lambda *_: said.set())
    with Progress("Captioning", 8, "events"):
        assert said.wait(60)


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    with Progress("Watching", 100, "s", done=50):
        assert "Watching 50%|" in sys.stderr.getvalue()
