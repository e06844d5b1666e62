"""One writer's line to a store: it keeps the model as last read, numbers commits and waits out outages."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from stream_nb.core.errors import StoreUnavailable
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import Model
from stream_nb.store.protocol import Commit, Conflict, Reading, Store, Table

# Called before each retry with the error and the number of the attempt. It sleeps, or raises to give up.
Wait = Callable[[StoreUnavailable, int], None]

_T = TypeVar("_T")


def wait_briefly(error: StoreUnavailable, attempt: int) -> None:
    if attempt > 3:
        raise error
    time.sleep(0.1 * 2**attempt)


def give_up(error: StoreUnavailable, attempt: int) -> None:
    raise error


class Committer:
    """Safe to share between threads. A forked process needs its own, or its commits pass for resent ones."""

    def __init__(self, store: Store, wait: Wait) -> None:
        self.store = store
        self._wait = wait
        self._writer, self._sequence = secrets.token_bytes(8), 0
        self.last_read: Model | None = None
        self._clock_offset = 0  # the store's time less this process's, in microseconds
        self._in_order = threading.Lock()  # the store drops a commit whose number is below the last one's

    @property
    def model(self) -> Model:
        """The model as last read."""
        return self.last_read or self.read({})[0]

    def now(self) -> int:
        """The store's time in epoch microseconds, estimated from the last read."""
        return self._clock_offset + time.monotonic_ns() // 1000

    def read(self, keys: Mapping[Table, Sequence[bytes]]) -> tuple[Model, Reading]:
        model = self.last_read
        reading = self.patiently(self.store.read, keys, model and model.head.cursor)
        self._clock_offset = reading.now - time.monotonic_ns() // 1000
        if reading.head is not None:
            model = self.last_read = Model(self.store.model, reading.head, model)
        assert model is not None
        return model, reading

    def apply(self, commit: Commit, meanwhile: Callable[[], None] | None = None) -> bool:
        """False on a conflict. A resent commit keeps its number, so that it counts only once."""
        if commit.is_empty:
            return True
        if self.model.meta.migrating:
            self.patiently(migrate, self.store)
            self.read({})
            return False
        with self._in_order:
            self._sequence += 1
            commit.writer, commit.sequence = self._writer, self._sequence
            try:
                self.patiently(self.store.apply, commit, meanwhile)
            except Conflict:
                return False
        return True

    def patiently(self, call: Callable[..., _T], *arguments: Any) -> _T:
        attempt = 0
        while True:
            try:
                return call(*arguments)
            except StoreUnavailable as error:
                attempt += 1
                self._wait(error, attempt)
