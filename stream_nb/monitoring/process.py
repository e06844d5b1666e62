"""The monitors of one process, the thread that keeps them in step with the store, and their probes."""

import heapq
import logging
import socket
import socketserver
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import islice
from types import SimpleNamespace
from typing import Any, Self, cast

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from stream_nb.core.background import Background
from stream_nb.core.errors import StreamNBError
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import Choices
from stream_nb.monitoring.catalogue import COUNTERS, GAUGES, Sample, Series, families
from stream_nb.monitoring.monitor import Monitor, Role
from stream_nb.store.protocol import REGISTER, Store

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_IDLE_PER_ROUND = 8  # models; a sync takes under a millisecond, so idle ones cost under 1% of a core
_IDLE_AMONG_MANY = 2
_QUIET_FROM, _QUIET_STRIDE = 10, 4  # after so many rounds without news, only every fourth is made among many
_ROUND_SECONDS = 0.1  # after which the other busy models wait for the next round
_MOST_LEAVING = 2000  # monitors of closed models that wait for their last sync, at about 50 kB each
_FEW = 20  # models, each of which gets all its series unless it is a tenant's
_SHOWN, _RANKED_FOR = 10, 60.0  # of many: how many are shown as the busiest or in alarm, and for how long
_BY_CLASS = {name for name, entry in (COUNTERS | GAUGES).items() if "label" in entry.labels}
_OF_A_PROCESS = "consumer_lag", "store_up", "store_used_bytes", "store_limit_bytes"
TEXT = "text/plain; charset=utf-8"

log = logging.getLogger(__name__)


