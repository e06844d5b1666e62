"""A `Classifier`'s hold on its store: opening, closing, forking, pickling and showing it."""

import os
import threading
import weakref
from pickle import PicklingError
from typing import Any, Self

from stream_nb.core.errors import keyword
from stream_nb.core.settings import ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.engine.upkeep import Background
from stream_nb.python import pickling
from stream_nb.python.summary import Summary
from stream_nb.store import open_store

# What `_open` makes anew. Any other attribute is a user's or a subclass's, and is pickled as usual.
_OWN = (
    "_store",
    "_address",
    "_fields",
    "_was_closed",
    "_own_engine",
    "_background",
    "_watched",
    "_lock",
    "_pid",
)


class Opened:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for a refit that is under way, and lets the last labels move the thresholds."""
        if self._pid == os.getpid():
            self._stop_upkeep()
            self._own_engine.follow_sample(paced=False)
        self._store.close()
        self._was_closed = True

    def __getstate__(self) -> dict[str, Any]:
        engine, snapshots = self._engine, {}
        if self._address is None:
            engine.wait_for_tuning()  # so that the copy answers as this object will
            snapshots = pickling.snapshots_of(self._store)
            if self._was_closed and not snapshots:
                raise PicklingError("This Classifier's model was in memory, and went when it was closed.")
        return {
            "store": self._address,
            "model": self._store.model,
            "options": pickling.plain_options(engine),
            "snapshots": snapshots,
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored model is neither contacted nor created until it is used."""
        self._open(state["store"], state["model"], pickling.options_from(state["options"]))
        pickling.restore(self._store, state["snapshots"])
        vars(self).update(state["attributes"])

    def __copy__(self) -> Self:
        """A shallow copy shares the model, even one in memory."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __repr__(self) -> str:
        return self._summary().line(type(self).__name__)

    def _repr_html_(self) -> str:
        return self._summary().html(type(self).__name__)

    def _summary(self) -> Summary:
        if not hasattr(self, "_pid"):  # a traceback shows the object whose constructor has raised
            return Summary("?", "no store", "not opened")
        summary = Summary.of(self._store, self._address is None)
        is_gone = self._address is None and self._was_closed and isinstance(summary.found, str)
        return summary._replace(found="closed") if is_gone else summary

    def _open(self, url: str | None, model: str, options: ModelOptions) -> None:
        self._store, self._address = open_store(url, model), pickling.lasting_address(url)
        self._fields, self._was_closed = options.fields, False
        self._start_engine(options)

    @property
    def _engine(self) -> Engine:
        # A forked child inherits a writer id, locks that may be held, and none of the threads.
        if self._pid != os.getpid():
            self._start_engine(self._own_engine.options)
        return self._own_engine

    def _start_engine(self, options: ModelOptions) -> None:
        self._own_engine = Engine(self._store, options, keyword)
        self._background: Background | None = None
        self._watched: object = None  # the model version at which `_watch_the_clock` last looked
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def _restart(self, options: ModelOptions) -> None:
        self._stop_upkeep()
        self._start_engine(options)

    def _stop_upkeep(self) -> None:
        engine = self._engine
        if self._background:
            self._background.stop()
        engine.wait_for_tuning()

    def _watch_the_clock(self) -> None:
        """Starts a thread, but only for a model whose records must also expire between calls."""
        engine = self._engine
        with self._lock:
            self._watched = engine.scorer.model
            if not self._background and engine.needs_idle_upkeep:
                self._background = Background(engine.keep_up_aside)
                self._background.start()
                weakref.finalize(self, self._background.stopping.set)
