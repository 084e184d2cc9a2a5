"""The server's socket, which is opened before any slow work, and the thread that serves it."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from mmmem.errors import InputError
from mmmem.server.guard import Access, is_loopback

if TYPE_CHECKING:
    from mmmem.live.watch import Watch

log = logging.getLogger(__name__)

DEFAULT_PORT, MAX_UPLOAD_BYTES, MAX_CONNECTIONS = 8470, 4_000_000_000, 200
_SHORT_TOKEN = 16


class Listener:
    """A listening socket, whose address is `url`. It closes at the end of a `with` block.

    Args:
        host: The address to listen on. Any but loopback, the default, needs a token.
        port: The port, by default 8470. With 0, a free one is chosen.
        token: The bearer token that every API request must carry. By default there is none.
        max_upload_bytes: The size of the largest video that is accepted, by default 4 GB.
    """

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        token: str | None = None,
        max_upload_bytes: int = MAX_UPLOAD_BYTES,
    ) -> None:
        if not (token or is_loopback(host)):
            raise InputError(f"others can reach {host!r}; set MMMEM_TOKEN, or give --token")
        if token and not all("!" <= character <= "~" for character in token):
            raise InputError("a token takes ASCII letters, digits and marks, and no spaces")
        if token and len(token) < _SHORT_TOKEN:
            log.warning("a token of under %d characters can be guessed", _SHORT_TOKEN)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
            raise InputError(
                f"cannot listen on {host} port {port} ({cause}); choose another --host or --port"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._access = Access(self._socket.getsockname()[1], token or None, max_upload_bytes)
        name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{self._access.port}"

    @contextmanager
    def serving(self, watch: "Watch") -> Iterator[None]:
        """Runs `watch` and its server inside a `with` block, and stops both at the end."""
        import uvicorn

        from mmmem.server.app import make_app

        config = uvicorn.Config(
            make_app(watch, self._access),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        with watch:
            watch.threads.start("server", lambda: server.run([self._socket]))
            try:
                yield
            finally:
                server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
