"""Judging by the labels that are in force now, so that a correction counts whichever way it came in."""

import copy
import time
from collections.abc import Callable

from stream_nb.core.records import label_text
from stream_nb.model import ledger
from stream_nb.model.history import History
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring.drift_windows import Feedback
from stream_nb.store.protocol import Store

_STEP = 1000  # ledger entries read at a time
_REST = 50  # times as long as a look at the ledger took, so that looking costs a process 2% of a core


class Pacer:
    """Says when to look labels up in the ledger again."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._rests_until = clock, -float("inf")
        self._looked_at: object = None

    def run(self, look: Callable[[], None], state: object, at_once: bool) -> None:
        """Looks if `state` has changed since the last time, and unless `at_once`, only after a rest."""
        if state != self._looked_at and (at_once or self._clock() >= self._rests_until):
            began = self._clock()
            look()
            self._looked_at, self._rests_until = state, began + _REST * (self._clock() - began)


def amended(feedback: Feedback, store: Store) -> Feedback:
    """A copy that follows corrections, retractions and `revert`. A record past the ledger stays as it is."""
    keys = [key for key, _ in feedback.origins]
    labels: dict[bytes, str | None] = {b"": None}  # what `erase` leaves of an id
    model = read_model(store)
    for start in range(0, len(keys), _STEP):
        some = keys[start : start + _STEP]
        reading = store.read({"ledger": some}, model.head.cursor)
        model = Model(store.model, reading.head, model) if reading.head else model
        for key, stored in zip(some, reading.values["ledger"], strict=True):
            if stored:
                own = History.of(ledger.decode_entry(stored), model).learned
                labels[key] = (
                    label_text(own.label) if own and own.label is not None and not own.auto else None
                )
    new = copy.copy(feedback)
    new.alarms = copy.deepcopy(feedback.alarms)
    new.follow_renames(model)
    new.amend(labels, time.time())
    return new
