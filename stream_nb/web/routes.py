"""The routes under /v1. Their docstrings are the API reference."""

from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from stream_nb.errors import InvalidRecord
from stream_nb.model.describe import describe
from stream_nb.monitoring import reset_baseline
from stream_nb.records import Item, Prediction, Record
from stream_nb.web import openapi, schemas
from stream_nb.web.body import Body, BodyReader
from stream_nb.web.highlight import highlights
from stream_nb.web.query import TagQuery
from stream_nb.web.replies import Refusal, reply
from stream_nb.web.service import Served, Service

# Scored and encoded at a time, which bounds the memory that a large request takes.
_STEP = 5_000


def add_routes(app: FastAPI, service: Service) -> None:
    messages, feedback = (BodyReader(service.options, feedback=is_feedback) for is_feedback in (False, True))
    name = Path(description="The model's name.", examples=[service.store.model])

    @app.post("/v1/models/{model}/tag", **openapi.TAG)
    async def tag(request: Request, model: Annotated[str, name]) -> Response:
        """One record gives one prediction, and an array gives an array in the same order.

        A bad record among good ones has the status `rejected`, and its `error`.
        """
        query = TagQuery.of(request.query_params)

        def answer(raw: bytes) -> Response:
            body = messages.parse(raw)
            with service.model(model) as served:
                return reply(_predictions(served, body, query))

        return await run_in_threadpool(answer, await messages.receive(request))

    @app.post("/v1/models/{model}/learn", **openapi.LEARN)
    async def learn(request: Request, model: Annotated[str, name]) -> Response:
        """Learns, corrects or retracts one record or an array, and creates the model if needed.

        The reply comes after the commit. Bad records among good ones are listed in `errors`, and the rest
        are learned. Give records an `id`, and a request is safe to send again.
        """

        def answer(raw: bytes) -> Response:
            body = feedback.parse(raw)
            outcome = service.learn(model, body.items)
            errors, notices = body.errors(outcome.rejects), outcome.notices()
            return reply(schemas.Tally(**outcome.tally.to_dict(), errors=errors, notices=notices))

        return await run_in_threadpool(answer, await feedback.receive(request))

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


def _predictions(served: Served, body: Body, query: TagQuery) -> object:
    if query.highlight and not body.single:
        raise Refusal(422, "invalid_parameter", "highlight takes one record, not an array.", "highlight")
    encoded, rejects = [], []
    for start in range(0, len(body.items) or 1, _STEP):
        items = body.items[start : start + _STEP]
        tagged = served.tag(items, explain=query.explain or query.highlight, preview=query.preview)
        rejects += [(start + index, error) for index, error in tagged.rejects]
        for index, (item, prediction) in enumerate(zip(items, tagged.predictions, strict=True), start):
            fields = prediction.to_dict(query.top)
            if query.highlight:
                fields["highlights"] = _highlights(served, item, prediction)
            if query.keep_input and not isinstance(body.objects[index], InvalidRecord):
                fields["input"] = body.objects[index]
            encoded.append(msgspec.Raw(msgspec.json.encode(fields)))
    body.errors(rejects)
    return encoded[0] if body.single else encoded


def _highlights(served: Served, item: Item, prediction: Prediction) -> list[dict[str, Any]]:
    model = served.engine.scorer.model
    if not (model and prediction.explanation and isinstance(item, Record) and item.text):
        return []
    return highlights(
        item.text,
        prediction.explanation["features"],
        model.featurizer.tokens,
        html=model.settings.html,
        whitespace=model.settings.tokenizer == "whitespace",
    )
