"""From a request's body to the JSON of its predictions: small requests together, large ones in steps."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec
from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from stream_nb.core.batch import Batch
from stream_nb.core.records import Item, Prediction, Record
from stream_nb.web.body import Body, BodyReader
from stream_nb.web.highlight import highlights
from stream_nb.web.query import TagQuery
from stream_nb.web.replies import JSON, Refusal
from stream_nb.web.service import Served, Service
from stream_nb.web.sharing import SharedCalls

_SMALL_BYTES = 16 * 2**10  # parsing so much holds up the event loop for a few milliseconds at worst
_SMALL_RECORDS = 8  # so that a full shared call is about one step of a model with 1,000 classes
_MOST_IN_A_STEP = 5_000  # records; other requests for the model wait for as long as a step takes
BUFFERED_BYTES = 16 * 2**20  # a longer reply is streamed, and can then no longer change its status


class Tagging:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shared = SharedCalls(self._together, service.threads)

    async def reply(self, model: str, query: TagQuery, reader: BodyReader, raw: bytes) -> Response:
        body = reader.parse(raw) if len(raw) <= _SMALL_BYTES else None
        if body is None or len(body.items) > _SMALL_RECORDS or query.highlight:
            return await run_in_threadpool(lambda: self._alone(model, query, body or reader.parse(raw)))
        answer = await self._shared.ask(model, query, body)
        if body.items.others:
            body.errors(body.items.untaggable())
        return Response(answer, media_type=JSON)

    def _together(self, model: str, query: TagQuery, bodies: list[Body]) -> list[bytes]:
        with self._service.model(model) as served:
            tagged = served.tag(Batch.joined(body.items for body in bodies), query, len(bodies))
        inputs = chain.from_iterable(body.inputs() for body in bodies) if query.keep_input else None
        encoded = iter(tagged.json(inputs))
        return [
            next(encoded) if body.single else b"[%b]" % b",".join(islice(encoded, len(body.items)))
            for body in bodies
        ]

    def _alone(self, model: str, query: TagQuery, body: Body) -> Response:
        pieces, rejects = self._pieces(model, query, body), body.items.untaggable()
        is_refused = bool(rejects) and sum(error.reason != "skipped" for _, error in rejects) == len(
            body.items
        )
        first, size = [], 0
        for piece in pieces:
            if is_refused:
                continue  # the request is refused below, once its rejects have been counted
            first.append(piece)
            if (size := size + len(piece)) > BUFFERED_BYTES:
                return StreamingResponse(chain(first, pieces), media_type=JSON)
        body.errors(rejects)
        return Response(b"".join(first), media_type=JSON)

    def _pieces(self, model: str, query: TagQuery, body: Body) -> Iterator[bytes]:
        with self._service.model(model) as served:
            if body.single:
                yield _single(served, query, body)
                return
            if query.highlight:
                detail = "highlight takes one record, not an array."
                raise Refusal(422, "invalid_parameter", detail, "highlight")
            inputs, start = body.inputs(), 0
            while start < len(body.items):
                size = served.next_step(min(len(body.items) - start, _MOST_IN_A_STEP))
                tagged = served.tag(body.items[start : start + size], query)
                encoded = tagged.json(islice(inputs, size) if query.keep_input else None)
                yield (b"," if start else b"[") + b",".join(encoded)
                start += size
            yield b"]" if start else b"[]"


def _single(served: Served, query: TagQuery, body: Body) -> bytes:
    (prediction,) = served.tag(body.items, query).predictions
    fields = prediction.to_dict()
    if query.highlight:
        fields["highlights"] = _highlights(served, body.items[0], prediction, query.highlight_features)
    if query.keep_input and (given := next(body.inputs())) is not msgspec.UNSET:
        fields["input"] = given
    return msgspec.json.encode(fields)


def _highlights(served: Served, item: Item, prediction: Prediction, named: bool) -> list[dict[str, Any]]:
    model = served.engine.scorer.model
    if not (model and prediction.explanation and isinstance(item, Record) and item.text):
        return []
    return highlights(item.text, prediction.explanation["features"], model.featurizer, named)
