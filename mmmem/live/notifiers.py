"""Delivers alerts. Each notifier has its own thread, so a slow receiver blocks no other."""

import logging
import threading
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from queue import Empty, Full, Queue
from typing import Any
from urllib.parse import unquote

import urllib3

from mmmem.errors import first_line
from mmmem.io.threads import ThreadGroup
from mmmem.sources.live import checked_url

log = logging.getLogger(__name__)

Alert = dict[str, Any]

MOST_WAITING, SHUTDOWN_SECONDS, TIMEOUT_SECONDS = 50, 5, 5
_RETRIES = urllib3.Retry(
    total=4,
    backoff_factor=1,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=["POST"],
    respect_retry_after_header=False,
    raise_on_status=False,
)

# urllib3 logs each URL, and a webhook's URL is a secret.
for _name in "urllib3.connectionpool", "urllib3.util.retry":
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != "notifier")


class Notifier:
    def __init__(
        self,
        receiver: str,
        deliver: Callable[[Alert, bytes], None],
        is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        self._receiver, self._deliver, self._is_ready = receiver, deliver, is_ready
        self._waiting: Queue[tuple[Alert, bytes]] = Queue(MOST_WAITING)

    def send(self, alert: Alert, jpeg: bytes) -> None:
        try:
            self._waiting.put_nowait((alert, jpeg))
        except Full:
            log.warning("an alert is not sent to %s: %d wait for it", self._receiver, MOST_WAITING)

    def start(self, threads: ThreadGroup, is_remembered: Callable[[Alert], bool]) -> None:
        def run() -> None:
            while not (threads.stopping.is_set() and self._waiting.empty()):
                try:
                    alert, jpeg = self._waiting.get(timeout=0.2)
                    while not (self._is_ready() or threads.stopping.wait(0.2)):
                        pass
                    if is_remembered(alert):  # it may have been forgotten while it waited
                        self._deliver(alert, jpeg)
                except Empty:
                    pass
                except Exception as error:
                    log.warning("an alert did not reach %s: %s", self._receiver, first_line(error))

        threads.start("notifier", run, SHUTDOWN_SECONDS)


def webhook(url: str) -> Notifier:
    url, shown = checked_url(url, ("http", "https"))
    return Notifier(shown, partial(_post, url))


def text_of(alert: Alert) -> str:
    return f"{alert['moment']['source']}: {alert['question']}"


def _post(url: str, alert: Alert, jpeg: bytes) -> None:
    try:
        login = urllib3.util.parse_url(url).auth
        reply = urllib3.request(
            "POST",
            url,
            json=alert | {"text": text_of(alert), "jpeg": b64encode(jpeg).decode()},
            headers=urllib3.make_headers(basic_auth=login and unquote(login)),
            timeout=TIMEOUT_SECONDS,
            retries=_RETRIES,
            redirect=False,
            preload_content=False,
        )
    except urllib3.exceptions.HTTPError:
        raise ConnectionError("it does not answer") from None
    reply.close()
    if reply.status >= 300:
        raise ConnectionError(f"it answers with status {reply.status}")
