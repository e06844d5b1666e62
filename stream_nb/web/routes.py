"""The routes under /v1. Their docstrings are the API reference."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from stream_nb.monitoring import reset_baseline
from stream_nb.monitoring.describe import describe
from stream_nb.web import openapi, schemas
from stream_nb.web.body import BodyReader
from stream_nb.web.query import TagQuery
from stream_nb.web.replies import reply
from stream_nb.web.service import Service
from stream_nb.web.tagging import Tagging


class _DirectRoute(APIRoute):
    """For an endpoint that takes the request and the model's name, and needs no dependencies solved."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            response: Response = await self.endpoint(request, request.path_params["model"])
            return response

        return handle


def add_routes(app: FastAPI, service: Service) -> None:
    tagging, feedback = Tagging(service), BodyReader(service.options, feedback=True)
    messages = BodyReader(service.options, feedback=False)
    name = Path(description="The model's name.", examples=[service.store.model])

    async def tag(request: Request, model: Annotated[str, name]) -> Response:
        """One record gives one prediction, and an array gives an array in the same order.

        A bad record among good ones has the status `rejected`, and its `error`.
        """
        query = TagQuery.of(request.scope["query_string"])
        reader = messages.under(request.scope["query_string"])
        return await tagging.reply(model, query, reader, await reader.receive(request))

    async def learn(request: Request, model: Annotated[str, name]) -> Response:
        """Learns, corrects or retracts one record or an array, and creates the model if needed.

        The reply comes after the commit. Bad records among good ones are listed in `errors`, and the rest
        are learned. Give records an `id`, and a request is safe to send again.
        """
        reader = feedback.under(request.scope["query_string"])

        def answer(raw: bytes) -> Response:
            body = reader.parse(raw)
            outcome = service.learn(model, body.items)
            errors, notices = body.errors(outcome.rejects), outcome.notices()
            return reply(
                schemas.Tally(**outcome.tally.to_dict(reader.fields.may_skip), errors=errors, notices=notices)
            )

        return await run_in_threadpool(answer, await reader.receive(request))

    for endpoint, about in ((tag, openapi.TAG), (learn, openapi.LEARN)):
        path = f"/v1/models/{{model}}/{endpoint.__name__}"
        app.router.add_api_route(path, endpoint, methods=["POST"], route_class_override=_DirectRoute, **about)

    @app.get("/v1/models", **openapi.MODELS)
    def models() -> Response:
        """Every model in the store."""
        return reply(schemas.Models(service.store.models(), service.store.model))

    @app.get("/v1/models/{model}", **openapi.INFO)
    def info(
        model: Annotated[str, name],
        top: Annotated[int, Query(ge=0, le=1000, description="Add each class's most telling words.")] = 0,
    ) -> Response:
        """What `stream-nb info --json` prints."""
        with service.model(model) as served:
            return reply(describe(served.engine.store, top))

    @app.get("/v1/models/{model}/drift", **openapi.DRIFT)
    def drift(model: Annotated[str, name]) -> Response:
        """The three drift tests with their causes, and live quality, over all of the model's processes."""
        with service.model(model) as served:
            return reply(served.monitor.report())

    @app.post("/v1/models/{model}/reset-baseline", **openapi.RESET)
    def reset(model: Annotated[str, name]) -> Response:
        """Ends the drift alarms, and takes a new reference from the traffic that follows."""
        with service.model(model) as served:
            served.monitor.sync()
            return reply(schemas.Reset(reset_baseline(served.engine.store)))
