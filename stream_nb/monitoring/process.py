"""The monitors of one process, their metrics, and the thread that keeps them in step with the store."""

import logging
import threading
from collections.abc import Iterator
from typing import Self

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import Choices
from stream_nb.monitoring.catalogue import families
from stream_nb.monitoring.monitor import Monitor, Role
from stream_nb.monitoring.rota import Rota
from stream_nb.store.protocol import Store

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_IDLE_PER_ROUND = 8  # models; a sync takes under a millisecond, so idle ones cost under 1% of a core

log = logging.getLogger(__name__)


class Monitoring:
    """Thread-safe. While entered, it syncs every `interval` seconds; leave it before closing the store.

    `registry` takes further collectors. `scoring` holds the process's own scoring options.
    """

    def __init__(
        self,
        role: Role,
        options: DriftOptions | None = None,
        interval: float = 1.0,
        scoring: Choices | None = None,
    ) -> None:
        self._scoring = scoring or Choices()
        self._role = role
        self._options = options or DriftOptions()
        self._interval = interval
        self._monitors: dict[str, Monitor] = {}
        self._rota = Rota(_IDLE_PER_ROUND)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="monitoring", daemon=True)
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()
        for monitor in list(self._monitors.values()):
            if monitor.store_up:
                monitor.sync()

    def watch(self, store: Store) -> Monitor:
        """The monitor of the store's model, which need not exist yet. It is exported until `forget`."""
        if (monitor := self._monitors.get(store.model)) is None:
            new = Monitor(store, self._role, self._options, self._scoring)
            monitor = self._monitors.setdefault(store.model, new)
            monitor.sync()
        return monitor

    def forget(self, model: str) -> None:
        self._monitors.pop(model, None)

    def render(self) -> bytes:
        """The body of /metrics, of type CONTENT_TYPE. It never waits for the store."""
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        return families((model, monitor.samples()) for model, monitor in list(self._monitors.items()))

    def sync_round(self) -> None:
        """Syncs the monitors that have counted something since their last sync, and a few of the others."""
        monitors = dict(self._monitors)
        for model in self._rota.next_round({name: monitor.has_news for name, monitor in monitors.items()}):
            try:
                monitors[model].sync()
            except Exception:
                # If the thread died, every alarm would freeze without a sign.
                log.exception("Could not update the metrics of model %r.", model)

    def _run(self) -> None:
        while not self._stop.wait(self._interval):
            self.sync_round()
