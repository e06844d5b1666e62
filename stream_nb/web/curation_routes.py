"""The routes that list, undo, erase, rebuild and review. Their docstrings are the API reference."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from stream_nb.core.errors import StreamNBError
from stream_nb.evaluation import compare as comparing
from stream_nb.evaluation.runs import Case
from stream_nb.lifecycle import erase as erasing
from stream_nb.lifecycle import rebuild as rebuilding
from stream_nb.lifecycle import revert as reverting
from stream_nb.lifecycle import switch
from stream_nb.lifecycle.listing import list_records
from stream_nb.lifecycle.selection import Selection
from stream_nb.review import audit as auditing
from stream_nb.review.live_sample import live_figures
from stream_nb.review.queue import suggest_awaiting
from stream_nb.review.suggest import Wanted
from stream_nb.store.protocol import Conflict, Store
from stream_nb.web import openapi
from stream_nb.web.body import BodyReader
from stream_nb.web.curation_requests import RawCompare, features_of, given_in, read_body, read_query
from stream_nb.web.curation_schemas import Rebuild, RecordsQuery, Selectors, Switch
from stream_nb.web.replies import Refusal, reply
from stream_nb.web.review_schemas import AuditQuery, Suggest
from stream_nb.web.service import Service

# Requests that run at once. The others wait without a thread, so that tagging always has most of those.
_SCANS, _FITS = 4, 2

_Work = Callable[[Store], object]


class _Runner:
    """For one event loop."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._scans, self._fits = asyncio.Semaphore(_SCANS), asyncio.Semaphore(_FITS)
        self._under_way: dict[str, str] = {}

    async def scan(self, model: str, work: _Work) -> Response:
        async with self._scans:
            return await run_in_threadpool(self._run, model, work)

    async def fit(self, model: str, work: _Work) -> Response:
        """For rebuilding, comparing and switching, which take longer and more memory."""
        async with self._fits:
            return await run_in_threadpool(self._run, model, work)

    async def fit_alone(self, model: str, what: str, work: _Work) -> Response:
        """A client that gave up waiting, and asks again, must not undo the work that is under way."""
        if other := self._under_way.get(model):
            raise Refusal(409, "busy", f"A {other} of model {model!r} is under way. Try again after it.")
        self._under_way[model] = what
        try:
            return await self.fit(model, work)
        finally:
            del self._under_way[model]

    def _run(self, model: str, work: _Work) -> Response:
        with self._service.model(model) as served:
            # Having seen this generation, the scorer follows a switch whatever the server's options are.
            served.engine.scorer.refresh()
        try:
            return reply(work(served.engine.store))
        except StreamNBError as error:
            if type(error) in (StreamNBError, Conflict):  # the model's state is at fault, not the server
                raise Refusal(409, "not_possible", str(error)) from None
            raise
        finally:
            served.engine.scorer.invalidate()


