"""The server: its socket, uvicorn on that, and the routes and the pages' files behind one guard."""

import asyncio
import re
import socket
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import uvicorn
from starlette import routing
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.store.protocol import Conflict
from stream_nb.web.access import NOBODY, Access
from stream_nb.web.guard import Guard, is_loopback
from stream_nb.web.learning import Learning
from stream_nb.web.replies import Refusal, error_reply, reply
from stream_nb.web.routes import ROUTES, Call
from stream_nb.web.routing import Route, openapi
from stream_nb.web.service import Service
from stream_nb.web.tagging import Tagging

_STATIC = Path(__file__).with_name("static")
# Jobs that run at once. The others wait without a thread, so that tagging always has most of those.
_SCANS, _FITS = 4, 2
_GRACE_SECONDS = 20


class Server:
    """Takes its address at once, so that a wrong one is reported before any other work.

    `has_named` says whether the store has named tokens. It is asked only if there is no `token`.
    """

    def __init__(
        self,
        listen: tuple[str, int],
        token: str | None,
        tag_token: str | None = None,
        has_named: Callable[[], bool] = lambda: False,
    ) -> None:
        host, port = listen
        shown = f"[{host}]" if ":" in host else host
        _check_tokens(token, tag_token)
        self._is_exposed = not is_loopback(host)
        if self._is_exposed and not (token or has_named()):
            raise InvalidSetting(
                f"Listening on {shown} would let anyone who can reach it read and change the models. "
                "Set --api-token (or STREAM_NB_API_TOKEN), make a named token, or listen on 127.0.0.1."
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server(listen, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise StreamNBError(
                f"Cannot listen on {shown}:{port}: {cause}. Choose another --listen."
            ) from None
        # asyncio sets this only on sockets that it made. Without it, every reply waits 40 ms for an ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        self._token, self._tag_token = token, tag_token
        config = uvicorn.Config(
            "",  # the application comes later
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._socket.close()

    def run(self, service: Service) -> None:
        """Serve until `stop`, SIGINT or SIGTERM, then finish the requests under way."""
        access = Access(service.store, self._token, self._tag_token, self._is_exposed)
        self.run_app(Guard(_application(service), access))

    def run_app(self, app: ASGIApp) -> None:
        self._uvicorn.config.app = app
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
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


def _application(service: Service) -> ASGIApp:
    answer = _Dispatcher(service).answer
    described = partial(openapi, ROUTES, version("stream-nb"))
    routes = [
        *(routing.Route(route.path, partial(answer, route), methods=[route.method]) for route in ROUTES),
        routing.Route(
            "/openapi.json", lambda _: reply(described("default" if service.router else service.store.model))
        ),
        routing.Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        routing.Route("/docs", lambda _: FileResponse(_STATIC / "docs.html")),
        routing.Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: error_reply})


def _given_name(request: Request) -> str | None:
    """What a person without a named token calls themselves."""
    name = " ".join(unquote(request.headers.get("x-reviewer", "")).split())
    if len(name) > 64 or not name.isprintable():
        raise Refusal(422, "invalid_parameter", "A name has up to 64 printable characters.", "X-Reviewer")
    return name or None


class _Dispatcher:
    """Runs each route's handler where it holds up no other. For one event loop."""

    def __init__(self, service: Service) -> None:
        self._service, self._tagging, self._learning = service, Tagging(service), Learning(service)
        self._scans, self._fits = asyncio.Semaphore(_SCANS), asyncio.Semaphore(_FITS)
        self._under_way: dict[str, str] = {}

    async def answer(self, route: Route, request: Request) -> Response:
        try:
            model, holder = request.path_params.get("model", ""), request.scope.get("holder") or NOBODY
            route.check(holder, model)
            asked, records = await route.parse(request, self._service.options.max_request_bytes)
            name = holder.name or _given_name(request)
            call = Call(self._service, self._tagging, self._learning, model, records, holder, name)
            work = partial(route.handler, call, asked) if route.takes else partial(route.handler, call)
            if iscoroutinefunction(route.handler):
                response: Response = await work()
                return response
            if route.job:
                return await self._job(route.job, call.model, work)
            return await run_in_threadpool(lambda: reply(work()))
        except Exception as error:
            return await error_reply(request, error)

    async def _job(self, job: str, model: str, work: Callable[[], object]) -> Response:
        # A client that gave up waiting for a rebuild or a switch, and asks again, must not undo that work.
        if is_alone := job not in ("scan", "fit"):
            if other := self._under_way.get(model):
                raise Refusal(409, "busy", f"A {other} of model {model!r} is under way. Try again after it.")
            self._under_way[model] = job
        try:
            async with self._scans if job == "scan" else self._fits:
                return await run_in_threadpool(lambda: reply(work()))
        except StreamNBError as error:
            if type(error) in (StreamNBError, Conflict):  # the model's state is at fault, not the server
                raise Refusal(409, "not_possible", str(error)) from None
            raise
        finally:
            if is_alone:
                del self._under_way[model]
