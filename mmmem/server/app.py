"""Assembles the routes, the web page and the guard into one ASGI application."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mmmem.errors import BusyError, InputError, LockedError, MmmemError, SourceError
from mmmem.live.watch import Watch
from mmmem.server import asking, library, objects, routes
from mmmem.server.guard import Access, Guard

_COOKIE_SECONDS = 90 * 24 * 3600
_STATUSES = {
    InputError: 400,
    SourceError: 400,
    ClientDisconnect: 400,
    BusyError: 429,
    LockedError: 409,
}

# Windows reads MIME types from its registry, where they are often wrong.
mimetypes.add_type("text/javascript", ".js")


def make_app(watch: Watch, access: Access) -> Guard:
    # FastAPI's documentation pages would load from a CDN.
    app = FastAPI(title="mmmem", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.watch = watch
    for part in asking, library, objects, routes:
        app.include_router(part.router, prefix="/api")

    @app.post("/api/session", status_code=204)
    def start_session(response: Response) -> None:
        """Trades the token for a cookie, since a page cannot send headers with its images."""
        response.set_cookie(*access.cookie(), _COOKIE_SECONDS, httponly=True, samesite="strict")

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    for kind in MmmemError, OSError, HTTPException, RequestValidationError, ClientDisconnect:
        app.add_exception_handler(kind, _as_one_line)
    return Guard(app, access)


async def _as_one_line(request: Request, error: Exception) -> Response:
    status, text = _STATUSES.get(type(error), 503), str(error)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
        if text in ("Not Found", "Method Not Allowed"):
            text = f"there is no route {request.method} {request.url.path}; see /api/openapi.json"
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        status, text = 400, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        if isinstance(problem.get("input"), bytes) and problem["loc"] == ("body",):
            text = "send the body as JSON, with Content-Type: application/json"
    return JSONResponse({"error": text.encode(errors="replace").decode()}, status)
