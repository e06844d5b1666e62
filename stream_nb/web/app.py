"""The application: model routes, probes, metrics and pages, behind one guard."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from stream_nb.core.errors import StreamNBError
from stream_nb.monitoring import CONTENT_TYPE
from stream_nb.web import openapi
from stream_nb.web.curation_routes import add_curation_routes
from stream_nb.web.failsafe import Failsafe
from stream_nb.web.guard import Guard
from stream_nb.web.replies import error_reply
from stream_nb.web.routes import add_routes
from stream_nb.web.service import Service

_STATIC = Path(__file__).with_name("static")


def create_app(service: Service, token: str | None, tag_token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="stream-nb",
        version=version("stream-nb"),
        description=openapi.ABOUT,
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((StreamNBError, RequestValidationError, HTTPException), error_reply),
    )
    app.add_middleware(Failsafe)
    app.add_middleware(Guard, token=token, tag_token=tag_token)
    add_routes(app, service)
    add_curation_routes(app, service)

    # These three stay off the model routes' threads, all of which a silent store may be holding.
    @app.get("/healthz", summary="Liveness", response_class=PlainTextResponse)
    async def healthz() -> str:
        """The process is answering."""
        return "ok\n"

    @app.get("/readyz", **openapi.READY, response_class=PlainTextResponse)
    async def readyz() -> Response:
        """The store is answering. No model need exist."""
        try:
            await asyncio.to_thread(service.store.ping)
        except StreamNBError:
            # Anyone may read this, so it does not say where the store is.
            return PlainTextResponse("The store is not answering.\n", 503)
        return PlainTextResponse("ok\n")

    @app.get("/metrics", summary="Metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics for each model that this process has served."""
        return Response(await asyncio.to_thread(service.monitoring.render), media_type=CONTENT_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    def description() -> object:
        return openapi.completed(app.openapi())

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(_STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=_STATIC))
    return app
