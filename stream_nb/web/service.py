"""The models behind the API, each with its engine and monitor."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from stream_nb.engine import Engine
from stream_nb.errors import StoreUnavailable, UnknownModel
from stream_nb.learning.outcome import Outcome
from stream_nb.maintenance.background import Background
from stream_nb.monitoring import Monitor, Monitoring
from stream_nb.records import Item
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import Store
from stream_nb.web.options import ServerOptions
from stream_nb.web.replies import server_option
from stream_nb.web.request_queue import RequestQueue


class Served:
    """One model that exists. Thread-safe."""

    def __init__(self, engine: Engine, monitor: Monitor) -> None:
        self.engine, self.monitor = engine, monitor
        self._tagging, self._learning = RequestQueue(), RequestQueue()

    def tag(self, items: Sequence[Item], *, explain: bool = False, preview: bool = False) -> Tagged:
        started, scorer = time.perf_counter(), self.engine.scorer
        with self._tagging.turn():
            tagged = scorer.tag(items, explain=explain, keep=not preview)
        if not preview:
            self.monitor.tagged(tagged, time.perf_counter() - started, scorer)
        return tagged

    def learn(self, items: Sequence[Item]) -> Outcome:
        started = time.perf_counter()
        with self._learning.turn():
            outcome = self.engine.learn(items)
        self.monitor.learned(outcome, time.perf_counter() - started, self.engine.model)
        return outcome


class Service:
    """Nothing is kept for a name until the store holds a model of that name."""

    def __init__(self, store: Store, options: ServerOptions) -> None:
        self.store = store
        self.options = options
        self.monitoring = Monitoring("serve", options.drift)
        self._served: dict[str, Served] = {}
        self._upkeep = Background(self._keep_up)

    def __enter__(self) -> Self:
        # Options that contradict the named model should stop the start, not fail each request.
        with suppress(UnknownModel, StoreUnavailable), self.model(self.store.model) as served:
            served.engine.scorer.refresh()
        self.monitoring.__enter__()
        self._upkeep.start()
        return self

    def __exit__(self, *error: object) -> None:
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
        return Engine(self.store.sibling(name), self.options.model, server_option, judging=True)

    def _serve(self, engine: Engine) -> Served:
        if not engine.exists:
            raise engine.store.unknown_model()
        return self._served.setdefault(
            engine.store.model, Served(engine, self.monitoring.watch(engine.store))
        )

    def _keep_up(self) -> None:
        for served in list(self._served.values()):
            served.engine.keep_up()
