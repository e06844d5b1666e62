"""Drift windows kept in the store, so that all processes of a model share one window, reference and alarm."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from stream_nb.errors import StoreFull, StreamNBError
from stream_nb.monitoring.drift_windows import DriftOptions, DriftWindow, Feedback, Refit, Traffic
from stream_nb.store.protocol import Entries, Store

T = TypeVar("T", bound=DriftWindow[Any])

MOST_COUNTS = 2_000  # distinct new words, or labels, that a process holds between two syncs


def reset_baseline(store: Store) -> list[str]:
    """Start the references afresh from the traffic that follows. Returns the signals whose alarms ended."""
    return _reset(store, Traffic) + _reset(store, Feedback)


def fresh_baselines(store: Store) -> Entries:
    """The notes as `reset_baseline` would leave them."""
    kinds = (Traffic, Feedback)
    return {
        kind.NOTE.encode(): _restarted(kind, stored)[0] for kind in kinds if (stored := store.note(kind.NOTE))
    }


def forget_words(store: Store) -> None:
    """Empties the list of new words, which fills again from the traffic that follows."""
    while stored := store.note(Traffic.NOTE):
        try:
            drift = msgspec.structs.replace(_decode(Traffic, stored), new_words={})
        except StreamNBError:
            drift = Traffic()
        if store.swap_note(Traffic.NOTE, stored, msgspec.json.encode(drift)):
            return


def _reset(store: Store, kind: type[T]) -> list[str]:
    while True:
        stored = store.note(kind.NOTE)
        new, alarms = _restarted(kind, stored)
        if store.swap_note(kind.NOTE, stored, new):
            return alarms


def _restarted(kind: type[DriftWindow[Any]], stored: bytes | None) -> tuple[bytes, list[str]]:
    """A note with only the options of the stored one, and the alarms that this ends."""
    try:
        old = _decode(kind, stored)
    except StreamNBError:
        old = kind()
    return msgspec.json.encode(kind(size=old.size, baseline=old.baseline, effect=old.effect)), list(
        old.alarms
    )


def _decode(kind: type[T], stored: bytes | None) -> T:
    with suppress(msgspec.DecodeError):
        drift: T = msgspec.json.decode(stored or b"{}", type=kind)
        if drift.format == 1:
            return drift
    raise StreamNBError(
        "The stored drift reference is damaged or from a newer stream-nb. "
        "Upgrade, or run 'stream-nb reset-baseline'."
    )


class _Backlog:
    """What this process has seen and the store has not."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self.counts = Counter[str]()
        self.seen = 0
        self.refits: list[Refit] = []  # they came before the rows

    def add(self, rows: Sequence[Any], counts: Mapping[str, int], seen: int, head: int, tail: int) -> None:
        self.rows += rows
        del self.rows[head:-tail]
        self.counts.update(counts)
        self.seen += seen
        if len(self.counts) > 2 * MOST_COUNTS:
            self.counts = Counter(dict(self.counts.most_common(MOST_COUNTS)))


class SharedWindow(Generic[T]):
    """One drift window. Only `sync` touches the store, so an outage never holds up `add` or `view`.

    Drift options that this process was given replace the stored ones when it writes. The rest are adopted.
    """

    def __init__(self, kind: type[T], options: DriftOptions) -> None:
        self._kind = kind
        self._options = options
        self._lock = threading.Lock()
        self._new = _Backlog()
        self._sending = _Backlog()
        self._adopt(None, self._merged(None, str))

    def add(self, rows: Sequence[Any], counts: Mapping[str, int], seen: int) -> None:
        with self._lock:
            self._new.add(rows, counts, seen, *self.needs)

    def follow(self, refit: Refit) -> None:
        """What has not been sent yet came from the model as it was before, and is dropped."""
        with self._lock:
            self._new, refits = _Backlog(), self._new.refits
            self._new.refits = [*refits, refit]

    def view(self, resolve: Callable[[str], str]) -> T:
        """The window as it will be after the next `sync`, unless another process adds to it."""
        with self._lock:
            return self._merged(self._stored, resolve, self._sending, self._new)

    def sync(self, store: Store, resolve: Callable[[str], str]) -> None:
        """Hand the backlog to the store and take in what others have added. One caller at a time."""
        with self._lock:
            if self._new.refits:
                self._sending, refits = _Backlog(), self._sending.refits
                self._sending.refits = refits + self._new.refits
            self._sending.add(self._new.rows, self._new.counts, self._new.seen, *self.needs)
            self._new = _Backlog()
        while True:
            stored = store.note(self._kind.NOTE)
            if stored != self._stored:
                drift = self._merged(stored, str)
                with self._lock:
                    self._adopt(stored, drift)
            if not self._sending.seen:
                return
            drift = self._merged(stored, resolve, self._sending)
            merged = msgspec.json.encode(drift)
            try:
                if store.swap_note(self._kind.NOTE, stored, merged):
                    break
            except StoreFull:
                # Tagging goes on in a full store, and `view` still covers what could not be sent.
                return
        with self._lock:
            self._adopt(merged, drift)
            self._sending = _Backlog()

    def drop_unsent(self, rows: bool) -> None:
        """The words or labels that were counted, and with `rows` all else."""
        with self._lock:
            self._new.counts.clear()
            self._sending.counts.clear()
            if rows:
                self._new, self._sending = _Backlog(), _Backlog()

    def clear(self) -> None:
        with self._lock:
            self._adopt(None, self._merged(None, str))
            self._sending = _Backlog()

    def _adopt(self, stored: bytes | None, drift: T) -> None:
        self._stored = stored
        self.alarms = set(drift.alarms)
        # Of any run of rows, only so many from its start and from its end can matter.
        self.needs = drift.missing, drift.size

    def _merged(self, stored: bytes | None, resolve: Callable[[str], str], *backlogs: _Backlog) -> T:
        drift = self._options.applied_to(_decode(self._kind, stored))
        drift.rename(resolve)
        for backlog in backlogs:
            for refit in backlog.refits:
                assert isinstance(drift, Traffic)
                drift.follow(refit)
            if backlog.seen:
                drift.absorb(backlog.rows, backlog.counts, backlog.seen, time.time())
        return drift
