"""The connection to an OpenAI-compatible server, through the official client."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any

import httpx2
import openai

from mmmem.errors import ModelError, RefusedError, first_line

KEY_VARIABLE = "MMMEM_API_KEY"
# The client would add the system's name, and an OpenAI account's key and ids from the environment.
_HEADERS_SENT = {"host", "accept", "accept-encoding", "content-length", "content-type"}
_HEADERS_SENT.add("x-stainless-raw-response")  # the client reads it back, to hand over bytes
_MAX_REPLY_BYTES = 8_000_000
_UNTOLD = httpx2.HTTPError, ValueError, LookupError, TypeError

Json = dict[str, Any]


class ChatServer:
    def __init__(self, url: str, timeout_seconds: float, retries: int) -> None:
        self._base = url.rstrip("/").removesuffix("/chat/completions")
        self._base += "/v1" * (self._base.count("/") == 2)
        self._timeout_seconds = timeout_seconds
        with self._explaining():
            # A redirect would send the frames and the key to a host that the user did not name,
            # and so would a proxy for a server on this machine.
            self._http = httpx2.Client(
                follow_redirects=False,
                trust_env=not _is_local(httpx2.URL(self._base).host),
                timeout=timeout_seconds,
                event_hooks={"request": [_set_headers]},
            )
        self._client = openai.OpenAI(
            api_key="unused", base_url=self._base, max_retries=retries, http_client=self._http
        )

    def complete(self, request: Json) -> Json:
        with self._reply(request) as pieces:
            result = dict(json.loads(b"".join(pieces)))
            if result.get("error"):
                raise self.refusal(f"failed ({_without_key(str(result['error']))})")
            if not isinstance(result["choices"][0], dict):
                raise ValueError("no choice")
            return result

    def stream(self, request: Json) -> Iterator[Json]:
        with self._reply(request | {"stream": True}) as pieces:
            is_complete = False
            for line in _lines(pieces):
                if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                    event = dict(json.loads(data))
                    if event.get("error"):
                        raise self.refusal(f"failed ({_without_key(str(event['error']))})")
                    choices = event.get("choices") or ()
                    is_complete |= any(choice.get("finish_reason") for choice in choices)
                    yield event
                is_complete |= line.strip().endswith(b"[DONE]")
            if not is_complete:
                raise ModelError(f"the server at {self._base} broke off its reply; try again")

    def ollama_context(self, model: str) -> int | None:
        """The tokens that Ollama has loaded the model with. Its OpenAI routes do not tell."""
        with suppress(*_UNTOLD):
            loaded = self._http.get(f"{self._base.removesuffix('/v1')}/api/ps").json()["models"]
            own = [each for each in loaded if each["name"] in (model, f"{model}:latest")]
            return int(own[0]["context_length"])
        return None

    def ollama_drops_images(self, model: str) -> bool:
        """It passes a prompt on to a model that reads only text, which then invents the image."""
        with suppress(*_UNTOLD):
            url = f"{self._base.removesuffix('/v1')}/api/show"
            return (
                "vision" not in self._http.post(url, json={"model": model}).json()["capabilities"]
            )
        return False

    def refusal(self, what: str) -> RefusedError:
        error = RefusedError(f"the server at {self._base} {what}")
        error.said = what.lower()
        return error

    @contextmanager
    def _reply(self, request: Json) -> Iterator[Iterator[bytes]]:
        if not (_key().isascii() and _key().isprintable()):
            raise ModelError(f"{KEY_VARIABLE} holds characters that no key has; set it again")
        create = self._client.chat.completions.with_streaming_response.create
        named = {name: request[name] for name in ("model", "messages")}
        with self._explaining(), create(**named, extra_body=request) as reply:
            yield _bounded(reply.iter_bytes())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            status = error.status_code
            what = f"answered {status} ({_without_key(error.response.text)})"
            if status in (400, 404, 413, 422, 500, 501):
                raise self.refusal(f"{what}; check --model") from None
            advice = f"set {KEY_VARIABLE}" if status in (401, 403) else "check --model"
            raise ModelError(f"the server at {self._base} {what}; {advice}") from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            problem = f"was silent for {self._timeout_seconds:g} s; raise video_llm.timeout_seconds"
        except (openai.APIConnectionError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = first_line(error.__cause__ or error).rpartition("] ")[2]
            problem = f"cannot be reached ({reason}); check that it runs"
        except ImportError:
            problem = "is behind a SOCKS proxy; run: pip install socksio"
        except (ValueError, TypeError, AttributeError, LookupError):
            problem = "does not speak the OpenAI protocol; check the URL"
        else:
            return
        raise ModelError(f"the server at {self._base} {problem}")


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _set_headers(request: httpx2.Request) -> None:
    for name in request.headers.keys() - _HEADERS_SENT:
        del request.headers[name]
    request.headers["User-Agent"] = "mmmem"
    if key := _key():
        request.headers["Authorization"] = f"Bearer {key}"


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host == "localhost"


def _bounded(pieces: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        if (size := size + len(piece)) > _MAX_REPLY_BYTES:
            raise ValueError("an endless reply")
        yield piece


def _lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Only a line feed ends a line, since a reply's text may hold Unicode's other breaks."""
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
    yield rest


def _without_key(text: str) -> str:
    """Masks the API key, which some servers quote when they refuse it."""
    return " ".join((text.replace(_key(), "***") if _key() else text).split())[:400]
