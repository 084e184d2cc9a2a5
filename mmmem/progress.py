"""Progress on standard error: bars on a terminal, and otherwise a log line now and then."""

import logging
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    Bar = tqdm[NoReturn]
else:
    Bar = tqdm

_SECONDS_BETWEEN_LINES = 20


class _LoggedBar(Bar):
    def display(self, msg: Any = None, pos: Any = None) -> None:
        if msg is None:  # an empty message erases a bar
            log.info("%s", self)


def progress_bar(label: str, total: float | None, unit: str, done: float = 0) -> Bar:
    on_terminal = sys.stderr.isatty()
    drawn = "|{bar}|" if on_terminal else ","
    layout = f"{{percentage:3.0f}}%{drawn} {{n:.0f}}/{{total:.0f}} {{unit}}, {{remaining}} left"
    pause = 0 if on_terminal else _SECONDS_BETWEEN_LINES
    return (Bar if on_terminal else _LoggedBar)(
        desc=label,
        total=max(total, done) if total else None,
        initial=done,
        unit=unit,
        bar_format="{desc} " + (layout if total else "{n:.0f} {unit} in {elapsed}"),
        leave=False,
        smoothing=0.05,
        dynamic_ncols=on_terminal,
        delay=pause,
        mininterval=pause or 0.1,
        miniters=0,
    )


def advance_to(bar: Bar, done: float) -> None:
    """Files may be longer than they declare, so the total gives way."""
    if bar.total:
        bar.total = max(bar.total, done)
    bar.update(done - bar.n)


def busy(label: str) -> Bar:
    """A line that a terminal shows during a wait of a few seconds."""
    return Bar(desc=label, bar_format="{desc}...", leave=False, disable=None)
