"""The models behind the API, each with its scorer, learner and monitor."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from stream_nb.errors import InvalidSetting, StoreUnavailable, StreamNBError, UnknownModel
from stream_nb.learning.learner import Learner, Outcome
from stream_nb.model.lifecycle import check_settings, ensure_model
from stream_nb.model.state import read_model
from stream_nb.monitoring import Monitoring
from stream_nb.records import Item, Options, Prediction, Record
from stream_nb.scoring.scorer import Scorer
from stream_nb.settings import FEATURE_OPTIONS, FEEDBACK_OPTIONS, Limits, given, read_settings
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from stream_nb.web.replies import Refusal
from stream_nb.web.turns import Turns

_UPKEEP_SECONDS = 1.0

log = logging.getLogger(__name__)


class Served:
    """One model that exists. Thread-safe."""

    def __init__(self, store: Store, options: Options, monitoring: Monitoring) -> None:
        self.store = store
        self.scorer = Scorer(store, options)
        self.learner = Learner(store, Limits.of(options), judge=self.scorer.guess)
        self.monitor = monitoring.watch(store)
        self.has_learned = False
        self._tagging, self._learning = Turns(), Turns()

    def tag(self, items: Sequence[Item], *, explain: bool = False, preview: bool = False) -> list[Prediction]:
        started = time.perf_counter()
        with self._tagging.take():
            tagged = self.scorer.tag(items, explain=explain, keep=not preview)
        if not preview:
            self.monitor.tagged(tagged, time.perf_counter() - started, self.scorer)
        return tagged.predictions

    def learn(self, items: Sequence[Item]) -> Outcome:
        started = time.perf_counter()
        with self._learning.take():
            outcome = self.learner.learn(items)
        self.has_learned = True
        self.monitor.learned(outcome, time.perf_counter() - started, self.learner.model)
        return outcome


class Service:
    """Nothing is kept for a name until the store holds a model of that name."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store = store
        self.options = options
        self.monitoring = Monitoring("serve", options)
        self._stored_options = given(options, FEATURE_OPTIONS + FEEDBACK_OPTIONS)
        self._served: dict[str, Served] = {}
        self._stop = threading.Event()
        self._upkeep = threading.Thread(target=self._maintain, name="upkeep", daemon=True)

    def __enter__(self) -> Self:
        # Options that contradict the named model should stop the start, not fail each request.
        with suppress(UnknownModel, StoreUnavailable), self.model(self.store.model) as served:
            served.scorer.refresh()
        self.monitoring.__enter__()
        self._upkeep.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._upkeep.join()
        self.monitoring.__exit__(*error)

    @contextmanager
    def model(self, name: str) -> Iterator[Served]:
        """Raises `UnknownModel` if there is none, or if it turns out to have been dropped."""
        try:
            yield self._served.get(name) or self._open(name)
        except UnknownModel:
            self._served.pop(name, None)
            self.monitoring.forget(name)
            raise

    def learn(self, name: str, items: Sequence[Item]) -> Outcome:
        """Creates the model if it is missing and there is something to learn."""
        with suppress(UnknownModel), self.model(name) as served:
            return served.learn(items)
        if any(isinstance(item, Record) and item.has_content and item.label is not None for item in items):
            ensure_model(self._sibling(name), self._stored_options)
            with self.model(name) as served:
                return served.learn(items)
        # An empty scratch model gives each record its reason, and a mistyped request leaves nothing behind.
        with open_store(None, name) as scratch:
            ensure_model(scratch, {})
            return Learner(scratch, Limits.of(self.options)).learn(items)

    def listing(self) -> dict[str, Any]:
        return {"models": self.store.models(), "default": self.store.model}

    def _sibling(self, name: str) -> Store:
        try:
            return self.store.sibling(name)
        except InvalidSetting as error:
            raise Refusal(422, "invalid_parameter", str(error).removeprefix("--"), "model") from None

    def _open(self, name: str) -> Served:
        store = self._sibling(name)
        check_settings(read_model(store), read_settings(self._stored_options))
        return self._served.setdefault(name, Served(store, self.options, self.monitoring))

    def _maintain(self) -> None:
        """Expire and re-tune the models that this process feeds, away from any request."""
        troubles: dict[str, str] = {}
        while not self._stop.wait(_UPKEEP_SECONDS):
            earlier, troubles = troubles, {}
            for name in [name for name, served in list(self._served.items()) if served.has_learned]:
                try:
                    with suppress(UnknownModel), self.model(name) as served:
                        served.learner.maintain()
                except Exception as error:
                    troubles[name] = str(error)
                    if troubles[name] != earlier.get(name):
                        unexpected = not isinstance(error, StreamNBError)
                        log.warning("Cannot expire or tune model %r: %s", name, error, exc_info=unexpected)
