"""One model as a process uses it. Files, Python, HTTP and Kafka all learn, tag and do upkeep through here."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.errors import StreamNBError, UnknownModel, Wording, flag
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.progress import UNWATCHED
from stream_nb.core.progress import Progress as Stages
from stream_nb.core.records import Item, Label, Prediction, Record, can_start_a_model
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, InputFields, ModelOptions
from stream_nb.engine.parsers import Parsers
from stream_nb.engine.upkeep import Upkeep
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Wait, wait_briefly
from stream_nb.learning.judge import Judge
from stream_nb.learning.learner import Learner, Outcome, Reuse, Source
from stream_nb.lifecycle import switch
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.expiry import has_evicted_since
from stream_nb.lifecycle.listing import Listed, list_records
from stream_nb.lifecycle.merge import describe_merge, is_merge, merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.revert import revert
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import ledger
from stream_nb.model.creation import (
    check_droppable,
    check_settings,
    create_model,
    doubts_about,
    ensure_model,
)
from stream_nb.model.meta import Fields
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring import Monitor, Monitoring, reset_baseline
from stream_nb.monitoring.describe import describe, describe_tuning, list_models
from stream_nb.monitoring.replay import replayed
from stream_nb.review.audit import audit
from stream_nb.review.live_sample import live_figures
from stream_nb.review.queue import Queue, suggest_awaiting_
from stream_nb.review.suggest import Originals, Wanted, suggest_from_
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.steps import next_step
from stream_nb.scoring.tagged import Tagged
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from stream_nb.tuning.refit import Refitter

_REST = 3  # times as long as a refit took, before another that is due straight after it
_FIELDS_SECONDS = 0.1  # for so long, tagging can miss a field that another process has just named
_REMIND_SECONDS = 300  # between log lines about one failure of upkeep

log = logging.getLogger(__name__)

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _reads(work: Callable[Concatenate[Store, _P], _T]) -> Callable[Concatenate["Engine", _P], _T]:
    """A method that does this work on the engine's model."""
    return lambda engine, /, *arguments, **keywords: work(engine.store, *arguments, **keywords)


