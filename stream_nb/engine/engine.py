"""One model as a process uses it. Files, Python, HTTP and Kafka all learn, tag and do upkeep through here."""

import logging
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import msgspec

from stream_nb.core.errors import StreamNBError, UnknownModel, Wording, flag
from stream_nb.core.records import Item, can_start_a_model
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.engine.upkeep import Upkeep
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Wait, wait_briefly
from stream_nb.learning.judge import Judge
from stream_nb.learning.learner import Learner, Outcome, Source
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import ledger
from stream_nb.model.creation import check_settings, configure_model, doubts_about, ensure_model
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.store.protocol import Store

_REST = 3  # times as long as a refit took, before another that is due straight after it
_REMIND_SECONDS = 300  # between log lines about one failure of upkeep

log = logging.getLogger(__name__)


class Engine:
    """Safe to share between threads.

    To learn, give `learn` what `feedback` has parsed. To tag, give `scorer` what `messages` has parsed.
    `wording` spells options in the errors of rejected predictions. With `judging`, each outcome has verdicts
    for live quality. `wait` says what learning does while the store is down.
    """

    def __init__(
        self,
        store: Store,
        options: ModelOptions,
        wording: Wording = flag,
        *,
        judging: bool = False,
        wait: Wait = wait_briefly,
    ) -> None:
        self.store, self.options = store, options
        self.feedback = RecordParser(options.fields, options.limits)
        self.messages = RecordParser(options.fields, options.limits, feedback=False)
        self.scorer = Scorer(store, options, wording)
        self.upkeep = Upkeep(store)
        judge = Judge(self.scorer.guess_with_status) if judging else None
        self._learner = Learner(store, options.limits, wait=wait, judge=judge)
        self._is_open = False
        self._changes_counts = False
        self._trouble: tuple[str, float] = ("", 0.0)  # the last failure that was logged, and when
        self._tuning, self._tunes_from = threading.Lock(), 0.0

    @property
    def model(self) -> Model:
        """The model as the learner last saw it. Until there is one, an empty one."""
        return self._learner_for(()).model

    def refresh(self) -> Model:
        """The model as it is now."""
        self.positions([])
        return self.model

    @property
    def exists(self) -> bool:
        """Whether the store has the model. Raises `SettingsMismatch` if it contradicts the options."""
        if not self._is_open:
            try:
                self._accept(read_model(self.store))
            except UnknownModel:
                return False
        return True

    def create(self, like: Choices | None = None) -> None:
        """Makes the model unless it exists: with the options' settings, or else with `like`, unchecked."""
        self.store.check_writable()
        model = ensure_model(self.store, like or self.options.stored)
        self._accept(model, check=like is None)
        self._changes_counts = True

    def configure(self, choices: Choices) -> None:
        """Changes stored settings. From now on they beat this process's own."""
        self.store.check_writable()
        if not self.exists:
            self.create()
        configure_model(self.store, choices)
        self.defer_to_model(choices.names)

    def defer_to_model(self, names: Collection[str]) -> None:
        """From now on these settings are the model's, whatever this process was given."""
        stored, scoring = self.options.stored, self.options.scoring
        self.options = msgspec.structs.replace(
            self.options, stored=stored.without(names), scoring=scoring.without(names)
        )
        self.scorer.drop_overrides(names)

    def positions(self, names: Sequence[str]) -> dict[str, bytes | None]:
        with self._noticing_a_drop():
            return self._learner_for(()).positions(names)

    def learn(self, items: Sequence[Item], source: Source | None = None) -> Outcome:
        """Creates the model if there is something to learn. Raises `UnknownModel` once after a drop."""
        self.store.check_writable()
        try:
            with self._noticing_a_drop():
                outcome = self._learner_for(items).learn(items, source)
        finally:
            self.scorer.invalidate()
        for notice in outcome.notices():
            log.warning("%s", notice)
        if self._is_open:
            self._changes_counts = True
            # As many may leave a full ledger as have just arrived. A backlog is left to `keep_up`.
            with self._never_failing():
                self.upkeep.expire(most=len(items))
        return outcome

    def keep_up(self) -> None:
        """Does the upkeep that is due, and waits for it. A failure is logged, and tried again next time."""
        self._expire()
        self._tune(wait=True)
        self.follow_sample(paced=False)

    def keep_up_aside(self, turn: "threading.Lock | None" = None) -> None:
        """Like `keep_up`, but tunes in a thread of its own. Engines that share `turn` tune one by one."""
        self._expire()
        self.follow_sample(paced=True)
        turn = turn or self._tuning
        with self._never_failing():
            is_due = (self._changes_counts and self.upkeep.is_tuning_due) or self.scorer.is_tuning_due
            if is_due and time.monotonic() >= self._tunes_from and turn.acquire(blocking=False):
                threading.Thread(target=self._tune_aside, args=(turn,), name="refit", daemon=True).start()

    def follow_sample(self, paced: bool) -> None:
        """Moves the thresholds with labels on the random sample. `paced`, it may leave them for later."""
        with self._never_failing():
            if self._changes_counts and self.upkeep.follow_sample(paced):
                self.scorer.invalidate()

    def wait_for_tuning(self) -> None:
        """Until the thread of `keep_up_aside` has ended."""
        with self._tuning:
            pass

    def finish(self, progress: Progress = lambda share: None) -> None:
        """Ends a run of learning: tunes on all of it, and warns of a prior that does not fit the classes."""
        if not self._is_open:
            return
        self._expire()
        with self._never_failing():
            self.upkeep.tune_if_stale(progress)
            self.scorer.invalidate()
            if doubt := doubts_about(self.upkeep.model, self.upkeep.model.settings):
                log.warning("%s", doubt)

    def _expire(self) -> None:
        if self.store.role != "current":
            return
        with self._never_failing():
            version = self.upkeep.model.version
            if self.upkeep.expire() and self.upkeep.model.settings.forget_after:
                self._changes_counts = True
            self.upkeep.drop_awaiting()
            if self.upkeep.model.version != version:
                self.scorer.invalidate()

    def _tune(self, wait: bool) -> None:
        """Only a process that changes the counts tunes the stored model, so taggers never do."""
        with self._never_failing():
            if self._changes_counts and self.upkeep.is_tuning_due:
                self.upkeep.tune_if_due(wait=wait)
                self.scorer.invalidate()
            self.scorer.retune()

    def _tune_aside(self, turn: "threading.Lock") -> None:
        began = time.monotonic()
        try:
            self._tune(wait=False)
            seen = self.upkeep.last_seen
            if (seen and self.upkeep.is_tuning_due) or self.scorer.is_tuning_due:
                # It failed, or is overtaken already. Trying again at once would keep a core busy for good.
                self._tunes_from = time.monotonic() + _REST * (time.monotonic() - began)
        finally:
            turn.release()

    @property
    def needs_idle_upkeep(self) -> bool:
        """Whether something can come due while this process learns nothing."""
        seen = self.scorer.model, self.upkeep.last_seen
        return self.scorer.tunes_itself or any(m and ledger.expires_by_age(m.settings) for m in seen)

    def _accept(self, model: Model, check: bool = True) -> None:
        if check:
            check_settings(model, self.options.stored.without(self.options.scoring.names))
        self._is_open = True

    def _learner_for(self, items: Sequence[Item]) -> Learner:
        if not self.exists and any(map(can_start_a_model, items)):
            self.create()
        return self._learner if self._is_open else self._stand_in

    @cached_property
    def _stand_in(self) -> Learner:
        """An empty model in memory gives each record its reason, so a mistyped name leaves nothing behind."""
        store = open_store(None, self.store.model)
        ensure_model(store, self.options.stored)
        return Learner(store, self.options.limits)

    @contextmanager
    def _noticing_a_drop(self) -> Iterator[None]:
        try:
            yield
        except UnknownModel:
            self._is_open = False
            raise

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
                log.warning("Cannot expire or tune model %r: %s", self.store.model, error, exc_info=is_a_bug)
