"""The work that comes due as a model lives: expiring records and awaiting messages, and tuning.

To the store this is one more writer, whose commits say what they assume. So any number of processes may do it
at once, any of them may be cut off at any point, and no learner or scorer ever waits for it.
"""

from contextlib import suppress
from typing import Any

import msgspec

from stream_nb.learning.commit_sizer import CommitSizer
from stream_nb.learning.committer import Committer, Wait, give_up
from stream_nb.maintenance.expiry import expiry_commit
from stream_nb.model import ledger, tuner
from stream_nb.model.describe import describe_tuning
from stream_nb.model.meta import basis, tunes
from stream_nb.model.state import Model
from stream_nb.store.protocol import QUEUES, Conflict, Store


class Upkeep:
    """Safe to share between threads."""

    def __init__(self, store: Store, wait: Wait = give_up) -> None:
        self._store, self._committer, self._sizer = store, Committer(store, wait), CommitSizer()

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._committer.model

    @property
    def last_seen(self) -> Model | None:
        """Like `model`, but None where that would have to ask the store."""
        return self._committer.last_read

    def expire(self, now: int | None = None, most: int | None = None) -> int:
        """Takes what is due off the ledger, and returns how many records that was.

        `now` is in epoch microseconds, and by default the store's time. `most` holds for each queue.
        """
        model, reading = self._committer.read({})
        now, total = now or reading.now, 0
        for queue in QUEUES:
            done = 0
            while most is None or done < most:
                size = self._sizer.records if most is None else min(self._sizer.records, most - done)
                due = self._committer.patiently(expiry_commit, self._store, model, queue, size, now)
                if due is None:
                    break
                commit, records = due
                if self._sizer.fits(commit, records, len(model.labels)) and self._committer.apply(commit):
                    done += records
                model, _ = self._committer.read({})
            total += done
        return total

    def drop_awaiting(self) -> None:
        """Drops the messages that have waited too long for a label."""
        model = self.model
        if model.settings.await_labels:
            oldest = ledger.oldest_awaited(model.settings, self._committer.now())
            generation, room = model.head.cursor.generation, model.settings.await_max_bytes
            with suppress(Conflict):  # the model has been replaced, and the next round will see that
                self._committer.patiently(self._store.hold, generation, {}, oldest, room)

    def tune_if_due(self) -> None:
        if tuner.is_due(self.model, self.model.settings, self.model.meta.tuning):
            self.tune()

    def tune(self, freeze: bool | None = None) -> dict[str, Any]:
        """Tunes now. A frozen result stays unless `freeze` is given, which says if the new one is frozen."""
        tuning, tuned_on = None, None
        while True:
            model, reading = self._committer.read({})
            previous = model.meta.tuning
            if not tunes(model.settings) or (freeze is None and not tuner.is_stale(model, previous)):
                return describe_tuning(model)
            # A class that comes or goes meanwhile fails the commit, but is no reason to tune again.
            if tuning is None or tuned_on != (model.head.cursor.generation, basis(model.settings)):
                tuned_on = model.head.cursor.generation, basis(model.settings)
                tuning = self._committer.patiently(tuner.tune, self._store, model, model.settings, previous)
                continue
            meta = model.meta.but(tuning=msgspec.structs.replace(tuning, frozen=bool(freeze)))
            if self._committer.apply(model.commit(reading.now, meta, frees=True)):
                return describe_tuning(self._committer.read({})[0])