class Monitoring:
    """Thread-safe. While entered, it syncs every `interval` seconds; leave it before closing the store.

    `registry` takes further collectors. `scoring` holds the process's own scoring options. `name` is the
    process's --model, and `detail` its --metrics-detail.
    """

    def __init__(
        self,
        role: Role,
        options: DriftOptions | None = None,
        interval: float = 1.0,
        scoring: Choices | None = None,
        name: str = "default",
        detail: str | None = None,
        is_routed: bool = False,
    ) -> None:
        self._name, self._detail, self._is_routed = name, detail, is_routed
        self._lock, self._retired = threading.Lock(), Counter[Series]()  # the counts that no monitor holds
        self._synced: dict[str, None] = {}  # the models, by when each was last synced
        self._busiest, self._ranked_at, self._counted = list[str](), -_RANKED_FOR, dict[str, int]()
        self._quiet_rounds = 0
        self._scoring = scoring or Choices()
        self._role = role
        self._options = options or DriftOptions()
        self._monitors: dict[str, Monitor] = {}
        self._leaving: dict[str, None] = {}  # the models that have been closed, the first first
        self._rounds = Background(self._sync_unless_resting, interval=interval, name="monitoring")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def __enter__(self) -> Self:
        self._rounds.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._rounds.stop()
        for monitor in list(self._monitors.values()):
            if monitor.store_up or (monitor.has_news and self._is_store_up()):
                monitor.sync(is_shown=False)

    def watch(self, store: Store) -> Monitor:
        """The monitor of the store's model, which need not exist yet. It is exported until `forget`."""
        with self._lock:
            self._leaving.pop(store.model, None)
        if (monitor := self._monitors.get(store.model)) is None:
            new = Monitor(store, self._role, self._options, self._scoring)
            monitor = self._monitors.setdefault(store.model, new)
            if not self._has_many or store.model == REGISTER:
                monitor.sync()
        return monitor

    def forget(self, model: str) -> None:
        with self._lock:
            self._remove(model)

    def retire(self, model: str) -> None:
        """Like `forget`, for a model that goes on: what it has counted reaches the store first.

        That is left to the rounds, since a backlog would otherwise wait for it once for every model.
        """
        if monitor := self._monitors.get(model):
            monitor.shed_messages()
            with self._lock:
                self._leaving[model] = None
                too_many = list(islice(self._leaving, max(len(self._leaving) - _MOST_LEAVING, 0)))
            for name in too_many if monitor.has_news else [model]:
                self._see_off(name)

    def _see_off(self, model: str) -> None:
        if (monitor := self._monitors.get(model)) and monitor.has_news:
            monitor.sync(is_shown=False)
        with self._lock:
            if model in self._leaving:  # or else it has been opened again
                self._remove(model)

    def _remove(self, model: str) -> None:
        self._leaving.pop(model, None)
        if monitor := self._monitors.pop(model, None):
            self._retired.update(monitor.fleet_counts())

    def memory_of(self, model: str) -> int:
        return monitor.memory if (monitor := self._monitors.get(model)) else 0

    def count_unrouted(self, reasons: list[str], untrained: int) -> None:
        """Counts records that reached no model: rejects and skips by their reasons, and untrained answers."""
        counts = Counter[Series](
            {("fleet_statuses_total", "untrained"): untrained, ("fleet_records_total", "tagged"): untrained}
        )
        for reason in reasons:
            counts["fleet_records_total", "skipped" if reason == "skipped" else "rejected"] += 1
            counts["fleet_rejected_total", reason] += reason != "skipped"
        with self._lock:
            self._retired.update(+counts)

    def render(self, sees: Callable[[str], bool] | None = None) -> bytes:
        """The body of /metrics, of type CONTENT_TYPE. It never waits for the store.

        With `sees`, it has only those models' series, and no totals.
        """
        if sees is None:
            return generate_latest(self.registry)
        found = list(self.collect())
        for family in found:
            family.samples = [
                one for one in family.samples if sees(one.labels["model"]) and "_fleet_" not in one.name
            ]
        return generate_latest(cast(Any, SimpleNamespace(collect=lambda: found)))

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            monitors, totals, leaving = dict(self._monitors), self._retired.copy(), list(self._leaving)
        by_class = self._detail == "class" or not (self._detail or self._has_many)
        shown = [
            (self._name if name == REGISTER else name, _samples(name, monitors[name], by_class))
            for name in self._shown(monitors)
        ]
        if self._has_many or self._detail == "total":
            for monitor in monitors.values():
                totals.update(monitor.fleet_counts())
            alarmed = sum(one.is_alarmed for one in monitors.values())
            states = {
                ("fleet_models", "open"): len(monitors.keys() - {REGISTER, *leaving}),
                ("fleet_models", "in_alarm"): alarmed,
            }
            shown.append((self._name, iter([*totals.items(), *states.items()])))
        return families(shown)

    @property
    def _has_many(self) -> bool:
        return self._is_routed or len(self._monitors) > _FEW

    def _is_store_up(self) -> bool:
        return any(one.store_up for one in list(self._monitors.values()))

    def _shown(self, monitors: dict[str, Monitor]) -> list[str]:
        """Of many models, the busiest and those in alarm. The register stands for the worker itself."""
        own = [name for name in (REGISTER, self._name) if name in monitors]
        if self._detail == "total":
            return own
        if self._detail or not self._has_many:
            return [
                name for name in monitors if monitors[name].has_model or name in own or not self._has_many
            ]
        alive = {name: one for name, one in monitors.items() if one.has_model and name not in own}
        busiest = [name for name in self._busiest if name in alive]
        is_due = time.monotonic() > self._ranked_at + _RANKED_FOR
        if is_due or len(busiest) < min(_SHOWN, len(alive)):
            busiest = heapq.nlargest(
                _SHOWN, alive, lambda name: alive[name].records - self._counted.get(name, 0)
            )
        if is_due:
            self._counted, self._ranked_at = (
                {name: one.records for name, one in alive.items()},
                time.monotonic(),
            )
        self._busiest = busiest
        alarmed = heapq.nlargest(
            _SHOWN, (name for name in alive if alive[name].is_alarmed), lambda name: alive[name].records
        )
        return list(dict.fromkeys([*own, *busiest, *alarmed]))

    def _may_show(self, name: str, monitor: Monitor) -> bool:
        shows_all = self._detail or not self._has_many
        return bool(shows_all or monitor.is_alarmed or name in (REGISTER, self._name, *self._busiest))

    def _sync_unless_resting(self) -> None:
        is_quiet = self._has_many and not any(one.has_news for one in list(self._monitors.values()))
        self._quiet_rounds = self._quiet_rounds + 1 if is_quiet else 0
        if self._quiet_rounds <= _QUIET_FROM or not self._quiet_rounds % _QUIET_STRIDE:
            self.sync_round()

    def sync_round(self) -> None:
        """Syncs the monitors that have counted something, the longest waiting first, and a few others."""
        monitors, deadline = dict(self._monitors), time.monotonic() + _ROUND_SECONDS
        if self._synced.keys() != monitors.keys():
            self._synced = dict.fromkeys(
                [*monitors.keys() - self._synced.keys(), *filter(monitors.get, self._synced)]
            )
        busy = [name for name in self._synced if monitors[name].has_news]
        idle = (name for name in self._synced if not monitors[name].has_news)
        turns = list(islice(idle, _IDLE_AMONG_MANY if self._has_many else _IDLE_PER_ROUND))
        if self._has_many:  # so that the series of a dropped model soon go
            turns += [REGISTER] * (REGISTER in monitors)
            turns += islice((name for name in self._synced if name in self._busiest), 1)
        for model in dict.fromkeys([*turns, *busy]):
            if self._has_many and model not in turns and time.monotonic() > deadline:
                break
            self._synced[model] = self._synced.pop(model)
            try:
                if model in self._leaving:
                    self._see_off(model)
                else:
                    monitors[model].sync(self._may_show(model, monitors[model]))
            except Exception:
                # If the thread died, every alarm would freeze without a sign.
                log.exception("Could not update the metrics of model %r.", model)


def _samples(model: str, monitor: Monitor, by_class: bool) -> Iterator[Sample]:
    for sample in monitor.samples():
        name = sample[0][0]
        if name in _OF_A_PROCESS if model == REGISTER else by_class or name not in _BY_CLASS:
            yield sample


class Probes(socketserver.ThreadingTCPServer):
    """Serves while entered. Port 0 takes a free port, which `url` then shows.

    `why_not_ready` returns None when the process is ready, and otherwise a reason for anyone to read.
    """

    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self, monitoring: Monitoring, listen: tuple[str, int], why_not_ready: Callable[[], str | None]
    ) -> None:
        host, port = listen
        self.monitoring = monitoring
        self.why_not_ready = why_not_ready
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        shown = f"[{host}]" if ":" in host else host
        try:
            super().__init__(listen, _Handler)
        except OSError as error:
            raise StreamNBError(
                f"Cannot serve metrics on {shown}:{port}: {error.strerror}. Choose another --metrics-listen."
            ) from None
        self.url = f"http://{shown}:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), name="probes", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Probes
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._reply(HTTPStatus.OK, self.server.monitoring.render(), CONTENT_TYPE)
            case "/readyz" if reason := self.server.why_not_ready():
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
            case "/healthz" | "/readyz":
                self._reply(HTTPStatus.OK, b"ok\n")
            case _:
                self._reply(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the worker's own log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
