"""The monitors of one process, the thread that keeps them in step with the store, and their probes."""

import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from stream_nb.core.background import Background, Rota
from stream_nb.core.errors import StreamNBError
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import Choices
from stream_nb.monitoring.catalogue import families
from stream_nb.monitoring.monitor import Monitor, Role
from stream_nb.store.protocol import Store

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_IDLE_PER_ROUND = 8  # models; a sync takes under a millisecond, so idle ones cost under 1% of a core

TEXT = "text/plain; charset=utf-8"

log = logging.getLogger(__name__)


class Monitoring:
    """Thread-safe. While entered, it syncs every `interval` seconds; leave it before closing the store.

    `registry` takes further collectors. `scoring` holds the process's own scoring options.
    """

    def __init__(
        self,
        role: Role,
        options: DriftOptions | None = None,
        interval: float = 1.0,
        scoring: Choices | None = None,
    ) -> None:
        self._scoring = scoring or Choices()
        self._role = role
        self._options = options or DriftOptions()
        self._monitors: dict[str, Monitor] = {}
        self._rota = Rota(_IDLE_PER_ROUND)
        self._rounds = Background(self.sync_round, interval=interval, name="monitoring")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def __enter__(self) -> Self:
        self._rounds.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._rounds.stop()
        for monitor in list(self._monitors.values()):
            if monitor.store_up:
                monitor.sync()

    def watch(self, store: Store) -> Monitor:
        """The monitor of the store's model, which need not exist yet. It is exported until `forget`."""
        if (monitor := self._monitors.get(store.model)) is None:
            new = Monitor(store, self._role, self._options, self._scoring)
            monitor = self._monitors.setdefault(store.model, new)
            monitor.sync()
        return monitor

    def forget(self, model: str) -> None:
        self._monitors.pop(model, None)

    def render(self) -> bytes:
        """The body of /metrics, of type CONTENT_TYPE. It never waits for the store."""
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        return families((model, monitor.samples()) for model, monitor in list(self._monitors.items()))

    def sync_round(self) -> None:
        """Syncs the monitors that have counted something since their last sync, and a few of the others."""
        monitors = dict(self._monitors)
        for model in self._rota.next_round({name: monitor.has_news for name, monitor in monitors.items()}):
            try:
                monitors[model].sync()
            except Exception:
                # If the thread died, every alarm would freeze without a sign.
                log.exception("Could not update the metrics of model %r.", model)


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
