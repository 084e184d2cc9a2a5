"""A chat server on loopback. A behaviour is a function from a request to its reply."""

import json
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

from tests.live.support import http_server

_numbers = count()


def said(text=None, finish="stop", whole=None, **message):
    return {"choices": [{"message": {"content": text} | message, "finish_reason": finish}]} | (
        whole or {}
    )


def calling(name, **arguments):
    call = {"id": "c1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return said(finish="tool_calls", tool_calls=[call])


def parts_of(request, kind):
    contents = (message["content"] for message in request["messages"])
    lists = (
        [{"type": "text", "text": c or ""}] if not isinstance(c, list) else c for c in contents
    )
    return [part[kind] for parts in lists for part in parts if part["type"] == kind]


def text_in(request):
    return "\n".join(parts_of(request, "text"))


def images_in(request):
    return len(parts_of(request, "image_url"))


def is_greeting(request):
    return text_in(request) == "Reply with only the word OK."


def in_turn(*replies):
    """Greets, and then gives these one after another."""
    waiting = list(replies)
    return lambda request: said("OK") if is_greeting(request) else waiting.pop(0)


def _as_events(reply):
    (choice,) = reply["choices"]
    text = choice["message"]["content"] or ""
    deltas = [{"delta": {"content": text[n : n + 3]}} for n in range(0, len(text), 3)]
    deltas.append({"delta": {}, "finish_reason": choice["finish_reason"]})
    return "".join(f"data: {json.dumps({'choices': [each]})}\r\n\r\n" for each in deltas)


@contextmanager
def chat_server(behaviour, pages=None):
    """A behaviour returns a completion, or a status with its text. `pages` has Ollama's routes."""
    served = SimpleNamespace(requests=[], headers=[], paths=[])

    def respond(handler):
        served.paths.append(handler.path)
        if handler.path.startswith("/api/"):
            handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
            status, text = 200, json.dumps(pages and pages.get(handler.path))
        else:
            request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
            served.requests.append(request)
            served.headers.append({n.lower(): value for n, value in handler.headers.items()})
            if isinstance(reply := behaviour(request), tuple):
                status, text = reply
            else:
                status, text = 200, (_as_events if request.get("stream") else json.dumps)(reply)
        handler.send_response(status)
        handler.send_header("Location", "/elsewhere")
        handler.end_headers()
        handler.wfile.write(text.encode())

    with http_server(respond) as address:
        served.name, served.address = f"big{next(_numbers)}", address
        served.model = f"{served.name}@http://{address}"
        yield served