def _changes(work: Callable[Concatenate[Store, _P], _T]) -> Callable[Concatenate["Engine", _P], _T]:
    """Likewise, for work that writes."""

    def method(engine: "Engine", /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        engine.store.check_writable()
        if not keywords.get("dry_run"):
            migrate(engine.store)
        try:
            return work(engine.store, *arguments, **keywords)
        finally:
            engine.scorer.invalidate()

    return method


class Engine:
    """Safe to share between threads.

    To learn, give `learn` what `feedback` has parsed. To tag, give `scorer` what `messages` has parsed.
    `wording` spells options in the errors of rejected predictions. With `judging`, each outcome has verdicts
    for live quality. `wait` says what learning does while the store is down.
    """

    def __init__(
        self,
        store: Store,
        options: ModelOptions = ModelOptions(),  # noqa: B008
        wording: Wording = flag,
        *,
        judging: bool = False,
        stream: bool = False,
        wait: Wait = wait_briefly,
        clock: Callable[[], int | None] = lambda: None,
    ) -> None:
        self.store, self.options = store, options
        self.name, self.role, self.url = store.model, store.role, store.url
        self._wording, self._parsers = wording, Parsers(store, options)
        self.scorer = Scorer(store, options, wording)
        self.upkeep = Upkeep(store)
        judge = Judge(self.scorer.guess_with_status) if judging or stream else None
        self._is_stream = stream or judging
        self._learner = Learner(store, options.limits, wait=wait, judge=judge, wording=wording)
        self._clock, self._is_open = clock, False
        self._changes_counts = False
        self._trouble: tuple[str, float] = ("", 0.0)  # the last failure that was logged, and when
        self._tuning, self._tunes_from = threading.Lock(), 0.0

    records = _reads(list_records)
    describe = _reads(describe)
    models = _reads(list_models)
    verify = _reads(verify)
    export = _reads(export_snapshot)
    audit = _reads(audit)
    sample = _reads(live_figures)
    has_evicted_since = _reads(has_evicted_since)
    is_merge = _reads(is_merge)
    check_droppable = _reads(check_droppable)
    reset_baseline = _reads(reset_baseline)
    revert = _changes(revert)
    erase = _changes(erase)
    prune = _changes(prune)
    rebuild = _changes(rebuild)

    @property
    def fields(self) -> InputFields:
        """Those of this process, and the meta, numeric and categorical ones that the model has stored."""
        return self.feedback.fields

    @property
    def feedback(self) -> RecordParser:
        return self._parsers.within(self.options.max_staleness)[0]

    @property
    def messages(self) -> RecordParser:
        return self._parsers.within(max(self.options.max_staleness, _FIELDS_SECONDS))[1]

    def tag(
        self,
        items: Sequence[Item],
        *,
        top: int | None = None,
        explain: bool = False,
        keep: bool = True,
        min_confidence: MinConfidence | None = None,
    ) -> Tagged:
        """With `keep`, a model that awaits labels has stored each message by the time this returns."""
        return self.scorer.tag(items, top=top, explain=explain, keep=keep, min_confidence=min_confidence)

    def tag_one(self, item: Item) -> Prediction:
        return self.scorer.tag_one(item)

    def without_model(self, items: Sequence[Item]) -> Tagged:
        """The answers while there is no model, for an entrance that does not take that for an error."""
        return self.scorer.without_model(items)

    def probabilities(self, batch: Batch) -> tuple[list[Label], Floats]:
        return self.scorer.probabilities(batch)

    def next_step(self, waiting: int) -> int:
        """How many of the `waiting` records to tag at once."""
        return next_step(self.scorer, waiting)

    def current(self, fresh: bool = False) -> Model:
        """The model that would tag now, checked against the options. Raises `UnknownModel`."""
        return self.scorer.refresh() if fresh else self.scorer.current()

    @property
    def last_tagged_with(self) -> Model | None:
        return self.scorer.model

    def watch(self, monitoring: Monitoring) -> Monitor:
        return monitoring.watch(self.store)

    def report(self, monitor: Monitor, tagged: Tagged, seconds: float, requests: int = 1) -> None:
        """Tells a monitor of a batch that this engine has tagged."""
        monitor.tagged(tagged, seconds, self.scorer, requests)

    def drift(
        self,
        reference: Iterator[Record],
        records: Iterator[Record],
        options: DriftOptions,
        notice: Callable[[str], object],
        name: str,
    ) -> Iterator[dict[str, Any]]:
        """The report on each full window of `records`. `name` is that of the reference."""
        return replayed(self.scorer, reference, records, options, notice, self._wording, name)

    def suggest_awaiting(
        self, wanted: Wanted, reviewer: str | None = None, release: Sequence[str | int] = ()
    ) -> Queue:
        return suggest_awaiting_(self.store, self.scorer, wanted, reviewer, release)

    def suggest_from(self, batches: Originals, wanted: Wanted) -> list[Listed]:
        engine = self if self.exists else self._stand_in
        return suggest_from_(engine.store, engine.scorer, batches, wanted)

    def tune(
        self,
        freeze: bool = False,
        validation: Sequence[Item] | None = None,
        progress: Progress = lambda share: None,
    ) -> dict[str, Any]:
        """As a user asks for it: this validation, or none, takes the place of the last."""
        tune = _changes(lambda store: Refitter(store, wait_briefly).tune_afresh(freeze, validation, progress))
        return describe_tuning(tune(self))

    def merge_labels(
        self, old: Label, new: Label, progress: Callable[[int], object] | None = None
    ) -> dict[str, Any]:
        return describe_merge(_changes(merge_labels)(self, old, new, progress), new)

    def promote(self, partial: bool = False, progress: Stages = UNWATCHED) -> dict[str, Any]:
        result = _changes(switch.promote)(self, partial, progress)
        self.defer_to_model(FEATURE_OPTIONS)
        return result

    def rollback(self, partial: bool = False, progress: Stages = UNWATCHED) -> dict[str, Any]:
        result = _changes(switch.rollback)(self, partial, progress)
        self.defer_to_model(FEATURE_OPTIONS)
        return result

    import_ = _reads(import_snapshot)
    create_new = _reads(create_model)

    def drop(self) -> dict[str, Any]:
        check_droppable(self.store)
        self.store.drop()
        self._is_open = False
        return {"model": self.name, "dropped": True}

    def sibling(self, name: str) -> "Engine":
        """Another model in the same store, or another generation. Its features may differ from this one's."""
        return Engine(self.store.sibling(name), msgspec.structs.replace(self.options, stored=Choices()))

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

    def learn(
        self, items: Sequence[Item], source: Source | None = None, fields: InputFields | None = None
    ) -> Outcome:
        """Creates the model if there is something to learn. Raises `UnknownModel` once after a drop.

        `fields` are those that the items were parsed with, if they are not the engine's.
        """
        fields = fields or self.options.fields
        reuse: Reuse = (
            "allow" if fields.allow_reused_ids or fields.envelope else "warn" if self._is_stream else "stop"
        )
        self.store.check_writable()
        try:
            with self._noticing_a_drop():
                learner = self._learner_for(items)
                if self._is_open:
                    self._parsers.store_names(
                        learner.model,
                        Fields(fields.meta_field, fields.numeric_field, fields.categorical_field),
                    )
                outcome = learner.learn(items, source, reuse)
        finally:
            self.scorer.invalidate()
        for notice in outcome.notices():
            log.warning("%s", notice)
        if self._is_open:
            self._changes_counts = True
            # As many may leave a full ledger as have just arrived. A backlog is left to `keep_up`.
            with self._never_failing():
                self.upkeep.expire(self._clock(), most=len(items))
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
            if self.upkeep.expire(self._clock()) and self.upkeep.model.settings.forget_after:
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
        return self._learner if self._is_open else self._stand_in._learner

    @cached_property
    def _stand_in(self) -> "Engine":
        """An empty model in memory gives each record its reason, so a mistyped name leaves nothing behind."""
        engine = Engine(open_store(None, self.name), self.options)
        ensure_model(engine.store, self.options.stored)
        return engine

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
