"""The work that comes due as a model lives: expiring records and awaiting messages, and tuning.

To the store this is one more writer, whose commits say what they assume. So any number of processes may do it
at once, any of them may be cut off at any point, and no learner or scorer ever waits for it.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from stream_nb.core.records import Item
from stream_nb.learning.commit_sizer import CommitSizer
from stream_nb.learning.committer import Committer, Wait, give_up
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import ledger
from stream_nb.model.decisions import Decisions
from stream_nb.model.meta import decides, stored_decisions, tunes
from stream_nb.model.state import Model
from stream_nb.monitoring.describe import describe_tuning
from stream_nb.store.protocol import Conflict, Store
from stream_nb.tuning import tuner
from stream_nb.tuning.deciding import SampleWatch, decide, with_sample
from stream_nb.tuning.refit import refit
from stream_nb.tuning.validation import chosen_records, validate

# A share of the model. A smaller change acts through the counts, and would hardly move the layer.
_WORTH_A_REFIT = 0.01


def _unwatched(share: float) -> None:
    pass


class Upkeep:
    """Safe to share between threads."""

    def __init__(self, store: Store, wait: Wait = give_up) -> None:
        self._store, self._committer, self._sizer = store, Committer(store, wait), CommitSizer()
        self._watch = SampleWatch()
        self._expiry = Expiry(store, wait)

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._committer.model

    @property
    def last_seen(self) -> Model | None:
        """Like `model`, but None where that would have to ask the store."""
        return self._committer.last_read

    def expire(self, now: int | None = None, most: int | None = None) -> int:
        total = self._expiry.expire(now, most)
        self._committer.last_read = self._expiry.last_seen
        return total

    def drop_awaiting(self) -> None:
        """Drops the messages that have waited too long for a label."""
        model = self.model
        if model.settings.await_labels:
            oldest = ledger.oldest_awaited(model.settings, self._committer.now())
            generation, room = model.head.cursor.generation, model.settings.await_max_bytes
            with suppress(Conflict):  # the model has been replaced, and the next round will see that
                self._committer.patiently(self._store.hold, generation, {}, oldest, room)

    @property
    def is_tuning_due(self) -> bool:
        return tuner.is_due(self.model, self.model.settings, self.model.meta.tuning)

    def tune_if_due(self, *, wait: bool = True) -> None:
        """Without `wait`, it is left to any other process that is at it already."""
        if self.is_tuning_due:
            self._refit(lambda model: tuner.is_due(model, model.settings, model.meta.tuning), wait=wait)

    def tune_if_stale(self, progress: Progress = _unwatched) -> None:
        """For the end of a run, after which nothing may come that would make tuning due."""
        self._refit(lambda model: tuner.is_stale(model, _WORTH_A_REFIT), progress=progress)
        self._decide_if_stale()
        self.follow_sample()

    def tune(self, freeze: bool = False, progress: Progress = _unwatched) -> dict[str, Any]:
        """Tunes now, also in place of a frozen result. A validation stays in force."""
        self._refit(lambda model: tunes(model.settings), freeze=freeze, progress=progress)
        return describe_tuning(self.model)

    def tune_afresh(
        self, freeze: bool, validation: Sequence[Item] | None, progress: Progress = _unwatched
    ) -> dict[str, Any]:
        """As a user asks for it: this validation, or none, takes the place of the last."""
        self._store.check_writable()
        model, _ = self._committer.read({})
        records = None if validation is None else chosen_records(self._store, model, validation)
        self._refit(lambda model: tunes(model.settings), freeze=freeze, afresh=not records, progress=progress)
        if records:
            validate(self._committer, records)
        return describe_tuning(self._committer.read({})[0])

    def follow_sample(self, paced: bool = False) -> bool:
        """Moves the thresholds to what labels on the random sample say. False if they stay."""
        while self.model.settings.target_precision and self._watch.has_news(self.model, paced):
            model, reading = self._committer.read({})
            if (last := stored_decisions(model.settings, model.meta)) is None:
                break
            with self._watch.looking(model):
                decisions = with_sample(self._store, model, model.settings, last)
            if decisions == last:
                break
            # Only a change of `meta` fails it. That is a new version, which brings the next look.
            if self._store_decisions(model, reading.now, decisions):
                return True
        return False

    def _decide_if_stale(self) -> None:
        """For settings that came without `configure`, as those that a candidate takes from the model do."""
        model, reading = self._committer.read({})
        settings = model.settings
        if decides(settings) and model.meta.tuning and stored_decisions(settings, model.meta) is None:
            held = partial(tuner.score_as_tuned, self._store, model, settings)
            self._store_decisions(model, reading.now, decide(self._store, model, settings, held))

    def _store_decisions(self, model: Model, now: int, decisions: Decisions) -> bool:
        is_stored = self._committer.apply(model.commit(now, model.meta.but(decisions=decisions), frees=True))
        self._committer.read({})
        return is_stored

    def _refit(
        self,
        is_wanted: Callable[[Model], bool],
        *,
        wait: bool = True,
        freeze: bool = False,
        afresh: bool = False,
        progress: Progress = _unwatched,
    ) -> None:
        refit(self._committer, is_wanted, wait=wait, freeze=freeze, afresh=afresh, progress=progress)
        self._committer.read({})


INTERVAL = 0.5  # seconds between rounds, and so about how late a record expires


class Background:
    """Calls `task` again and again, from `start` until `stop`. The task must not raise."""

    def __init__(self, task: Callable[[], object], patience: float | None = None) -> None:
        self._task, self._patience = task, patience
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits for a round that is under way, for `patience` seconds if that was given."""
        self.stopping.set()
        self._thread.join(self._patience)

    def _run(self) -> None:
        while not self.stopping.wait(INTERVAL):
            self._task()
