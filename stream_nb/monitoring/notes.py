"""Drift windows kept in the store, so that all processes of a model share one window, reference and alarm."""

import copy
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from stream_nb.core.errors import StoreFull, StreamNBError
from stream_nb.core.services import DriftOptions
from stream_nb.model.random_sample import held_labels
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring.drift_windows import DriftWindow, Feedback, Lot, Refit, Traffic, named, with_options
from stream_nb.store.protocol import Store

MOST_COUNTS = 2_000  # distinct new words, or labels, that a lot holds
T = TypeVar("T", bound=DriftWindow[Any])
_KINDS: tuple[type[DriftWindow[Any]], ...] = (Traffic, Feedback)


@dataclass
class Backlog:
    """Lots span about a window each, so that the words of a wave stay apart from those before it."""

    lots: list[Lot] = field(default_factory=list)
    refits: list[Refit] = field(default_factory=list)  # they came before the lots

    def add(self, new: Lot, head: int, tail: int) -> None:
        """Only the first `head` rows and the last `tail` ones are needed."""
        if not new.seen:
            return
        if not self.lots or len(self.lots[-1].rows) >= tail:
            self.lots.append(Lot([], Counter(), 0))
        lot = self.lots[-1]
        head -= sum(len(earlier.rows) for earlier in self.lots[:-1])
        lot.rows += new.rows
        del lot.rows[max(head, 0) : -tail]
        lot.details = (lot.details + new.details)[-tail:]
        lot.counts.update(new.counts)
        lot.seen += new.seen
        if len(lot.counts) > 2 * MOST_COUNTS:
            lot.counts = Counter(dict(lot.counts.most_common(MOST_COUNTS)))
        # The last two lots hold a window between them. The one before is needed only for the head.
        if len(self.lots) > 2 and head + len(self.lots[-2].rows) + len(self.lots[-3].rows) <= 0:
            del self.lots[-3]


def reset_baseline(store: Store) -> list[str]:
    """Start the references afresh from the traffic that follows. Returns the signals whose alarms ended."""
    ended: list[str] = []
    for kind in _KINDS:
        while True:
            old, stored = kind(), store.note(kind.NOTE)
            with suppress(StreamNBError):  # a damaged one is replaced
                old = _decode(kind, stored)
            if store.swap_note(kind.NOTE, stored, msgspec.json.encode(old.without_reference())):
                break
        ended += old.alarms
    return ended


def _decode(kind: type[T], stored: bytes | None) -> T:
    with suppress(msgspec.DecodeError):
        drift: T = msgspec.json.decode(stored or b"{}", type=kind)
        if drift.format == 1:
            return drift
    raise StreamNBError(
        "The stored drift reference is damaged or from a newer stream-nb. "
        "Upgrade, or run 'stream-nb reset-baseline'."
    )


class SharedWindow(Generic[T]):
    """One drift window. Only `sync` touches the store, so an outage never holds up `add` or `view`.

    Drift options that this process was given replace the stored ones when it writes. The rest are adopted.
    """

    def __init__(self, kind: type[T], options: DriftOptions) -> None:
        self._kind = kind
        self._options = options
        self._lock = threading.Lock()
        self._new = Backlog()
        self._sending = Backlog()
        self._adopt(None)

    def add(self, lot: Lot) -> None:
        with self._lock:
            self._new.add(lot, *self.needs)

    def follow(self, refit: Refit) -> None:
        """What has not been sent yet came from the model as it was before, and is dropped."""
        with self._lock:
            self._new = Backlog(refits=[*self._new.refits, refit])

    def view(self, model: Model) -> T:
        """The window as it will be after the next `sync`, unless another process adds to it."""
        with self._lock:
            return self._merged(self._stored, model, self._sending, self._new)

    def sync(self, store: Store, model: Model) -> None:
        """Hand the backlog to the store and take in what others have added. One caller at a time."""
        with self._lock:
            if self._new.refits:
                self._sending = Backlog(refits=self._sending.refits + self._new.refits)
            for lot in self._new.lots:
                self._sending.add(lot, *self.needs)
            self._new = Backlog()
        while True:
            if (stored := store.note(self._kind.NOTE)) != self._stored:
                with self._lock:
                    self._adopt(stored)
            if not self._sending.lots:
                return
            merged = msgspec.json.encode(self._merged(stored, model, self._sending))
            try:
                if store.swap_note(self._kind.NOTE, stored, merged):
                    break
            except StoreFull:
                # Tagging goes on in a full store, and `view` still covers what could not be sent.
                return
        with self._lock:
            self._adopt(merged)
            self._sending = Backlog()

    def revise(self, store: Store, change: Callable[[T, Store], T]) -> None:
        """Change the stored window as of the last `sync`. It is for the caller of `sync` to call this."""
        is_done = False
        with suppress(StoreFull):
            while self._stored and not is_done:
                old = _decode(self._kind, self._stored)
                if (new := change(old, store)) == old:
                    return
                encoded = msgspec.json.encode(new)
                is_done = store.swap_note(self._kind.NOTE, self._stored, encoded)
                stored = encoded if is_done else store.note(self._kind.NOTE)
                with self._lock:
                    self._adopt(stored)

    def drop_unsent(self, rows: bool) -> None:
        """The words or labels that were counted, and with `rows` all else."""
        with self._lock:
            for lot in self._new.lots + self._sending.lots:
                lot.counts.clear()
            if rows:
                self._new, self._sending = Backlog(), Backlog()

    def clear(self) -> None:
        with self._lock:
            self._adopt(None)
            self._sending = Backlog()

    def _adopt(self, stored: bytes | None) -> None:
        self._stored, drift = stored, self._merged(stored, None)
        self.alarms, self.updated_at = set(drift.alarms), drift.updated_at
        # Of any run of rows, only so many from its start and from its end can matter.
        self.needs = drift.missing, drift.size

    def _merged(self, stored: bytes | None, model: Model | None, *backlogs: Backlog) -> T:
        drift = with_options(_decode(self._kind, stored), self._options)
        if model:
            drift.follow_renames(model)
        for backlog in backlogs:
            for refit in backlog.refits:
                assert isinstance(drift, Traffic)
                drift.follow(refit)
            for lot in backlog.lots:
                drift.absorb(lot, time.time())
        return drift


def amended(feedback: Feedback, store: Store) -> Feedback:
    """A copy that follows corrections, retractions and `revert`. A record past the ledger stays as it is."""
    model = read_model(store)
    held = held_labels(store, model, [key for key, _ in feedback.origins])
    labels = {key: None if label is None else named(label) for key, label in held.items()}
    labels[b""] = None  # what `erase` leaves of an id
    new = copy.copy(feedback)
    new.alarms = copy.deepcopy(feedback.alarms)
    new.follow_renames(model)
    new.amend(labels, time.time())
    return new
