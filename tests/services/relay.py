"""A TCP relay in front of a test's own Redis, which can lose the reply to a commit."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from tests.services.process import free_port


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes between its clients and a loopback port. A new `target` holds for later connections."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, target: int, delay: float = 0) -> None:
        self.port = free_port()
        self.target = target
        self.delay = delay  # seconds added to each round trip
        self.lost = 0
        self._marker: bytes | None = None
        self._lock = threading.Lock()
        super().__init__(("127.0.0.1", self.port), _Link)

    def lose_reply_to(self, marker: bytes) -> None:
        """Deliver the next request that holds `marker`, and cut its connection when the server answers."""
        self._marker = marker

    def claims(self, request: bytes) -> bytes | None:
        with self._lock:
            marker = self._marker
            if marker is None or marker not in request:
                return None
            self._marker = None
            return marker

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Link(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        doomed: list[bytes] = []

        def pass_request(data: bytes) -> bool:
            if marker := self.server.claims(data):
                doomed.append(marker)
            return True

        def pass_reply(data: bytes) -> bool:
            time.sleep(self.server.delay)
            if doomed and data.startswith(b"-"):
                # An error, such as an unknown script, means that nothing was committed.
                self.server.lose_reply_to(doomed.pop())
            self.server.lost += bool(doomed)
            return not doomed

        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            threading.Thread(target=_pump, args=(self.request, upstream, pass_request), daemon=True).start()
            _pump(upstream, self.request, pass_reply)


def _pump(source: socket.socket, sink: socket.socket, passes: Callable[[bytes], bool]) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (data := source.recv(2**18)) and passes(data):
            sink.sendall(data)
    for end in (source, sink):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
