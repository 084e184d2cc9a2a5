"""Publishes alerts to an MQTT broker, and announces each source to Home Assistant."""

import json
import logging
import re
from collections.abc import Callable, Iterable
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from mmmem.config.extras import needing
from mmmem.io.journal import digest
from mmmem.live.notifiers import TIMEOUT_SECONDS, Alert, Notifier, text_of
from mmmem.sources.live import checked_url

log = logging.getLogger(__name__)

MQTT_SCHEMES = "mqtt", "mqtts"
_DISCOVERY = "homeassistant"


def as_level(name: str) -> str:
    """A name as one level of a topic. The digest keeps apart names that lose the same marks."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
    return plain if plain == name else f"{plain}_{digest(name)[:6]}"


class Broker:
    """A connection that mends itself. While the broker is away, alerts wait in the notifier."""

    def __init__(self, url: str, memory: str, sources: Callable[[], Iterable[str]]) -> None:
        with needing("mqtt", "sending alerts to MQTT"):
            from paho.mqtt import client, enums
        url, self._shown = checked_url(url, MQTT_SCHEMES)
        parts, is_encrypted = urlsplit(url), url.startswith("mqtts")
        self._address = parts.hostname or "", parts.port or (8883 if is_encrypted else 1883)
        levels = [unquote(each) for each in parts.path.split("/") if each] or ["mmmem", memory]
        self._topic, self._sources = "/".join(map(as_level, levels)), sources
        self._announced: set[str] = set()
        self._client = client.Client(enums.CallbackAPIVersion.VERSION2)
        if parts.username:
            self._client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if is_encrypted:
            self._client.tls_set()
        self._client.will_set(f"{self._topic}/status", "offline", 1, retain=True)
        self._client.reconnect_delay_set(1, 30)
        self._client.on_connect = lambda _client, _data, _flags, code, _more: self._connected(code)
        self._client.on_connect_fail = lambda *_: self._report("it does not answer")
        self._client.on_message = lambda *_: self._announce_all()  # Home Assistant has restarted
        self.notifier = Notifier(self._shown, self._publish, self._client.is_connected)
        self.problem: str | None = None

    def __enter__(self) -> Self:
        self._client.connect_async(*self._address)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        last = self._client.publish(f"{self._topic}/status", "offline", 1, retain=True)
        if not last.rc:
            last.wait_for_publish(TIMEOUT_SECONDS)
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, code: Any) -> None:
        if code.is_failure:
            self._report(f"it refuses the connection ({str(code).lower()})")
            return
        self.problem = None
        self._client.subscribe(f"{_DISCOVERY}/status")
        self._announce_all()
        self._client.publish(f"{self._topic}/status", "online", 1, retain=True)

    def _announce_all(self) -> None:
        for source in {*self._sources(), *self._announced}:
            self._announce(source)

    def _announce(self, source: str) -> None:
        """Each source is a device, with an event and the picture of its last alert."""
        self._announced.add(source)
        topic = f"{self._topic}/{as_level(source)}"
        device = topic.replace("/", "_")
        entities: dict[str, dict[str, Any]] = {
            "event": {"name": "Alert", "state_topic": f"{topic}/alert", "event_types": ["alert"]},
            "image": {"name": "Last alert", "image_topic": f"{topic}/image"},
        }
        for kind, entity in entities.items():
            config = entity | {
                "unique_id": f"{device}_{kind}",
                "availability_topic": f"{self._topic}/status",
                "device": {"identifiers": [device], "name": source, "manufacturer": "mmmem"},
            }
            self._client.publish(
                f"{_DISCOVERY}/{kind}/{device}/config", json.dumps(config), 1, True
            )

    def _publish(self, alert: Alert, jpeg: bytes) -> None:
        """Nothing of an alert is retained, since `forget` could not reach it there."""
        if (source := alert["moment"]["source"]) not in self._announced:
            self._announce(source)
        topic = f"{self._topic}/{as_level(source)}"
        content = json.dumps(alert | {"event_type": "alert", "text": text_of(alert)})
        self._client.publish(f"{topic}/image", jpeg, 1)
        self._client.publish(f"{topic}/alert", content, 1)

    def _report(self, cause: str) -> None:
        if self.problem != (problem := f"alerts do not reach {self._shown}: {cause}"):
            log.warning("%s; trying again", problem)
        self.problem = problem
