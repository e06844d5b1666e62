"""One model as a process uses it. Files, Python, HTTP and Kafka all learn, tag and do upkeep through here."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.errors import UnknownModel, Wording, flag
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.progress import UNWATCHED, Advance, unwatched
from stream_nb.core.progress import Progress as Stages
from stream_nb.core.records import Item, Label, Prediction, Record, can_start_a_model
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, InputFields, ModelOptions
from stream_nb.engine.awaiting import keep_awaiting
from stream_nb.engine.parsers import Parsers
from stream_nb.engine.upkeep import Upkeep
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Wait, wait_briefly
from stream_nb.learning.learner import Allowance, Judge, Learner, Outcome, Reuse, Source
from stream_nb.lifecycle import logbook, switch
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.expiry import has_evicted_since
from stream_nb.lifecycle.listing import Listed, list_records
from stream_nb.lifecycle.merge import describe_merge, is_merge, merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.revert import revert
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.tenants import Tenants, drop_tenants
from stream_nb.lifecycle.verify import verify
from stream_nb.maths.layer.trial import Progress
from stream_nb.model.creation import check_droppable, check_settings, create_model, ensure_model
from stream_nb.model.layer_notes import named_layer
from stream_nb.model.meta import Fields
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.random_sample import live_figures
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring import Monitor, reset_baseline
from stream_nb.monitoring.describe import describe, describe_tuning, list_models
from stream_nb.monitoring.replay import replayed
from stream_nb.review.audit import audit
from stream_nb.review.people import people
from stream_nb.review.queue import Queue, suggest_awaiting
from stream_nb.review.suggest import Originals, Wanted, suggest_from
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.tagged import Tagged
from stream_nb.store import open_store
from stream_nb.store.protocol import Conflict, Store
from stream_nb.tuning.own import OwnTuning
from stream_nb.tuning.refit import Refitter

_FIELDS_SECONDS = 0.1  # for so long, tagging can miss a field that another process has just named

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
        return work(engine.store, *arguments, **keywords)

    return method


def drop_models(store: Store, names: Sequence[str], forever: bool, by: str | None = None) -> None:
    for name in drop_tenants(store, names, forever):
        logbook.write(store.sibling(name), by, "drop", ["forever"] * forever)


def _replaces(fields: InputFields) -> bool:
    """Whether an id may come with any content. In a change event it is a row's key."""
    return fields.allow_reused_ids or fields.has_events


