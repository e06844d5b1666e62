"""The models behind the API, each with its engine and monitor."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from stream_nb.core.background import Background, Rota
from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.core.records import Item
from stream_nb.core.services import ServerOptions
from stream_nb.core.settings import Choices, InputFields
from stream_nb.engine.engine import Engine
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.outcome import Outcome
from stream_nb.monitoring import Monitor, Monitoring
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import Store
from stream_nb.web.body import Body, parser_under
from stream_nb.web.replies import server_option
from stream_nb.web.schemas import FieldsQuery, TagQuery

_IDLE_PER_ROUND = 4  # models; with two rounds a second, upkeep comes to them as often as monitoring does
_PLAIN = TagQuery()
_THREADS = 40  # models that are tagged at once; as many threads as Starlette has for the other routes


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


class Served:
    """One model. Thread-safe."""

    def __init__(self, engine: Engine, monitoring: Monitoring) -> None:
        self.engine, self._monitoring = engine, monitoring
        self.was_used = True  # since its last upkeep
        self._tagging, self._learning = RequestQueue(), RequestQueue()

    @cached_property
    def monitor(self) -> Monitor:
        return self.engine.watch(self._monitoring)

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
        self.was_used = True
        if keep:
            self.engine.report(self.monitor, tagged, time.perf_counter() - started, requests)
        return tagged

    def learn(self, objects: Sequence[object], query: FieldsQuery) -> tuple[Outcome, InputFields]:
        """Creates the model if there is something to learn. Also gives the fields that were read."""
        started = time.perf_counter()
        with self._learning.turn():
            parser = parser_under(query, self.engine.feedback, feedback=True)
            outcome = self.engine.learn(parser.parse_many(objects), fields=parser.fields)
        self.was_used = True
        if self.engine.exists:
            self.monitor.learned(outcome, time.perf_counter() - started, self.engine.model)
        return outcome, parser.fields


class Service:
    """Nothing is kept for a name until the store holds a model of that name."""

    def __init__(self, store: Store, options: ServerOptions) -> None:
        self.store = store
        self.options = options
        self.monitoring = Monitoring("serve", options.drift, scoring=options.model.scoring)
        self._served: dict[str, Served] = {}
        self._decoder = RecordParser(limits=options.model.limits)
        self._upkeep = Background(self.keep_up)
        self._refitting = threading.Lock()  # one model at a time, which bounds the memory
        self._rota = Rota(_IDLE_PER_ROUND)
        self.threads = ThreadPoolExecutor(_THREADS, "tag")

    def __enter__(self) -> Self:
        # Options that contradict the named model should stop the start, not fail each request.
        with suppress(UnknownModel, StoreUnavailable), self.model(self.store.model) as served:
            served.engine.current().featurizer.warm_up()
        self.monitoring.__enter__()
        self._upkeep.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.threads.shutdown(wait=False)
        self._upkeep.stop()
        self.monitoring.__exit__(*error)

    @contextmanager
    def model(self, name: str) -> Iterator[Served]:
        """Raises `UnknownModel` if there is none, or if it turns out to have been dropped."""
        try:
            if not (served := self._served.get(name) or self._kept(self._open(name))):
                raise self.store.sibling(name).unknown_model()
            yield served
        except UnknownModel:
            self._served.pop(name, None)
            self.monitoring.forget(name)
            raise

    def body(self, raw: bytes) -> Body:
        return Body.of(raw, self._decoder, self.options.max_request_records)

    def learn(self, name: str, objects: Sequence[object], query: FieldsQuery) -> tuple[Outcome, InputFields]:
        with suppress(UnknownModel), self.model(name) as served:
            return served.learn(objects, query)
        learned = (served := self._open(name)).learn(objects, query)
        self._kept(served)
        return learned

    def _open(self, name: str) -> Served:
        store, options = self.store.sibling(name), self.options.model
        if store.role != "current":  # its feature settings are meant to differ from the server's
            options = replace(options, stored=Choices())
        return Served(Engine(store, options, server_option, stream=True), self.monitoring)

    def _kept(self, served: Served) -> Served | None:
        if not served.engine.exists:
            return None
        _ = served.monitor  # its metrics are exported from now on
        return self._served.setdefault(served.engine.name, served)

    def keep_up(self) -> None:
        """One round of upkeep. Idle models get turns too, since another process may change their settings."""
        models = dict(self._served)
        is_busy = {name: one.was_used or one.engine.needs_idle_upkeep for name, one in models.items()}
        for name in self._rota.next_round(is_busy):
            models[name].was_used = False
            models[name].engine.keep_up_aside(self._refitting)
