"""The chat route of an OpenAI-compatible server. Its key is read anew for each request."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3

from mmmem.errors import ModelError, first_line

KEY_VARIABLE = "MMMEM_API_KEY"
_PASSING_TROUBLE = 408, 429, 500, 502, 503, 504
_MOST_BYTES, _LONGEST_WAIT_SECONDS = 4_000_000, 60


class ChatServer:
    def __init__(self, url: str, timeout_seconds: float, retries: int) -> None:
        self._base = url.rstrip("/").removesuffix("/chat/completions")
        self._base += "/v1" * (self._base.count("/") == 2)
        self._timeout_seconds = timeout_seconds
        # A redirect would take the frames and the key somewhere that the user did not name.
        again = urllib3.Retry(
            retries,
            redirect=False,
            allowed_methods=None,
            status_forcelist=_PASSING_TROUBLE,
            backoff_factor=0.5,
            raise_on_status=False,
            retry_after_max=_LONGEST_WAIT_SECONDS,
        )
        self._pool = urllib3.PoolManager(retries=again, timeout=timeout_seconds)

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._reply(request) as reply:
            result = dict(json.loads(reply.read(_MOST_BYTES)))
            if not result.get("choices"):
                raise ValueError("no choices")
            return result

    def stream(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with self._reply(request | {"stream": True}) as reply:
            is_whole = False
            for line in _lines(reply):
                if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                    event = dict(json.loads(data))
                    if event.get("error"):
                        raise self._failure(f"failed ({_without_key(str(event['error']))})")
                    is_whole |= any(
                        each.get("finish_reason") for each in event.get("choices") or ()
                    )
                    yield event
                is_whole |= line.strip().endswith(b"[DONE]")
            if not is_whole:
                raise self._failure("broke off its reply; try again")

    @contextmanager
    def _reply(self, request: dict[str, Any]) -> Iterator[Any]:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{KEY_VARIABLE} holds characters that no key has; set it again")
        try:
            reply = self._pool.request(
                "POST",
                f"{self._base}/chat/completions",
                json=request,
                headers={"Authorization": f"Bearer {key}"} if key else None,
                preload_content=False,
                redirect=False,
            )
            with reply:
                if reply.status != 200:
                    said = _without_key(reply.read(4096).decode(errors="replace"))
                    way_out = (
                        f"set {KEY_VARIABLE}" if reply.status in (401, 403) else "check --model"
                    )
                    raise self._failure(f"answered {reply.status} ({said}); {way_out}")
                yield reply
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
                raise self._failure(
                    f"was silent for {self._timeout_seconds:g} s; raise video_llm.timeout_seconds"
                ) from None
            raise self._failure(
                f"cannot be reached ({first_line(cause).rpartition(': ')[2]}); check that it runs"
            ) from None
        except (ValueError, TypeError, AttributeError):
            raise self._failure("does not speak the OpenAI protocol; check the URL") from None

    def _failure(self, what: str) -> ModelError:
        return ModelError(f"the server at {self._base} {what}")


def _lines(reply: Any) -> Iterator[bytes]:
    """Each as soon as it has come."""
    rest = b""
    while len(rest) < _MOST_BYTES and (chunk := reply.read1(65_536)):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    yield rest


def _without_key(text: str) -> str:
    """Some servers quote the key that they refuse."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return " ".join((text.replace(key, "***") if key else text).split())[:300]