class Engine:
    """Safe to share between threads.

    Give `learn` what `feedback` has parsed, and `tag` what `messages` has. `wording` spells options in
    errors. A `stream` gets verdicts for live quality, as many as `judged` allows, and is only warned of
    reused ids. `wait` says what learning does while the store is down, and `clock` can replace the store's
    time for records to expire by.
    """

    def __init__(
        self,
        store: Store,
        options: ModelOptions = ModelOptions(),  # noqa: B008
        wording: Wording = flag,
        *,
        stream: bool = False,
        judged: Allowance | None = None,
        wait: Wait = wait_briefly,
        clock: Callable[[], int | None] = lambda: None,
    ) -> None:
        self.store, self.options = store, options
        self.name, self.role, self.url = store.model, store.role, store.url
        self._wording, self._parsers = wording, Parsers(store, options)
        own = OwnTuning(store)
        self.scorer = scorer = Scorer(store, options, wording, own)
        # Nothing here refers back to the engine, so that its memory is free the moment that a pool closes it.
        self._upkeep = upkeep = Upkeep(store, own, lambda: (scorer.model, scorer.overrides), clock)
        judge = Judge(self.scorer.guess_with_status, judged or Allowance()) if stream else None
        self._learner = Learner(store, options.limits, wait=wait, judge=judge, wording=wording)
        self._is_stream, self._is_open = stream, False
        # What an entrance may ask of the scorer and of upkeep.
        self.without_model, self.probabilities = self.scorer.without_model, self.scorer.probabilities
        self.next_step, self.finish = self.scorer.next_step, upkeep.finish
        self.keep_up, self.keep_up_aside = upkeep.keep_up, upkeep.keep_up_aside
        self.follow_sample, self.wait_for_tuning = upkeep.follow_sample, upkeep.wait_for_tuning

    records = _reads(list_records)
    describe = _reads(describe)
    models = _reads(list_models)
    verify = _reads(verify)
    export = _reads(export_snapshot)
    audit = _reads(audit)
    sample = _reads(live_figures)
    has_evicted_since = _reads(has_evicted_since)
    is_merge = _reads(is_merge)
    reset_baseline = _reads(reset_baseline)
    import_ = _reads(import_snapshot)
    people = _reads(people)
    log = _reads(logbook.read)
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
        fields: InputFields | None = None,
    ) -> Tagged:
        """With `keep`, a model that awaits labels has stored each message by the time this returns."""
        batch, fields = Batch.of(items), fields or self.options.fields
        while True:
            tagged = self.scorer.tag(batch, top=top, explain=explain, min_confidence=min_confidence)
            model = tagged.parts[-1].model
            if not (keep and model and model.settings.await_labels and self.role == "current"):
                return tagged
            self._parsers.store_names(model, Fields(fields.meta_field))
            try:
                keep_awaiting(self.store, batch, tagged, _replaces(fields))
                return tagged
            except Conflict:  # the model was replaced, and these features are not the new one's
                self.scorer.refresh()

    def tag_one(self, item: Item) -> Prediction:
        return self.scorer.tag_words(item) or self.tag([item]).predictions[0]

    def current(self, fresh: bool = False) -> Model:
        """The model that would tag now, checked against the options. Raises `UnknownModel`."""
        return self.scorer.refresh() if fresh else self.scorer.current()

    @property
    def last_tagged_with(self) -> Model | None:
        return self.scorer.model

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
        return suggest_awaiting(self.store, self.scorer, wanted, reviewer, release)

    def suggest_from(self, batches: Originals, wanted: Wanted) -> list[Listed]:
        engine = self if self.exists else self._stand_in
        return suggest_from(engine.store, engine.scorer, batches, wanted)

    def tune(
        self,
        freeze: bool = False,
        validation: Sequence[Item] | None = None,
        progress: Progress = unwatched,
    ) -> dict[str, Any]:
        """As a user asks for it: this validation, or none, takes the place of the last."""
        tune = _changes(lambda store: Refitter(store, wait_briefly).tune_afresh(freeze, validation, progress))
        return describe_tuning(tune(self))

    def merge_labels(self, old: Label, new: Label, progress: Advance = unwatched) -> dict[str, Any]:
        return describe_merge(_changes(merge_labels)(self, old, new, progress), new)

    def revert(
        self, selection: Selection, dry_run: bool = False, progress: Stages = UNWATCHED, by: str | None = None
    ) -> dict[str, int]:
        """Here and below, `by` is the name for the model's log."""
        result = _changes(revert)(self, selection, dry_run=dry_run, progress=progress)
        if not dry_run:
            self._log(by, "revert", selection.names, result)
        return result

    def erase(
        self, selection: Selection, dry_run: bool = False, progress: Stages = UNWATCHED, by: str | None = None
    ) -> dict[str, Any]:
        result = erase(self.store, selection, dry_run, progress)
        for name in () if dry_run else self.family:
            logbook.write(self.store.sibling(name), by, "erase", selection.names, result)
        return result

    def promote(
        self, partial: bool = False, progress: Stages = UNWATCHED, by: str | None = None
    ) -> dict[str, Any]:
        result = _changes(switch.promote)(self, partial, progress)
        self.defer_to_model(FEATURE_OPTIONS)
        self._log(by, "promote")
        return result

    def rollback(
        self, partial: bool = False, progress: Stages = UNWATCHED, by: str | None = None
    ) -> dict[str, Any]:
        result = _changes(switch.rollback)(self, partial, progress)
        self.defer_to_model(FEATURE_OPTIONS)
        self._log(by, "rollback")
        return result

    @property
    def family(self) -> list[str]:
        """This model, and its tenant's other targets."""
        return Tenants(self.store).family(self.name)[1]

    def check_droppable(self, forever: bool = False) -> list[str]:
        """The models that this name stands for. A name can leave `forever` before it has any."""
        if forever:
            self.store.check_writable()
        tenant, models = Tenants(self.store).family(self.name)
        if tenant == self.name and models != [tenant]:
            return models
        try:
            check_droppable(self.store)
        except UnknownModel:
            if forever:
                return []
            raise
        return [self.name]

    def drop(self, forever: bool = False, by: str | None = None) -> dict[str, Any]:
        """With `forever`, no route learns it again."""
        self.check_droppable(forever)
        drop_models(self.store, [self.name], forever, by)
        self._is_open = False
        return {"model": self.name, "dropped": True}

    def create_new(self, choices: Choices) -> None:
        """Raises if the model exists."""
        create_model(self.store, choices)
        Tenants(self.store).lift(self.name)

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
        model = ensure_model(self.store, like or self.options.initial.but(self.options.stored))
        self._accept(model, check=like is None)
        self._upkeep.changes_counts = True

    def configure(self, choices: Choices, by: str | None = None) -> None:
        """Changes stored settings. From now on they beat this process's own."""
        self.store.check_writable()
        if not self.exists:
            self.create()
        configure_model(self.store, choices)
        self.defer_to_model(choices.names)
        self._log(by, "configure", choices.names)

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
        self,
        items: Sequence[Item],
        source: Source | None = None,
        fields: InputFields | None = None,
        only_new: bool = False,
    ) -> Outcome:
        """Creates the model if there is something to learn. Raises `UnknownModel` once after a drop.

        `fields` are those that the items were parsed with, if they are not the engine's.
        `only_new` is as `Learner.learn_new`.
        """
        fields = fields or self.options.fields
        reuse: Reuse = "allow" if _replaces(fields) else "warn" if self._is_stream else "stop"
        self.store.check_writable()
        with self._noticing_a_drop():
            learner = self._learner_for(items)
            if self._is_open:
                names = Fields(fields.meta_field, fields.numeric_field, fields.categorical_field)
                self._parsers.store_names(learner.model, names)
            outcome = learner.learn_new(items) if only_new else learner.learn(items, source, reuse)
        for notice in outcome.notices():
            log.warning("%s", notice)
        if self._is_open:
            self._upkeep.after_learning(len(items), learner.model)
        return outcome

    @property
    def awaits_refit(self) -> bool:
        return self._upkeep.awaits_refit

    @property
    def size(self) -> int:
        """Its records, as last seen."""
        return model.records if (model := self._upkeep.last_seen or self.scorer.model) else 0

    @property
    def memory(self) -> int:
        """About the bytes that it holds, besides what any engine does."""
        layer = named_layer(model.meta) if (model := self.scorer.model) else None
        return self.scorer.cache.memory + (2 * layer.bytes if layer else 0)

    @property
    def needs_idle_upkeep(self) -> bool:
        return self._upkeep.is_needed_while_idle

    def _log(
        self, by: str | None, action: str, options: Iterable[str] = (), result: dict[str, int] | None = None
    ) -> None:
        logbook.write(self.store, by, action, options, result)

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
        ensure_model(engine.store, self.options.initial.but(self.options.stored))
        return engine

    @contextmanager
    def _noticing_a_drop(self) -> Iterator[None]:
        try:
            yield
        except UnknownModel:
            self._is_open = False
            raise
