"""The listening socket, and uvicorn on it."""

import re
import socket
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.web.app import create_app
from stream_nb.web.guard import is_loopback
from stream_nb.web.service import Service

_GRACE_SECONDS = 20


class Server:
    """Takes its address at once, so that a wrong one is reported before any other work."""

    def __init__(self, listen: tuple[str, int], token: str | None, tag_token: str | None = None) -> None:
        host, port = listen
        shown = f"[{host}]" if ":" in host else host
        _check_tokens(token, tag_token)
        if not token and not is_loopback(host):
            raise InvalidSetting(
                f"Listening on {shown} would let anyone who can reach it read and change the models. "
                "Set --api-token (or STREAM_NB_API_TOKEN), or listen on 127.0.0.1."
            )
        try:
            self._socket = socket.create_server(
                listen, family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise StreamNBError(
                f"Cannot listen on {shown}:{port}: {cause}. Choose another --listen."
            ) from None
        # asyncio sets this only on sockets that it made. Without it, every reply waits 40 ms for an ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        self._token, self._tag_token = token, tag_token
        self._uvicorn: uvicorn.Server | None = None
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._socket.close()

    def run(self, service: Service) -> None:
        """Serve until `stop`, SIGINT or SIGTERM, then finish the requests under way."""
        self.run_app(create_app(service, self._token, self._tag_token))

    def run_app(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)
        if not self._stopped:
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._stopped = True
        if self._uvicorn:
            self._uvicorn.should_exit = True


def _check_tokens(token: str | None, tag_token: str | None) -> None:
    for name, value in (("--api-token", token), ("--tag-token", tag_token)):
        if value and not re.fullmatch(r"[!-~]+", value):
            raise InvalidSetting(f"{name} takes printable ASCII without spaces, as a header does.")
    if tag_token and not token:
        raise InvalidSetting(
            "--tag-token restricts nothing while every route is open. "
            "Set --api-token (or STREAM_NB_API_TOKEN) too."
        )
    if tag_token and tag_token == token:
        raise InvalidSetting("--tag-token and --api-token are the same. Give each its own value.")
