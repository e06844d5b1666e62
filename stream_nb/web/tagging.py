"""From a request's body to the JSON of its predictions: small requests together, large ones in steps."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from stream_nb.core.records import Item, Record, Rejects
from stream_nb.web.body import Body
from stream_nb.web.highlight import marked
from stream_nb.web.replies import JSON, Refusal
from stream_nb.web.schemas import TagQuery
from stream_nb.web.service import Served, Service
from stream_nb.web.sharing import SMALL_BYTES, SMALL_RECORDS, SharedCalls

_Answer = tuple[bytes, Rejects]

_MOST_IN_A_STEP = 5_000  # records; other requests for the model wait for as long as a step takes
BUFFERED_BYTES = 16 * 2**20  # a longer reply is streamed, and can then no longer change its status


class Tagging:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shared = SharedCalls(self._together, service.threads)

    async def reply(self, model: str, query: TagQuery, raw: bytes) -> Response:
        body = self._service.body(raw) if len(raw) <= SMALL_BYTES else None
        if body is None or len(body.objects) > SMALL_RECORDS or query.highlight:
            return await run_in_threadpool(lambda: self._alone(model, query, body or self._service.body(raw)))
        answer, rejects = await self._shared.ask(model, query, body)
        if rejects:
            body.errors(rejects)
        return Response(answer, media_type=JSON)

    def routed(self, query: TagQuery, raw: bytes, sees: Callable[[str], bool]) -> Response:
        if query.highlight:
            raise Refusal(422, "invalid_parameter", "highlight needs the route of one model.", "highlight")
        service, body = self._service, self._service.body(raw)
        router, rejects = service.router, Rejects()
        assert router

        def encoded(start: int) -> list[bytes]:
            some = Body(body.objects[start : start + router.next_step(_MOST_IN_A_STEP)], body.single)
            tags = router.tag(
                service.routed(some.objects, query)._replace(sees=sees),
                top=query.top or None,
                explain=query.explain,
                keep=not query.preview,
                min_confidence=query.thresholds,
            )
            rejects.extend((start + at, error) for at, error in tags.rejects)
            return tags.json(some.inputs() if query.keep_input else None)

        return _replied(_pieces(body, encoded), lambda: body.errors(rejects))

    def _together(self, model: str, query: TagQuery, bodies: list[Body]) -> list[_Answer]:
        with self._service.model(model) as served:
            items = served.parser(query).parse_many([obj for body in bodies for obj in body.objects])
            tagged = served.tag(items, query, len(bodies))
        inputs = chain.from_iterable(body.inputs() for body in bodies) if query.keep_input else None
        encoded, rejects, answers, start = list(tagged.json(inputs)), items.untaggable(), [], 0
        for body in bodies:
            end = start + len(body.objects)
            answer = encoded[start] if body.single else b"[%b]" % b",".join(encoded[start:end])
            answers.append((answer, [(at - start, error) for at, error in rejects if start <= at < end]))
            start = end
        return answers

    def _alone(self, model: str, query: TagQuery, body: Body) -> Response:
        with self._service.model(model) as served:
            if query.highlight and not body.single:
                raise Refusal(
                    422, "invalid_parameter", "highlight takes one record, not an array.", "highlight"
                )
            items, inputs = served.parser(query).parse_many(body.objects), body.inputs()

            def encoded(start: int) -> list[bytes]:
                size = served.next_step(min(len(items) - start, _MOST_IN_A_STEP))
                tagged = served.tag(items[start : start + size], query)
                answers = tagged.json(islice(inputs, size) if query.keep_input else None)
                return [_highlighted(served, query, items[0], answers[0])] if query.highlight else answers

            rejects, pieces = items.untaggable(), _pieces(body, encoded)
            if sum(error.reason != "skipped" for _, error in rejects) == len(items):
                pieces = (b"" for _ in pieces) if rejects else pieces  # counted, and then refused
            return _replied(pieces, lambda: body.errors(rejects))


def _pieces(body: Body, encoded: Callable[[int], list[bytes]]) -> Iterator[bytes]:
    """`encoded` gives the answers for one step, which starts at that record."""
    start = 0
    while start < len(body.objects):
        answers = encoded(start)
        if body.single:
            yield answers[0]
            return
        yield (b"," if start else b"[") + b",".join(answers)
        start += len(answers)
    yield b"]" if start else b"[]"


def _replied(pieces: Iterator[bytes], may_refuse: Callable[[], object]) -> Response:
    first, size = [], 0
    for piece in pieces:
        first.append(piece)
        if (size := size + len(piece)) > BUFFERED_BYTES:
            return StreamingResponse(chain(first, pieces), media_type=JSON)
    may_refuse()
    return Response(b"".join(first), media_type=JSON)


def _highlighted(served: Served, query: TagQuery, item: Item, encoded: bytes) -> bytes:
    prediction, model = msgspec.json.decode(encoded) | {"highlights": []}, served.engine.last_tagged_with
    if model and (explanation := prediction.get("explanation")) and isinstance(item, Record) and item.text:
        prediction |= marked(item.text, explanation, model.featurizer, query.highlight_features)
    return msgspec.json.encode(prediction)
