"""The work that comes due as a model lives: expiring records and awaiting messages, and tuning.

No learner or scorer ever waits for it. A failure is logged, and the next round tries again.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_nb.core.errors import StreamNBError, UnknownModel
from stream_nb.core.progress import unwatched
from stream_nb.core.settings import Choices
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import ledger
from stream_nb.model.creation import doubts_about
from stream_nb.model.state import Model
from stream_nb.store.protocol import Store
from stream_nb.tuning.own import OwnTuning
from stream_nb.tuning.refit import Refitter
from stream_nb.tuning.tuner import is_stale

_REST = 3  # times as long as a refit took, before another that is due straight after it
# Any change is refitted once it has waited this long, and nine times as long as the last refit took. So a
# retraction, a rise in errors and the day's last labels all reach the layer, for a tenth of a core at most.
STALE_SECONDS, _LEISURE = 15.0, 9
_REMIND_SECONDS = 300  # between log lines about one failure

log = logging.getLogger(__name__)


class Upkeep:
    """Safe to share between threads.

    `scoring` gives the model that last tagged, and the process's own scoring options. `clock` gives the time
    by which records expire, or None for the store's.
    """

    def __init__(
        self,
        store: Store,
        own: OwnTuning,
        scoring: Callable[[], tuple[Model | None, Choices]],
        clock: Callable[[], int | None],
    ) -> None:
        self.changes_counts = False  # only such a process tunes the stored model, so taggers never do
        self._store, self._own, self._scoring, self._clock = store, own, scoring, clock
        self._expiry, self._refitter = Expiry(store), Refitter(store)
        self._reader = self._expiry.committer  # it has seen the model in every round
        self._trouble: tuple[str, float] = ("", 0.0)  # the last failure that was logged, and when
        self._tuning, self._tunes_from, self._took = threading.Lock(), 0.0, 0.0
        self._stale: tuple[object, float] | None = None  # the tuning that was first seen stale, and when

    @property
    def last_seen(self) -> Model | None:
        return self._reader.last_read

    @property
    def awaits_refit(self) -> bool:
        return self.changes_counts and (model := self.last_seen) is not None and is_stale(model)

    @property
    def is_needed_while_idle(self) -> bool:
        """Whether something can come due while this process learns nothing."""
        seen = self._scoring()[0], self._reader.last_read
        expires = any(model and ledger.expires_by_age(model.settings) for model in seen)
        return self.awaits_refit or self._own.is_needed(*self._scoring()) or expires

    def after_learning(self, records: int, seen: Model) -> None:
        """As many may leave a full ledger as have just arrived. A backlog is left to `keep_up`."""
        self.changes_counts = True
        with self._never_failing():
            self._expiry.expire(self._clock(), records, seen)

    def keep_up(self) -> None:
        """Does what is due, and waits for it."""
        self._expire()
        self._tune(wait=True)
        self.follow_sample(paced=False)

    def keep_up_aside(self, turn: "threading.Lock | None" = None, has_just_learned: bool = False) -> None:
        """Like `keep_up`, but tunes in a thread of its own. Engines that share `turn` tune one by one."""
        self._expire(self.last_seen if has_just_learned else None)
        self.follow_sample(paced=True)
        turn = turn or self._tuning
        with self._never_failing():
            if (
                (self._is_tuning_due() or self._has_waited())
                and time.monotonic() >= self._tunes_from
                and turn.acquire(blocking=False)
            ):
                threading.Thread(target=self._tune_aside, args=(turn,), name="refit", daemon=True).start()

    def follow_sample(self, paced: bool) -> None:
        """Moves the thresholds with labels on the random sample. `paced`, it may leave them for later."""
        with self._never_failing():
            if self.changes_counts:
                self._refitter.follow_sample(self._reader.model, paced)

    def wait_for_tuning(self) -> None:
        """Until the thread of `keep_up_aside` has ended."""
        with self._tuning:
            pass

    def finish(self, progress: Progress = unwatched) -> None:
        """Ends a run of learning: tunes on all of it, and warns of settings that do not fit the classes."""
        self._expire()
        with self._never_failing():
            model = self._refitter.tune_if_stale(progress)
            if doubt := doubts_about(model, model.settings):
                log.warning("%s", doubt)

    def _expire(self, seen: Model | None = None) -> None:
        if self._store.role == "current":
            with self._never_failing():
                if self._expiry.expire(self._clock(), seen=seen) and self._reader.model.settings.forget_after:
                    self.changes_counts = True
                self._expiry.drop_awaiting()

    def _is_tuning_due(self) -> bool:
        is_due = self.changes_counts and self._refitter.is_tuning_due(self._reader.model)
        return is_due or self._own.is_due(*self._scoring())

    def _has_waited(self) -> bool:
        if not (self.changes_counts and is_stale(model := self._reader.model)):
            return False
        if self._stale is None or self._stale[0] != model.meta.tuning:
            self._stale = model.meta.tuning, time.monotonic()
        return time.monotonic() >= self._stale[1] + max(STALE_SECONDS, _LEISURE * self._took)

    def _tune(self, wait: bool) -> None:
        with self._never_failing():
            is_due = self.changes_counts and self._refitter.is_tuning_due(self._reader.model)
            if is_due or (not wait and self._has_waited()):
                began, self._stale = time.monotonic(), None
                self._refitter.tune_if(self._refitter.is_tuning_due if is_due else is_stale, wait=wait)
                self._took = time.monotonic() - began
                self._reader.read({})
            self._own.renew(*self._scoring())

    def _tune_aside(self, turn: "threading.Lock") -> None:
        began = time.thread_time()  # beside a busy thread, most of the wall time is that one's
        with self._never_failing():
            self._tune(wait=False)
            if self._is_tuning_due():
                # It failed, or is overtaken already. Trying again at once would keep a core busy for good.
                self._tunes_from = time.monotonic() + _REST * (time.thread_time() - began)
        turn.release()

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except UnknownModel:
            pass
        except Exception as error:
            if str(error) != self._trouble[0] or time.monotonic() > self._trouble[1] + _REMIND_SECONDS:
                self._trouble = str(error), time.monotonic()
                is_a_bug = not isinstance(error, StreamNBError)
                log.warning("Cannot expire or tune model %r: %s", self._store.model, error, exc_info=is_a_bug)
