"""Progress on standard error: a bar on a terminal, and otherwise a log line now and then."""

import logging
from contextlib import AbstractContextManager
from time import monotonic
from typing import Self

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 20


class Progress:
    def __init__(self, label: str, total: float | None, unit: str, done: float = 0) -> None:
        self._label, self._unit = label, unit
        self._total = max(total, done) if total else None
        self._first = self._done = done
        self._started = self._logged = monotonic()
        self._bar = tqdm(
            desc=label,
            total=self._total,
            initial=done,
            unit=unit,
            bar_format=self._layout("|{bar}|"),
            disable=None,
            leave=False,
            smoothing=0.05,
            dynamic_ncols=True,
        )

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if self._total:  # a file may be longer than it declares
            self._total = self._bar.total = max(self._total, self._done)
        self._bar.update(amount)
        if self._bar.disable and monotonic() - self._logged >= SECONDS_BETWEEN_LINES:
            self._logged = monotonic()
            line = tqdm.format_meter(
                self._done,
                self._total or 0,
                self._logged - self._started,
                prefix=self._label,
                unit=self._unit,
                bar_format=self._layout(","),
                initial=self._first,
            )
            log.info("%s", line)

    def advance_to(self, done: float) -> None:
        self.advance(done - self._done)

    def clear(self) -> None:
        """Makes room for a line of output."""
        self._bar.clear()

    def _layout(self, bar: str) -> str:
        if not self._total:
            return "{desc} {n:.0f} {unit} in {elapsed}"
        return "{desc} {percentage:.0f}%" + bar + " {n:.0f}/{total:.0f} {unit}, {remaining} left"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def busy(label: str) -> AbstractContextManager[object]:
    """A line that a terminal shows during a wait of a few seconds."""
    return tqdm(desc=label, bar_format="{desc}...", leave=False, disable=None)
