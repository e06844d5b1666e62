"""/metrics, /healthz and /readyz for a process that has no other HTTP server."""

import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from stream_nb.core.errors import StreamNBError
from stream_nb.monitoring.process import CONTENT_TYPE, Monitoring

TEXT = "text/plain; charset=utf-8"


class Probes(socketserver.ThreadingTCPServer):
    """Serves while entered. Port 0 takes a free port, which `url` then shows.

    `why_not_ready` returns None when the process is ready, and otherwise a reason for anyone to read.
    """

    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self, monitoring: Monitoring, listen: tuple[str, int], why_not_ready: Callable[[], str | None]
    ) -> None:
        host, port = listen
        self.monitoring = monitoring
        self.why_not_ready = why_not_ready
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        shown = f"[{host}]" if ":" in host else host
        try:
            super().__init__(listen, _Handler)
        except OSError as error:
            raise StreamNBError(
                f"Cannot serve metrics on {shown}:{port}: {error.strerror}. Choose another --metrics-listen."
            ) from None
        self.url = f"http://{shown}:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), name="probes", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Probes
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._reply(HTTPStatus.OK, self.server.monitoring.render(), CONTENT_TYPE)
            case "/readyz" if reason := self.server.why_not_ready():
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
            case "/healthz" | "/readyz":
                self._reply(HTTPStatus.OK, b"ok\n")
            case _:
                self._reply(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the worker's own log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
