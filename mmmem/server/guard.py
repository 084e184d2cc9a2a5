"""Middleware that checks each request's host, origin, token and size."""

import asyncio
import hashlib
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmmem.client import MAX_FRAME_BYTES

MAX_BODY_BYTES, MAX_SOUND_BYTES = 100_000, 320_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "media-src 'self' blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    port: int
    token: str | None
    max_upload_bytes: int

    def cookie(self) -> tuple[str, str]:
        """Returns its name and value. Ports share cookies, so the value is a hash of the token."""
        return f"mmmem-{self.port}", hashlib.sha256(f"cookie {self.token}".encode()).hexdigest()

    def admits(self, request: Request) -> bool:
        name, value = self.cookie()
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and _same(token, self.token or "")
        return not self.token or has_token or _same(request.cookies.get(name, ""), value)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limits = dict.fromkeys(["/api/frames", "/api/search", "/api/names"], MAX_FRAME_BYTES)
        limits |= {"/api/videos": self._access.max_upload_bytes, "/api/sound": MAX_SOUND_BYTES}
        limit, received = limits.get(scope["path"], MAX_BODY_BYTES), 0
        too_large = HTTPException(413, f"the body is over {limit:,} bytes; send less")

        async def receive_within_the_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, app = Request(scope), self._app
        is_too_large = int(request.headers.get("content-length", 0)) > limit
        if refusal := self._refusal(request) or (too_large if is_too_large else None):
            app = JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
        try:
            await app(scope, receive_within_the_limit, send_with_headers)
        except asyncio.CancelledError:  # a client that stalls while the server stops
            with suppress(RuntimeError):
                await JSONResponse({"error": "mmmem is stopping"}, 503)(scope, receive, send)

    def _refusal(self, request: Request) -> HTTPException | None:
        headers, is_api = request.headers, request.scope["path"].startswith("/api/")
        host = headers.get("host", "").lower()
        # Stops DNS rebinding, by which a site points its own name at this machine.
        if not self._access.token and not is_loopback(_host_name(host)):
            return HTTPException(403, "without a token, only localhost is served; see --token")
        is_foreign = headers.get("origin", f"://{host}").lower().partition("://")[2] != host
        if is_foreign or (is_api and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return HTTPException(403, "pages of other sites may not use this server")
        if is_api and not self._access.admits(request):
            hint = "the token is missing or wrong; send it as Authorization: Bearer TOKEN"
            return HTTPException(401, hint, {"WWW-Authenticate": "Bearer"})
        return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
