"""One live source: its connection state, its newest frame, and the sampling of its frames."""

import logging
import math
from time import monotonic
from typing import Any, Literal

from mmmem.errors import MissingError
from mmmem.io.images import shrink, to_jpeg
from mmmem.io.threads import Stopped, ThreadGroup
from mmmem.live.ear import Ear
from mmmem.live.events import Events
from mmmem.live.plan import LiveSource
from mmmem.live.recorder import SILENCE_SECONDS, Inbox
from mmmem.live.replay import Replay
from mmmem.sources.feeds import kind_of
from mmmem.sources.image_zones import Zones
from mmmem.sources.live import DISPLAY_FPS, Feed, Interruption, PendingFrame
from mmmem.types import Floats, RGBImage

log = logging.getLogger(__name__)

State = Literal["connecting", "waiting", "live", "interrupted", "ended"]

_SHOWN_SIDE, _SHOWN_QUALITY = 960, 80
_VIEWER_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 0.5, 1, 2, 4


class Channel:
    def __init__(
        self, source: LiveSource, inbox: Inbox, events: Events, is_patient: bool, replay: Replay
    ) -> None:
        self.replay = replay
        self.ear: Ear | None = None
        self.source, self._inbox, self._events = source, inbox, events
        self.is_pushed = kind_of(source.address).feed is None
        self._is_patient = is_patient
        self._state: State = "waiting" if self.is_pushed else "connecting"
        self._detail = ""
        self._image: RGBImage | None = None
        self._jpeg: tuple[RGBImage, bytes] | None = None
        self._viewed = self._shown = -math.inf
        self.images_shown = 0

    def status(self) -> dict[str, Any]:
        is_silent = self.is_pushed and monotonic() - self._shown > SILENCE_SECONDS
        return {
            "name": self.source.name,
            "kind": self.source.address.kind,
            "address": self.source.address.shown,
            "state": "waiting" if is_silent else self._state,
            "detail": self._detail,
            "listens": self.ear is not None,
            "is_masked": self.source.zones != Zones(),
        }

    def hear(self, clock: float, samples: Floats) -> None:
        if self.ear and len(samples):
            self.ear.hear(clock, samples)
            self.replay.add_sound(clock, samples)

    def note_viewer(self) -> None:
        self._viewed = monotonic()

    def jpeg(self) -> bytes | None:
        """Returns the newest frame, which is encoded once for all viewers."""
        if (image := self._image) is None:
            return None
        if self._jpeg is None or self._jpeg[0] is not image:
            self._jpeg = image, to_jpeg(shrink(image, _SHOWN_SIDE), _SHOWN_QUALITY)
        return self._jpeg[1]

    def offer(self, pending: PendingFrame) -> None:
        self._show(pending)
        if self._state != "live":
            self.report("live", self._detail if self._state == "connecting" else "")
        self._inbox.put(self.source.name, pending, self._is_patient)

    def follow(self, feed: Feed, fps: float, threads: ThreadGroup) -> None:
        """Samples the feed until it ends. After an interruption, reconnects and marks the gap."""
        gap, failures, due = None, 0, -math.inf
        while True:
            try:
                for raw in feed():
                    # A frame long before `due` is sampled too, since the clock may be set back.
                    if raw.is_needed or not due - 2 / fps < raw.clock < due - 1e-3:
                        pending = raw.decode()
                        pending.gap, gap, failures = gap, None, 0
                        self.offer(pending)
                        is_on_time = abs(raw.clock - due) < 1 / fps
                        due = (due if is_on_time else raw.clock) + 1 / fps
                    elif self._viewer_needs_frame() or self.replay.wants(raw.clock):
                        self._show(raw.decode())
            except (Stopped, MissingError):
                raise
            except Exception as error:  # one source must not end the others
                interruption = Interruption.of(error)
                gap = gap or str(interruption)
                self.report("interrupted", str(interruption))
                backoff = _RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)]
                failures += 1
                threads.pause(max(backoff, interruption.retry_seconds))
            else:
                self.report("ended")
                return

    def report(self, state: State, detail: str = "") -> None:
        if (state, detail) == (self._state, self._detail):
            return
        self._state, self._detail = state, detail
        if state == "interrupted":
            name, address = self.source.name, self.source.address.shown
            log.warning("%s (%s): %s; trying again", name, address, detail)
        else:
            log.info("%s: %s", self.source.name, detail or state)
        self._events.publish("source", self.status())

    def _viewer_needs_frame(self) -> bool:
        now = monotonic()
        return (
            now - self._viewed < _VIEWER_TIMEOUT_SECONDS and now - self._shown > 0.7 / DISPLAY_FPS
        )

    def _show(self, pending: PendingFrame) -> None:
        self._image = pending.image = self.source.zones.applied(pending.image)
        self._shown, self.images_shown = monotonic(), self.images_shown + 1
        self.replay.add(pending)
