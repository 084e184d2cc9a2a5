import io
import itertools
import logging
import sys

from mmmem import progress
from mmmem.progress import Progress


def test_without_a_terminal_a_log_line_tells_the_time_left(monkeypatch, caplog, capsys):
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, 30).__next__)
    caplog.set_level(logging.INFO, "mmmem")
    with (
        Progress("Watching", 100, "s", done=20) as known,
        Progress("Reading", None, "s") as unknown,
    ):
        known.advance_to(60)
        known.advance_to(120)
        unknown.advance(5)
    assert caplog.messages == [
        "Watching 60%, 60/100 s, 01:30 left",
        "Watching 100%, 120/120 s, 00:00 left",
        "Reading 5 s in 03:00",
    ]
    assert not capsys.readouterr().err


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    with Progress("Watching", 100, "s", done=50):
        assert "Watching 50%|" in sys.stderr.getvalue()
