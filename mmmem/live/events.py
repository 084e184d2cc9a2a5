"""A numbered log of a watch's newest events. Clients poll it, so none can block the watch."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

KEPT_EVENTS = 2000


class Event(NamedTuple):
    number: int
    kind: str
    content: dict[str, Any]


class Events:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: deque[Event] = deque(maxlen=KEPT_EVENTS)
        # Numbers start from the clock, so that they keep rising across restarts.
        self.last_number = time.time_ns() // 1000

    def publish(self, kind: str, content: dict[str, Any]) -> None:
        with self._lock:
            self.last_number += 1
            self._kept.append(Event(self.last_number, kind, content))

    def since(self, number: int) -> list[Event]:
        with self._lock:
            newer = takewhile(lambda event: event.number > number, reversed(self._kept))
            return list(newer)[::-1]

    def rewrite(self, revise: Callable[[str, dict[str, Any]], dict[str, Any] | None]) -> None:
        """Replaces each event's content by what `revise` gives, and drops it if that is None."""
        with self._lock:
            kept = list(self._kept)
        revised = {event.number: revise(event.kind, event.content) for event in kept}
        with self._lock:
            contents = ((event, revised.get(event.number, event.content)) for event in self._kept)
            events = [e._replace(content=content) for e, content in contents if content is not None]
            self._kept = deque(events, KEPT_EVENTS)
