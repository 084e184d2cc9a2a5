"""Each receiver of alerts has a thread of its own, so that a slow one holds nothing up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import Any

from mmmem.errors import first_line
from mmmem.live.crew import Crew

log = logging.getLogger(__name__)

MOST_WAITING, SECONDS_AT_THE_END = 50, 5
Alert = dict[str, Any]


class Courier:
    def __init__(self, receiver: str, deliver: Callable[[Alert, bytes], None]) -> None:
        self._receiver, self._deliver = receiver, deliver
        self._waiting: Queue[tuple[Alert, bytes]] = Queue(MOST_WAITING)

    def send(self, alert: Alert, jpeg: bytes) -> None:
        try:
            self._waiting.put_nowait((alert, jpeg))
        except Full:
            log.warning("an alert is not sent to %s: %d wait for it", self._receiver, MOST_WAITING)

    def start(self, crew: Crew, is_remembered: Callable[[Alert], bool]) -> None:
        def run() -> None:
            while not (crew.stopping.is_set() and self._waiting.empty()):
                try:
                    with suppress(Empty):
                        alert, jpeg = self._waiting.get(timeout=0.2)
                        if is_remembered(alert):  # it may have waited long
                            self._deliver(alert, jpeg)
                except Exception as error:
                    log.warning("an alert did not reach %s: %s", self._receiver, first_line(error))

        crew.start("courier", run, SECONDS_AT_THE_END)
