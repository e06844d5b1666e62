"""The models behind the API, each with its engine and monitor."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.core.records import Giver, Item
from stream_nb.core.services import ServerOptions
from stream_nb.core.settings import Choices, InputFields
from stream_nb.engine.engine import Engine
from stream_nb.engine.lots import Lot
from stream_nb.engine.pool import Member, Pool
from stream_nb.engine.route import Route
from stream_nb.engine.router import Router, for_tenants
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.outcome import Outcome
from stream_nb.lifecycle.tenants import Tenants
from stream_nb.lifecycle.tokens import Holder
from stream_nb.monitoring import Monitor, Monitoring
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import REGISTER, Store
from stream_nb.web.body import Body, parser_under
from stream_nb.web.replies import server_option
from stream_nb.web.routing import require
from stream_nb.web.schemas import FieldsQuery, TagQuery

_PLAIN, _ANYONE = TagQuery(), Giver()
_THREADS = (
    40  # models that are tagged or taught at once; as many threads as Starlette has for the other routes
)


class RequestQueue:
    """One request at a time. When one finds the store down, those that were waiting behind it fail with it.

    Otherwise each would wait out its own timeout in turn, and the last would get its 503 after minutes.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure: StoreUnavailable | None = None

    def turn(self) -> AbstractContextManager[None]:
        """Calling this joins the queue, and entering the result waits for the turn."""
        return self._wait(self._failure)

    @contextmanager
    def _wait(self, failure_on_arrival: StoreUnavailable | None) -> Iterator[None]:
        with self._lock:
            if self._failure and self._failure is not failure_on_arrival:
                raise type(self._failure)(*self._failure.args)
            try:
                yield
            except StoreUnavailable as error:
                # A copy, because the traceback would keep the request's records alive.
                self._failure = type(error)(*error.args)
                raise


class Served(Member):
    """One model. Thread-safe."""

    def __init__(self, engine: Engine, monitoring: Monitoring) -> None:
        super().__init__(engine, monitoring)
        self._tagging, self._learning = RequestQueue(), RequestQueue()

    @property
    def monitor(self) -> Monitor:
        monitor = super().monitor
        assert monitor
        return monitor

    def parser(self, query: TagQuery) -> RecordParser:
        with self._tagging.turn():
            return parser_under(query, self.engine.messages, feedback=False)

    def next_step(self, waiting: int) -> int:
        with self._tagging.turn():
            return self.engine.next_step(waiting)

    def tag(self, items: Sequence[Item], query: TagQuery = _PLAIN, requests: int = 1) -> Tagged:
        started, top, explain = time.perf_counter(), query.top or None, query.explain or query.highlight
        fields, keep = self.parser(query).fields, not query.preview
        with self._tagging.turn():
            tagged = self.engine.tag(
                items, top=top, explain=explain, keep=keep, min_confidence=query.thresholds, fields=fields
            )
        if keep:
            self.engine.report(self.monitor, tagged, time.perf_counter() - started, requests)
        return tagged

    def learn(
        self, parts: Sequence[tuple[Sequence[object], Giver]], query: FieldsQuery, only_new: bool = False
    ) -> tuple[Outcome, InputFields]:
        """Creates the model if there is something to learn. Also gives the fields that were read."""
        started = time.perf_counter()
        with self._learning.turn():
            parser = parser_under(query, self.engine.feedback, feedback=True)
            items = Batch.joined(parser.parse_many(objects).signed(giver) for objects, giver in parts)
            outcome = self.engine.learn(items, fields=parser.fields, only_new=only_new)
        if self.engine.exists:
            self.monitor.learned(outcome, time.perf_counter() - started, self.engine.model)
        return outcome, parser.fields


class Service:
    """Nothing is kept for a name until the store holds a model of that name.

    Under a `route`, `store` is the register's.
    """

    def __init__(self, store: Store, options: ServerOptions, route: Route | None = None) -> None:
        self.store, self.options, routing = store, options, options.routing
        self._models = for_tenants(options.model) if route else options.model
        self.monitoring = monitoring = Monitoring(
            "serve",
            options.drift,
            scoring=options.model.scoring,
            name=route.template if route else store.model,
            detail=routing.metrics_detail,
            is_routed=bool(route),
        )
        self.pool = Pool(self._open, routing.memory_budget, monitoring)
        self.router = route and Router(
            route, Tenants(store), self.pool, self._models, server_option, monitoring
        )
        self._decoder = RecordParser(limits=options.model.limits)
        self.threads = ThreadPoolExecutor(_THREADS, "tag")

    def __enter__(self) -> Self:
        # Options that contradict the named model should stop the start, not fail each request.
        with suppress(UnknownModel, StoreUnavailable), self.model(self.store.model) as served:
            served.engine.current().featurizer.warm_up()
        self.monitoring.__enter__()
        self.pool.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.threads.shutdown(wait=False)
        self.pool.__exit__(*error)
        self.monitoring.__exit__(*error)

    @contextmanager
    def model(self, name: str) -> Iterator[Served]:
        """Raises `UnknownModel` if there is none, or if it turns out to have been dropped."""
        try:
            if name == REGISTER or not (served := self.pool.get(name)).engine.exists:
                raise self.store.sibling(name).unknown_model()
            yield self._kept(served)
        except UnknownModel:
            self.pool.forget(name)
            raise

    def body(self, raw: bytes) -> Body:
        return Body.of(raw, self._decoder, self.options.max_request_records)

    def learn(
        self, name: str, objects: Sequence[object], query: FieldsQuery, giver: Giver = _ANYONE
    ) -> tuple[Outcome, InputFields]:
        if name == REGISTER:
            raise self.store.sibling(name).unknown_model()
        with suppress(UnknownModel), self.model(name) as served:
            return served.learn([(objects, giver)], query)
        learned = (served := self._open(name)).learn([(objects, giver)], query)
        if served.engine.exists:
            self._kept(served)
        return learned

    def routed(self, objects: Sequence[object], query: FieldsQuery | TagQuery) -> Lot:
        assert self.router
        is_feedback = not isinstance(query, TagQuery)
        usual = self.router.feedback if is_feedback else self.router.messages
        if (parser := parser_under(query, usual, feedback=is_feedback)) is not usual:
            parser = RecordParser(self.router.reading(parser.fields), parser.limits, feedback=is_feedback)
        return Lot.of(objects, parser)

    def drop(self, name: str, holder: Holder, by: str) -> dict[str, Any]:
        if name == REGISTER:
            raise self.store.sibling(name).unknown_model()
        engine = self._open(name).engine
        require(holder, *(models := engine.check_droppable()))
        dropped = engine.drop(engine.role == "current", by)
        for model in models:
            self.pool.forget(model)
        return dropped

    def _open(self, name: str) -> Served:
        store, options = self.store.sibling(name), self._models
        if store.role != "current":  # its feature settings are meant to differ from the server's
            options = replace(options, stored=Choices())
        return Served(Engine(store, options, server_option, stream=True), self.monitoring)

    def _kept(self, served: Served) -> Served:
        _ = served.monitor  # its metrics are exported from now on
        return self.pool.used(served)
