"""Terminal output: progress bars, and the removal of control characters from untrusted text."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import ClassVar, Self

from tqdm import tqdm

log = logging.getLogger(__name__)

# This includes the bidirectional overrides, by which one name can pass for another.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e\ud800-\udfff]")
SECONDS_BETWEEN_LINES = 20


def plain(text: str) -> str:
    """Replaces the control characters, except for line breaks and tabs."""
    return _CONTROLS.sub("?", text)


def one_line(text: str) -> str:
    """Also replaces line breaks, so that the text cannot forge another line of output."""
    return plain(text).replace("\n", "?")


def escaped_for_json(text: str) -> str:
    """Escapes the control characters in a JSON text, which keeps its meaning."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


class Progress:
    """A progress bar, or periodic log lines without a terminal. The innermost one is shown."""

    _open: ClassVar[list["Progress"]] = []
    _last_line: ClassVar[float] = 0

    def __init__(self, label: str, total: float | None, unit: str, done: float = 0) -> None:
        self._label, self._unit = one_line(label), unit
        self._total = max(total, done) if total else None
        self._first = self._done = done
        self._started, self._closed = monotonic(), threading.Event()
        self.clear()
        self._bar = tqdm(
            desc=self._label,
            total=self._total,
            initial=done,
            unit=unit,
            bar_format=self._layout("|{bar}|"),
            disable=None,
            leave=False,
            position=0,
            smoothing=0.05,
            dynamic_ncols=True,
        )

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if self._total:  # a file may be longer than it declares
            self._total = self._bar.total = max(self._total, self._done)
        self._bar.update(amount)

    def advance_to(self, done: float) -> None:
        self.advance(done - self._done)

    def tick(self) -> None:
        if self._open[-1:] != [self]:
            return
        self._bar.refresh()
        if self._bar.disable and (now := monotonic()) - self._last_line >= SECONDS_BETWEEN_LINES:
            Progress._last_line = now
            line = tqdm.format_meter(
                self._done,
                self._total or 0,
                now - self._started,
                prefix=self._label,
                unit=self._unit,
                bar_format=self._layout(","),
                initial=self._first,
            )
            log.info("%s", line)

    def clear(self) -> None:
        """Makes room for a line of output."""
        for shown in self._open[-1:]:
            shown._bar.clear()

    @classmethod
    @contextmanager
    def paused(cls) -> Iterator[None]:
        """Shows nothing meanwhile, so that a question stays on the terminal."""
        shown = list(cls._open)
        cls._open.clear()
        for each in shown[-1:]:
            each._bar.clear()
        try:
            yield
        finally:
            cls._open[:0] = shown

    def _layout(self, bar: str) -> str:
        if not self._total:
            return "{desc} {n:.0f} {unit} in {elapsed}" if self._unit else "{desc}... {elapsed}"
        counts = " {n:.0f}/{total:.0f} {unit} in {elapsed}, {remaining} left"
        return "{desc} {percentage:.0f}%" + bar + counts

    def _keep_ticking(self) -> None:
        while not self._closed.wait(1):
            self.tick()

    def __enter__(self) -> Self:
        if not self._open:
            Progress._last_line = self._started
        self._open.append(self)
        self._ticker = threading.Thread(target=self._keep_ticking, name="progress", daemon=True)
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.remove(self)
        self._closed.set()
        self._ticker.join()
        self._bar.close()


def busy(label: str) -> Progress:
    """Shows the elapsed time of a wait whose length is not known."""
    return Progress(label, None, "")