def add_curation_routes(app: FastAPI, service: Service) -> None:
    runner, reader = _Runner(service), BodyReader(service.options, feedback=True)
    name = Path(description="The model's name.", examples=[service.store.model])

    @app.get("/v1/models/{model}/records", **openapi.RECORDS)
    async def records(request: Request, model: Annotated[str, name]) -> Response:
        """What was learned, or what waits for a label, newest first. Every given selector must hold."""
        query = read_query(request, RecordsQuery)
        selection = Selection.of(given_in(query))

        def work(store: Store) -> object:
            found = list(list_records(store, selection, query.awaiting, query.limit + 1))
            return {"records": found[: query.limit], "more": len(found) > query.limit}

        return await runner.scan(model, work)

    @app.post("/v1/models/{model}/revert", **openapi.REVERT)
    async def revert(request: Request, model: Annotated[str, name]) -> Response:
        """Each id returns to its latest other label, or is retracted."""
        body = await read_body(request, reader, Selectors)
        selection = Selection.of(given_in(body))
        return await runner.scan(model, lambda store: reverting.revert(store, selection, body.dry_run))

    @app.post("/v1/models/{model}/erase", **openapi.ERASE)
    async def erase(request: Request, model: Annotated[str, name]) -> Response:
        """Unlearns the records, and removes their content from the store. This cannot be undone."""
        body = await read_body(request, reader, Selectors)
        selection = Selection.of(given_in(body))
        return await runner.scan(model, lambda store: erasing.erase(store, selection, body.dry_run))

    @app.post("/v1/models/{model}/rebuild", **openapi.REBUILD)
    async def rebuild(request: Request, model: Annotated[str, name]) -> Response:
        """Learns the ledger's records anew, as `NAME@candidate`. The reply comes when that is whole."""
        body = await read_body(request, reader, Rebuild)
        features = features_of(body)
        return await runner.fit_alone(
            model,
            "rebuild",
            lambda store: rebuilding.rebuild(store, features, body.balance or None, body.partial),
        )

    @app.post("/v1/models/{model}/compare", **openapi.COMPARE)
    async def compare(request: Request, model: Annotated[str, name]) -> Response:
        """The model against its candidate, or against another model. It changes nothing."""
        body = await read_body(request, reader, RawCompare)
        return await runner.fit(model, lambda store: _compare(service, reader, store, body))

    @app.post("/v1/models/{model}/promote", **openapi.PROMOTE)
    async def promote(request: Request, model: Annotated[str, name]) -> Response:
        """The candidate catches up and becomes the model. The model becomes `NAME@previous`."""
        body = await read_body(request, reader, Switch)
        return await runner.fit_alone(model, "promotion", lambda store: switch.promote(store, body.partial))

    @app.post("/v1/models/{model}/rollback", **openapi.ROLLBACK)
    async def rollback(request: Request, model: Annotated[str, name]) -> Response:
        """The previous model catches up and returns. The model becomes `NAME@candidate`."""
        body = await read_body(request, reader, Switch)
        return await runner.fit_alone(model, "rollback", lambda store: switch.rollback(store, body.partial))

    _add_review_routes(app, service, runner, reader)


def _add_review_routes(app: FastAPI, service: Service, runner: _Runner, reader: BodyReader) -> None:
    name = Path(description="The model's name.", examples=[service.store.model])

    @app.post("/v1/models/{model}/suggest", **openapi.SUGGEST)
    async def suggest(request: Request, model: Annotated[str, name]) -> Response:
        """The awaiting messages that are most worth a label, with a share that is drawn at random."""
        body = await read_body(request, reader, Suggest)
        wanted, reviewer = Wanted(body.limit, body.random_share), body.reviewer or None

        def work(store: Store) -> object:
            with service.model(model) as served:
                return suggest_awaiting(served.engine, wanted, reviewer, body.release)._asdict()

        return await runner.scan(model, work)

    @app.get("/v1/models/{model}/audit", **openapi.AUDIT)
    async def audit(request: Request, model: Annotated[str, name]) -> Response:
        """The labels that are probably wrong. It reads the whole ledger, and changes nothing."""
        limit = read_query(request, AuditQuery).limit
        return await runner.fit(model, lambda store: {"records": auditing.audit(store, limit)})

    @app.get("/v1/models/{model}/sample", **openapi.SAMPLE)
    async def sample(model: Annotated[str, name]) -> Response:
        """Live accuracy and precision, from the labels on the messages that `suggest` drew at random."""
        return await runner.scan(model, live_figures)


def _compare(service: Service, reader: BodyReader, store: Store, request: RawCompare) -> dict[str, Any]:
    other = store.sibling(given_in(request).get("other", f"{store.name}@candidate"))
    if not request.records:
        return comparing.compare(store, other, None, service.options.model)
    body = reader.parse(bytes(request.records))
    rejects = body.items.rejects()
    cases = (Case(item, at) for at, item in enumerate(body.items))
    try:
        found = comparing.compare(
            store, other, cases, service.options.model, lambda case, error: rejects.append((case.line, error))
        )
    finally:  # if all were rejected, the reasons say more than that there was nothing to compare on
        errors = body.errors(sorted(rejects, key=lambda reject: reject[0]))
    return found | ({"errors": errors} if errors else {})
