"""The models behind the API, each with its engine and monitor."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Self

from msgspec.structs import replace

from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.core.records import Item
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.engine.upkeep import Background
from stream_nb.learning.outcome import Outcome
from stream_nb.monitoring import Monitor, Monitoring
from stream_nb.monitoring.rota import Rota
from stream_nb.scoring.steps import next_step
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import Store
from stream_nb.web.options import ServerOptions
from stream_nb.web.query import TagQuery
from stream_nb.web.replies import server_option
from stream_nb.web.request_queue import RequestQueue

_IDLE_PER_ROUND = 4  # models; with two rounds a second, upkeep comes to them as often as monitoring does
_PLAIN = TagQuery()
_THREADS = 40  # models that are tagged at once; as many threads as FastAPI has for the other routes


class Served:
    """One model that exists. Thread-safe."""

    def __init__(self, engine: Engine, monitor: Monitor) -> None:
        self.engine, self.monitor = engine, monitor
        self.was_used = True  # since its last upkeep
        self._tagging, self._learning = RequestQueue(), RequestQueue()

    def next_step(self, waiting: int) -> int:
        with self._tagging.turn():
            return next_step(self.engine.scorer, waiting)

    def tag(self, items: Sequence[Item], query: TagQuery = _PLAIN, requests: int = 1) -> Tagged:
        started, scorer, explain = time.perf_counter(), self.engine.scorer, query.explain or query.highlight
        with self._tagging.turn():
            tagged = scorer.tag(
                items, top=query.top, explain=explain, keep=not query.preview, min_confidence=query.thresholds
            )
        self.was_used = True
        if not query.preview:
            self.monitor.tagged(tagged, time.perf_counter() - started, scorer, requests)
        return tagged

    def learn(self, items: Sequence[Item]) -> Outcome:
        started = time.perf_counter()
        with self._learning.turn():
            outcome = self.engine.learn(items)
        self.was_used = True
        self.monitor.learned(outcome, time.perf_counter() - started, self.engine.model)
        return outcome


class Service:
    """Nothing is kept for a name until the store holds a model of that name."""

    def __init__(self, store: Store, options: ServerOptions) -> None:
        self.store = store
        self.options = options
        self.monitoring = Monitoring("serve", options.drift, scoring=options.model.scoring)
        self._served: dict[str, Served] = {}
        self._upkeep = Background(self.keep_up)
        self._refitting = threading.Lock()  # one model at a time, which bounds the memory
        self._rota = Rota(_IDLE_PER_ROUND)
        self.threads = ThreadPoolExecutor(_THREADS, "tag")

    def __enter__(self) -> Self:
        # Options that contradict the named model should stop the start, not fail each request.
        with suppress(UnknownModel, StoreUnavailable), self.model(self.store.model) as served:
            served.engine.scorer.refresh().featurizer.warm_up()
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
            yield self._served.get(name) or self._serve(self._engine(name))
        except UnknownModel:
            self._served.pop(name, None)
            self.monitoring.forget(name)
            raise

    def learn(self, name: str, items: Sequence[Item]) -> Outcome:
        with suppress(UnknownModel), self.model(name) as served:
            return served.learn(items)
        started, engine = time.perf_counter(), self._engine(name)
        outcome = engine.learn(items)  # creates the model, if there is something to learn
        with suppress(UnknownModel):
            self._serve(engine).monitor.learned(outcome, time.perf_counter() - started, engine.model)
        return outcome

    def _engine(self, name: str) -> Engine:
        store, options = self.store.sibling(name), self.options.model
        if store.role != "current":  # its feature settings are meant to differ from the server's
            options = replace(options, stored=Choices())
        return Engine(store, options, server_option, judging=True)

    def _serve(self, engine: Engine) -> Served:
        if not engine.exists:
            raise engine.store.unknown_model()
        return self._served.setdefault(
            engine.store.model, Served(engine, self.monitoring.watch(engine.store))
        )

    def keep_up(self) -> None:
        """One round of upkeep. Idle models get turns too, since another process may change their settings."""
        models = dict(self._served)
        is_busy = {name: one.was_used or one.engine.needs_idle_upkeep for name, one in models.items()}
        for name in self._rota.next_round(is_busy):
            models[name].was_used = False
            models[name].engine.keep_up_aside(self._refitting)
