"""One writer's line to a store: it keeps the model as last read, and sizes, numbers and resends commits."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from stream_nb.core.bounds import COMMIT_MICROSECONDS, MERGE_SECONDS
from stream_nb.core.errors import StoreUnavailable
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import Model
from stream_nb.store import costs
from stream_nb.store.protocol import Commit, Conflict, Reading, Sizing, Store, Table

# Called before each retry with the error and the number of the attempt. It sleeps, or raises to give up.
Wait = Callable[[StoreUnavailable, int], None]

_T = TypeVar("_T")
_TARGET_SHARE = 0.65  # of the bound; aiming lower leaves room for batches that cost more than the last
_LEAST_SHARE = 0.2  # however slow the merging is; below this, commits gain little over incrementing ones
_CLOCK_ERROR = 0.02  # seconds by which an estimate of the store's time may be ahead
_CLOCK_SECONDS = 10  # for which the store's time is estimated; two clocks drift under a millisecond apart
_FIRST_RECORDS, _MOST_RECORDS = 2000, 10_000
_FEW_ROWS = 200  # a single record with fewer says nothing about how many would fit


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
        self._asked = 0.0, 0, 0.0  # when the last read began, the store's time in it, and the seconds it took
        self.is_alone = False  # its last commit came straight after the version that it was planned on
        self._in_order = threading.Lock()  # the store drops a commit whose number is below the last one's

    @property
    def model(self) -> Model:
        """The model as last read."""
        return self.last_read or self.read({})[0]

    def now(self) -> int:
        """The store's time in epoch microseconds, estimated from the last read."""
        return self._clock_offset + time.monotonic_ns() // 1000

    def read(self, keys: Mapping[Table, Sequence[bytes]]) -> tuple[Model, Reading]:
        model, began = self.last_read, time.monotonic()
        reading = self.patiently(self.store.read, keys, model and model.head.cursor)
        self._clock_offset = reading.now - time.monotonic_ns() // 1000
        self._asked = began, reading.now, time.monotonic() - began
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
                self.is_alone = False
                return False
            if commit.made:
                self.last_read = Model(self.store.model, commit.made, self.last_read)
            self.is_alone = commit.made is not None
        return True

    def time_without_a_read(self) -> int | None:
        """For a commit that may as well be planned on the model as it is known. Otherwise None.

        It is never behind the store's clock, or a label could be dated before a moment that it came after.
        """
        began, then, took = self._asked
        if not self.is_alone or took > _CLOCK_ERROR or (passed := time.monotonic() - began) > _CLOCK_SECONDS:
            return None
        return max(then + math.ceil(passed * 1e6), self.model.head.time)

    def patiently(self, call: Callable[..., _T], *arguments: Any) -> _T:
        attempt = 0
        while True:
            try:
                return call(*arguments)
            except StoreUnavailable as error:
                attempt += 1
                self._wait(error, attempt)


class CommitSizer:
    """Redis serves nobody else while a commit runs. What one has cost sizes the next."""

    def __init__(self, microseconds: int = COMMIT_MICROSECONDS) -> None:
        self.records, self._bound = _FIRST_RECORDS, microseconds
        self._last = Sizing()  # of the last commit, with what the store had to say about it
        self._last_share, self._target = 0.0, _TARGET_SHARE
        self._by_script = True  # the slower way, until the store says otherwise

    def fits(self, commit: Commit, records: int, classes: int) -> bool:
        """If not, build the commit again from `self.records`, which is now fewer."""
        commit.classes = max(commit.classes, classes)
        if records == 1 < self.records and len(commit.cells.keys) < _FEW_ROWS:
            return True
        self._hear(self._last)
        commit.sizing = self._last = Sizing(can_shrink=records > 1)
        cost = costs.merged(commit, self._by_script)
        share = self._last_share = cost / self._bound
        if share > self._target or records >= self.records:
            # The power is above 1 because cost grows more slowly than the number of records.
            wanted = int(records * (self._target / max(share, self._target / 8)) ** 1.15)
            self.records = max(1, min(wanted, _MOST_RECORDS))
        # One built before the target fell would outlast the patience of small commits, and be wasted.
        return share <= min(1, 2 * self._target) or records <= 1

    def shrink(self, records: int) -> None:
        """After a conflict: a commit that is built sooner is less likely to be overtaken again."""
        self.records = max(1, min(self.records, records) // 2) if records > 1 else self.records

    def _hear(self, report: Sizing) -> None:
        if report.by_script is not None:
            self._by_script = report.by_script
        # Merging takes as long as this machine needs, so beside small commits it is measured, not estimated.
        wanted = self._last_share * MERGE_SECONDS / report.merge_seconds if report.merge_seconds else 1
        self._target = max(_LEAST_SHARE, min(wanted, 1.3 * self._target, _TARGET_SHARE))
