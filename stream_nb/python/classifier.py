"""The Python API."""

import logging
import os
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from email.message import Message
from functools import wraps
from itertools import chain
from os import PathLike
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from stream_nb.core.background import Background
from stream_nb.core.batch import Batch
from stream_nb.core.errors import (
    InvalidRecord,
    InvalidSetting,
    StreamNBError,
    UnknownModel,
    WrongValue,
    keyword,
    shown,
)
from stream_nb.core.option_values import read_option, read_whole, report_path, snapshot_path
from stream_nb.core.options import given
from stream_nb.core.records import Item, Label, Prediction, Record, Tally, taggable
from stream_nb.core.services import FILE_ROUTING, FileDriftOptions
from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    FEEDBACK_OPTIONS,
    INPUT_OPTIONS,
    LIMIT_OPTIONS,
    SCORING_OPTIONS,
    STORED_OPTIONS,
    Choices,
    InputFields,
    ModelOptions,
    Settings,
)
from stream_nb.engine.attention import needing_attention
from stream_nb.engine.engine import Engine
from stream_nb.evaluation import runs
from stream_nb.evaluation.compare import compare
from stream_nb.evaluation.report import method_sentence, render
from stream_nb.formats.frames import CONTENT_NAMES, batches_of, object_of, with_originals
from stream_nb.formats.labels import CHANGES
from stream_nb.formats.parsing import RecordParser
from stream_nb.lifecycle.selection import SELECTORS, Selection
from stream_nb.lifecycle.tenants import models_in
from stream_nb.lifecycle.tokens import Tokens
from stream_nb.maths.bayes.counts import Floats
from stream_nb.model.creation import check_settings, new_meta, start_generation
from stream_nb.model.migrations.documents import FORMAT
from stream_nb.model.migrations.pickles import upgraded_state
from stream_nb.model.state import Model, read_model
from stream_nb.python import pickling
from stream_nb.python.checks import (
    Errors,
    Strict,
    check_top,
    raise_first,
    raises_errors,
    refuse_others,
    takes,
    until_a_reject,
)
from stream_nb.python.summary import Summary
from stream_nb.review.queue import for_learning
from stream_nb.review.suggest import Wanted
from stream_nb.scoring.decide import distinct_labels
from stream_nb.scoring.tagged import Tagged
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from stream_nb.tuning.held_out import MIN_SAMPLE
from stream_nb.tuning.validation import unusable

# Records. A smaller call waits for a refit only if the model is as small, and so quick to fit.
WAITS_FROM = 100
# What `_open` makes anew. Any other attribute is a user's or a subclass's, and is pickled as usual.
_OWN = (
    "_store",
    "_address",
    "_was_closed",
    "_own_engine",
    "_background",
    "_watched",
    "_lock",
    "_pid",
    "_owns_store",
)

_OPTIONS = *INPUT_OPTIONS, *STORED_OPTIONS, *LIMIT_OPTIONS, *FILE_ROUTING

log = logging.getLogger(__name__)

Content = str | bytes | Message | Mapping[str, Any]


class Classifier:
    """A model in Redis or SQLite, or without a URL in memory. Safe in threads and forked processes.

    It sees its own writes at once, and those of others within `max_staleness` seconds. `options` are the
    input, feature, feedback, scoring and limit options of the command line, under the same names. A new model
    stores them. An existing one must agree on features and feedback; scoring options then hold for this
    object only. A pickle holds the whole of a model in memory, and otherwise its URL, without any password.

    A method with the name of a command returns what that command prints with `--json`, and never asks first.
    The selectors are `id` (one or several), `label`, `where` (a dict of meta fields), `by`, `since`,
    `until` (a time, or a duration ago) and `contains`. All that are given must hold.

    With fields in braces in `model`, or with `target` or `multi_target`, the result is a `RoutedClassifier`.

    >>> with Classifier() as nb:
    ...     _ = nb.learn_many(["card was charged twice", "cannot log in"], ["billing", "account"])
    ...     nb.tag("charged twice").label
    'billing'
    """

    __module__ = "stream_nb"  # so that pickles name the public path
    _owns_store = True

    @takes(*_OPTIONS)
    def __init__(
        self,
        store: str | None = None,
        model: str = "default",
        *,
        max_staleness: float = 0.1,
        cache_size: int = 100_000,
        **options: Any,
    ) -> None:
        options |= {"max_staleness": max_staleness, "cache_size": cache_size}
        typed = ModelOptions.of(options, stored=STORED_OPTIONS, own=SCORING_OPTIONS)
        self._open(store, model, typed)
        if store is None or typed.stored.without(SCORING_OPTIONS).names:
            if self._store.role == "current":
                self._engine.create()
            else:
                check_settings(read_model(self._store), typed.stored.without(SCORING_OPTIONS))
        if typed.stored.only(FEATURE_OPTIONS).names:
            self._engine.current(fresh=True)  # it has agreed with them now, so it will follow a `promote`

    if not TYPE_CHECKING:  # or every use of a plain one would need a cast

        @wraps(__init__, assigned=())
        def __new__(cls, store=None, model="default", *others, **options):
            from stream_nb.python.routed import RoutedClassifier

            if cls is not Classifier:
                return super().__new__(cls)
            refuse_others(options, ("store", "model", "max_staleness", "cache_size", *_OPTIONS))
            return RoutedClassifier.of(store, model, {"max_staleness": 0.1, **options}) or super().__new__(
                cls
            )

    @classmethod
    def _sharing(cls, store: Store, address: str | None, options: ModelOptions) -> Self:
        """For a store that another object has opened, and will close."""
        self = object.__new__(cls)
        self._store, self._address, self._was_closed = store, address, False
        self._owns_store = False
        self._start_engine(options)
        return self

    def learn(
        self,
        text: Content | None = None,
        label: Label | Collection[Label] | None = None,
        *,
        errors: Errors = "raise",
        **fields: Any,
    ) -> dict[str, int]:
        """Learns one text, mail or record. `fields` are more of its fields, such as `id` or `ts`."""
        record = _object(text, {**fields, "label": label}, self._engine.fields)
        return self.learn_many([record], errors=errors)

    def learn_many(
        self, records: Any, labels: Iterable[Any] | None = None, *, errors: Errors = "raise"
    ) -> dict[str, int]:
        """Learns record dicts, a frame, or texts with `labels`. Returns what became of them.

        A bad record raises `InvalidRecord`, unless `errors="skip"`. Long input is committed in steps, and the
        steps before a bad record's stay learned; a note on the error says how many records that is.
        """
        is_strict, engine, tally = raises_errors(errors), self._engine, Tally()
        for items in batches_of(records, labels, engine.feedback):
            if not engine.exists:
                engine.create()  # also for bad records alone, since the caller may go on to `info`
            strict = Strict(sum(tally.to_dict().values()), len(items)) if is_strict else None
            tally.add(engine.learn(items, strict).tally)
        records = sum(tally.to_dict().values())
        if records >= WAITS_FROM or (records >= MIN_SAMPLE and engine.model.records < WAITS_FROM):
            engine.keep_up()
        else:
            engine.keep_up_aside(has_just_learned=records > 0)
        self._watch_the_clock()
        return tally.to_dict(engine.options.fields.may_skip)

    def retract(self, id: str | int, **fields: Any) -> dict[str, int]:
        """Unlearns a record. Raises `InvalidRecord` if the ledger does not have it."""
        return self.learn(id=id, retract=True, **fields)

    def tag(self, text: Content | None = None, **fields: Any) -> Prediction:
        """A bad record does not raise: its prediction has the status `rejected`."""
        engine = self._engine
        item = self._message(text, fields)
        try:
            prediction = engine.tag_one(item)
        except UnknownModel:
            return engine.without_model([item]).predictions[0]
        if engine.last_tagged_with is not self._watched:
            self._watch_the_clock()
        return prediction

    def tag_many(self, records: Any, *, explain: bool = False, top: int | None = None) -> list[Prediction]:
        """Tags texts, record dicts or a frame, in order. `top` keeps only the likeliest classes."""
        check_top(top)
        batches = batches_of(records, None, self._engine.messages)
        return [prediction for batch in batches for prediction in self._tag(batch, top, explain).predictions]

    def tag_frame(self, frame: Any, *, probabilities: bool = True) -> Any:
        """Tags a pandas, Polars or Arrow frame or column. Returns a frame of that kind, row for row.

        It has the same pandas index, a column for each field of a prediction, and with `probabilities` one
        for each class, such as `probabilities.spam`.
        """
        from stream_nb.python.prediction_frames import PredictionColumns, check_frame

        check_frame(frame)
        columns = PredictionColumns(self.classes, probabilities, self._engine.fields.multi_label)
        for batch in batches_of(frame, None, self._engine.messages):
            columns.add(self._tag(batch, None if probabilities else 1, explain=False))
        return columns.like(frame, self._engine.options.fields)

    def explain(self, text: Content | None = None, **fields: Any) -> Prediction:
        """Like `tag`, with `explanation` filled in."""
        return self._tag([self._message(text, fields)], None, explain=True).predictions[0]

    @property
    def classes(self) -> list[Label]:
        """The labels that have records, sorted. These are the columns of `predict_proba`."""
        try:
            return distinct_labels(self._engine.current())
        except UnknownModel:
            return []

    def predict_proba(self, records: Any) -> Floats:
        """Probabilities of shape (records, classes), for whatever `tag_many` takes, and several times faster.

        An array has no place for a reject, so a bad record raises `InvalidRecord`. No message awaits a label.

        >>> with Classifier(likelihood="multinomial") as nb:
        ...     _ = nb.learn_many(["win", "lunch"], ["spam", "ham"])
        ...     nb.classes, nb.predict_proba(["win"]).round(2).tolist()
        (['ham', 'spam'], [[0.33, 0.67]])
        """
        batch = Batch.joined(batches_of(records, None, self._engine.messages))
        raise_first(batch.untaggable())
        _, shares = self._engine.probabilities(batch)
        self._watch_the_clock()
        return shares

    def info(self, top: int = 0) -> dict[str, Any]:
        """What `stream-nb info --json` prints. Raises `UnknownModel` if nothing has made the model yet."""
        return self._engine.describe(top)

    @takes(*STORED_OPTIONS)
    def configure(self, **options: Any) -> dict[str, Any]:
        """Changes the stored feedback and scoring settings, for every process. Returns `info()`."""
        self._engine.configure(Choices.of(options))
        self._engine.finish()
        self._watch_the_clock()
        return self.info()

    def tune(self, *, freeze: bool = False, validation: Any = None) -> dict[str, Any]:
        """Tunes and refits the layer now, as `stream-nb tune` does. Returns `info()["tuning"]`.

        `validation` takes labelled record dicts or a frame. They give calibration and thresholds, and are not
        learned. A bad one raises `InvalidRecord`, and nothing changes.
        """
        items = None
        if validation is not None:
            items = Batch.joined(batches_of(validation, None, self._engine.feedback))
            raise_first(unusable(items))
        return self._engine.tune(freeze, items)

    @takes(*STORED_OPTIONS)
    def evaluate(
        self,
        records: Any,
        labels: Iterable[Any] | None = None,
        *,
        progressive: bool = False,
        label_delay: int = 0,
        step: int | None = None,
        report: str | PathLike[str] | None = None,
        errors: Errors = "raise",
        **options: Any,
    ) -> dict[str, Any]:
        """Measures the model on what `learn_many` takes, and learns nothing. `report` names an HTML file.

        Scoring `options` hold for this call. With `progressive`, a scratch model tests each record and then
        learns it. That one has this object's options and those of the call, and none of the stored model's.

        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["win a prize", "lunch at noon"], ["spam", "ham"])
        ...     nb.evaluate(["a prize", "win lunch at noon"], ["spam", "spam"])["accuracy"]
        0.5
        """
        delay = read_option("label_delay", read_whole, label_delay) if label_delay else 0
        step = None if step is None else read_option("step", read_whole, step)
        asked = {**options, "label_delay": delay or None, "step": step}
        if not progressive and (others := given(asked, ("label_delay", "step", *FEEDBACK_OPTIONS))):
            raise InvalidSetting(f"{next(iter(others))} needs progressive=True.")
        path = None if report is None else report_path(report)
        engine = self._engine
        own = engine.options
        parser = RecordParser(own.fields, own.limits) if progressive else engine.feedback
        cases, reject = _cases_of(records, labels, parser, errors)
        if progressive:
            scratch = ModelOptions(stored=own.stored.but(Choices.of(options)), limits=own.limits)
            board = runs.progressive(cases, scratch, delay=delay, step=step, reject=reject)
        else:
            board = runs.holdout(self._store, cases, self._scoring_with(options), reject)
        if not board.documents:
            raise StreamNBError("No record has content and a human label. Check label_field.")
        if path:
            earlier = {name: getattr(own.stored.values, name) for name in own.stored.names}
            method = method_sentence(self._store.model, earlier | given(asked, asked), progressive, keyword)
            page = render(board, f"Evaluation of model {self._store.model}", method, progressive=progressive)
            path.write_text(page, encoding="utf-8", errors="replace")
        return board.summary()

    @takes("drift_window", "drift_effect", *SCORING_OPTIONS)
    def drift(
        self, records: Any, *, reference: Any, errors: Errors = "raise", **options: Any
    ) -> list[dict[str, Any]]:
        """A report on each full window of `records`, against `reference`. Both take what `tag_many` takes.

        The reference stands for normal traffic, and should be messages that the model has not learned.
        """
        is_strict, chosen = raises_errors(errors), FileDriftOptions.of(options)
        engine = Engine(self._store, self._scoring_with(options), keyword)
        normal, tested = self._messages(reference, is_strict), self._messages(records, is_strict)
        return list(engine.drift(normal, tested, chosen, log.warning, "the reference"))

    def reset_baseline(self) -> dict[str, Any]:
        """Ends the drift alarms of workers and servers, and takes the traffic that follows as normal."""
        self._store.check_writable()
        return {"model": self._store.model, "ended": self._engine.reset_baseline()}

    @takes(*STORED_OPTIONS)
    def create(self, **options: Any) -> dict[str, Any]:
        """Makes an empty model, with these settings over this object's. Raises if one is in the way."""
        self._store.check_writable()
        own, chosen = self._engine.options, Choices.of(options)
        choices, untouched = own.stored.but(chosen), self._untouched()
        if untouched and self._address is None:
            start_generation(self._store, new_meta(choices.over(Settings())), replace=True)
        elif not (untouched and untouched.settings == choices.over(Settings())):
            self._engine.create_new(choices)
        self._restart(msgspec.structs.replace(own, stored=choices, scoring=own.scoring.without(chosen.names)))
        return self.info()

    def models(self, pattern: str = "*", *, attention: bool = False) -> list[dict[str, Any]]:
        """Every model in this object's store, or those that a pattern matches."""
        if attention:
            return needing_attention(self._store, models_in(self._store, pattern))
        return self._engine.models(pattern)

    def drop(self, *, forever: bool = False) -> dict[str, Any]:
        """Deletes the model for good, with its candidate and its previous one. Raises `UnknownModel`."""
        result = self._engine.drop(forever)
        self._restart(self._engine.options)
        return result

    def merge_labels(self, old: Label, new: Label) -> dict[str, Any]:
        """Renames a class, or merges it into another. Later feedback for `old` goes to `new`.

        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["refund", "invoice", "log in"], ["payments", "billing", "account"])
        ...     nb.merge_labels("payments", "billing")["documents"], nb.classes
        (2, ['account', 'billing'])
        """
        return self._engine.merge_labels(old, new)

    def prune(self, *, min_count: int | None = None, keep: int | None = None) -> dict[str, int]:
        """Drops tokens seen fewer than `min_count` times, and all but the `keep` best, for good."""
        if min_count is None and keep is None:
            raise InvalidSetting("Say what to prune: min_count, keep or both.")
        min_count = None if min_count is None else read_option("min_count", read_whole, min_count)
        keep = None if keep is None else read_option("keep", read_whole, keep)
        return self._engine.prune(min_count, keep)

    def verify(self) -> dict[str, Any]:
        """Checks the model for damage. That does not raise: `ok` is then false, and `problems` lists it."""
        problems = self._engine.verify()
        return {"model": self._store.model, "ok": not problems, "problems": problems}

    def export(self, file: str | PathLike[str]) -> dict[str, Any]:
        """Writes the model to a snapshot file, which any store can import."""
        self._engine.wait_for_tuning()
        return self._engine.export(snapshot_path(file, self._address))

    def import_(self, file: str | PathLike[str], *, replace: bool = False) -> dict[str, Any]:
        """Loads a snapshot file as the model. Its features and feedback settings then beat this object's."""
        self._store.check_writable()
        path, own = snapshot_path(file, self._address), self._engine.options
        replace = replace or (self._address is None and self._untouched() is not None)
        if not replace and self._store.model in self._store.models():
            raise StreamNBError(
                f"Model {self._store.model!r} exists in {self._store.url}. Give replace=True to replace it."
            )
        result = self._engine.import_(path, replace)
        self._restart(msgspec.structs.replace(own, stored=own.stored.only(SCORING_OPTIONS)))
        return result

    @takes(*SELECTORS)
    def records(
        self, *, awaiting: bool = False, limit: int | None = None, **selectors: Any
    ) -> Iterator[dict[str, Any]]:
        """What was learned, newest first, or what waits for a label. The store is read as you iterate."""
        return self._engine.records(_selection(selectors), awaiting, limit)

    def suggest(
        self,
        records: Any = None,
        *,
        limit: int = 20,
        random_share: float = 0.1,
        reviewer: str | None = None,
        release: Iterable[str | int] = (),
    ) -> list[dict[str, Any]]:
        """What is most worth labelling, of what `tag_many` takes, or else of the awaiting messages.

        Those are kept from other reviewers for five minutes, if you name a `reviewer`. `release` holds the
        ids that this one skips. Records that cannot be tagged are passed over.

        >>> with Classifier() as nb:
        ...     _ = nb.learn_many(["card charged twice", "cannot log in"], ["billing", "account"])
        ...     nb.suggest(["charged twice", "log my card"], limit=1, random_share=0)[0]["text"]
        'log my card'
        """
        engine, wanted = self._engine, Wanted(limit, random_share)
        if not (reviewer is None or (isinstance(reviewer, str) and reviewer)):
            raise WrongValue("reviewer", f"a name, not {shown(reviewer)}")
        skipped = [release] if isinstance(release, str | int) else list(release)
        if records is None:
            found = engine.suggest_awaiting(wanted, reviewer, skipped).records
            return [for_learning(record, engine.current()) for record in found]
        if reviewer or skipped:
            raise InvalidSetting("Only awaiting messages can be claimed. Leave out reviewer and release.")
        return engine.suggest_from(with_originals(records, engine.messages), wanted)

    def audit(self, *, limit: int = 20) -> list[dict[str, Any]]:
        """The labels that are probably wrong, likeliest first."""
        return self._engine.audit(limit).records

    def people(self) -> list[dict[str, Any]]:
        """How many labels each named person has given, and how many of those others corrected."""
        return self._engine.people()

    def log(self) -> list[dict[str, Any]]:
        """Who erased, reverted, switched, configured or dropped the model, newest first."""
        return self._engine.log()

    @property
    def token(self) -> Tokens:
        """The store's named tokens: `create(name, role, models)`, `list()` and `revoke(name)`."""
        return Tokens(self._store)

    def sample(self) -> dict[str, Any]:
        """Live accuracy and precision, from the labels on the awaiting messages that `suggest` drew."""
        return self._engine.sample()

    @takes(*SELECTORS)
    def revert(self, *, dry_run: bool = False, **selectors: Any) -> dict[str, int]:
        """Takes labels back, so that each id returns to its latest other one. Raises `NothingSelected`.

        >>> with Classifier(meta_field="agent") as nb:
        ...     _ = nb.learn("charged twice", "billing", id=1, agent="ann")
        ...     _ = nb.learn(id=1, label="spam", agent="bob")
        ...     nb.revert(where={"agent": "bob"})["restored"], nb.classes
        (1, ['billing'])
        """
        return self._engine.revert(_selection(selectors), dry_run=dry_run)

    @takes(*SELECTORS)
    def erase(self, *, dry_run: bool = False, **selectors: Any) -> dict[str, Any]:
        """Unlearns records, and removes their content from the store for good. Raises `NothingSelected`."""
        return self._engine.erase(_selection(selectors), dry_run=dry_run)

    @takes(*FEATURE_OPTIONS)
    def rebuild(
        self, *, balance: Literal["over", "under"] | None = None, partial: bool = False, **features: Any
    ) -> dict[str, Any]:
        """Makes the candidate from the ledger. Feature options that are left out stay as they are."""
        return self._engine.rebuild(Choices.of(features), balance, partial)

    def compare(
        self,
        records: Any = None,
        labels: Iterable[Any] | None = None,
        *,
        with_: str | None = None,
        errors: Errors = "raise",
    ) -> dict[str, Any]:
        """Measures this model against its candidate, or against the model that `with_` names.

        Takes what `learn_many` takes, or else holds records out of the ledger. Neither model changes.
        """
        if records is None and labels is not None:
            raise InvalidSetting("There are labels, but no texts. Give both, or neither.")
        raises_errors(errors)
        engine, reject, cases = self._engine, None, None
        other = engine.sibling(f"{self._store.name}@candidate" if with_ is None else with_)
        if records is not None:
            parser = RecordParser(engine.fields.with_those_of(other.fields), engine.options.limits)
            cases, reject = _cases_of(records, labels, parser, errors)
        return compare(self._store, other.store, cases, engine.options, reject)

    def promote(self, *, partial: bool = False) -> dict[str, Any]:
        """Catches the candidate up, and makes it the model for every process."""
        return self._engine.promote(partial)

    def rollback(self, *, partial: bool = False) -> dict[str, Any]:
        """Does the same with the previous model. The one that it replaces becomes the candidate."""
        return self._engine.rollback(partial)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for a refit that is under way, and lets the last labels move the thresholds."""
        if self._pid == os.getpid():
            self._stop_upkeep()
            self._own_engine.follow_sample(paced=False)
        if self._owns_store:
            self._store.close()
            self._was_closed = True

    def __getstate__(self) -> dict[str, Any]:
        engine, snapshots = self._engine, {}
        if self._address is None:
            engine.wait_for_tuning()  # so that the copy answers as this object will
            snapshots = pickling.snapshots_of(self._store)
            if self._was_closed and not snapshots:
                raise PicklingError("This Classifier's model was in memory, and went when it was closed.")
        return {
            "format": FORMAT,
            **pickling.sealed(self._address),
            "model": self._store.model,
            "options": pickling.plain_options(engine),
            "snapshots": snapshots,
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored model is neither contacted nor created until it is used."""
        state = upgraded_state(state)
        options = msgspec.convert(state["options"], ModelOptions, strict=False)
        self._open(pickling.unsealed(state), state["model"], options)
        pickling.restore(self._store, state["snapshots"])
        vars(self).update(state["attributes"])

    def __copy__(self) -> Self:
        """A shallow copy shares the model, even one in memory."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __repr__(self) -> str:
        return self._summary().line(type(self).__name__)

    def _repr_html_(self) -> str:
        return self._summary().html(type(self).__name__)

    def _summary(self) -> Summary:
        if not hasattr(self, "_pid"):  # a traceback shows the object whose constructor has raised
            return Summary("?", "no store", "not opened")
        summary = Summary.of(self._store, self._address is None)
        is_gone = self._address is None and self._was_closed and isinstance(summary.found, str)
        return summary._replace(found="closed") if is_gone else summary

    def _open(self, url: str | None, model: str, options: ModelOptions) -> None:
        self._store, self._address = open_store(url, model), pickling.lasting_address(url)
        self._was_closed = False
        self._start_engine(options)

    @property
    def _engine(self) -> Engine:
        # A forked child inherits a writer id, locks that may be held, and none of the threads.
        if self._pid != os.getpid():
            self._start_engine(self._own_engine.options)
        return self._own_engine

    def _start_engine(self, options: ModelOptions) -> None:
        self._own_engine = Engine(self._store, options, keyword)
        self._background: Background | None = None
        self._watched: object = None  # the model version at which `_watch_the_clock` last looked
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def _restart(self, options: ModelOptions) -> None:
        self._stop_upkeep()
        self._start_engine(options)

    def _stop_upkeep(self) -> None:
        engine = self._engine
        if self._background:
            self._background.stop()
        engine.wait_for_tuning()

    def _watch_the_clock(self) -> None:
        """Starts a thread, but only for a model whose records must also expire between calls."""
        engine = self._engine
        with self._lock:
            self._watched = engine.last_tagged_with
            if not self._background and engine.needs_idle_upkeep:
                self._background = Background(engine.keep_up_aside)
                self._background.start()
                weakref.finalize(self, self._background.stopping.set)

    def _message(self, text: Content | None, parts: dict[str, Any]) -> Item:
        parser = self._engine.messages
        return parser.parse(_object(text, parts, parser.fields))

    def _tag(self, items: Sequence[Item], top: int | None, explain: bool) -> Tagged:
        try:
            tagged = self._engine.tag(items, top=top, explain=explain)
        except UnknownModel:
            return self._engine.without_model(items)
        self._watch_the_clock()
        return tagged

    def _scoring_with(self, options: dict[str, Any]) -> ModelOptions:
        """For a scorer of its own, which sees the model as this object's would."""
        self._engine.wait_for_tuning()
        own = self._engine.options
        scoring = own.scoring.but(Choices.of(options, SCORING_OPTIONS))
        return msgspec.structs.replace(own, stored=Choices.of(options, FEATURE_OPTIONS), scoring=scoring)

    def _messages(self, records: Any, is_strict: bool) -> Iterator[Record]:
        items = map(taggable, chain.from_iterable(batches_of(records, None, self._engine.messages)))
        return (item for item in (until_a_reject(items) if is_strict else items) if isinstance(item, Record))

    def _untouched(self) -> Model | None:
        """The model, if nothing has happened to it since it was made, as by this object's constructor."""
        with suppress(UnknownModel):
            if (model := read_model(self._store)).version == 0:
                return model
        return None


# For doctest, which passes over a class that names another module as its own.
__test__ = {"Classifier": Classifier}


def _cases_of(
    records: Any, labels: Iterable[Any] | None, parser: RecordParser, errors: str
) -> tuple[Iterator[runs.Case], runs.Reject | None]:
    """Records to test a model on, and what to do with one that is rejected later."""

    def refuse(case: runs.Case, error: InvalidRecord) -> None:
        raise_first([(case.line - 1, error)])

    is_strict = raises_errors(errors)
    items = chain.from_iterable(batches_of(records, labels, parser))
    return runs.numbered(until_a_reject(items) if is_strict else items), refuse if is_strict else None


def _object(text: Content | None, parts: dict[str, Any], fields: InputFields) -> Any:
    """A text or a record, with the parts that were given as keyword arguments."""
    record = object_of(text, fields)
    if not parts or not isinstance(record, Mapping):
        return record
    names = {"label": fields.label_field, "id": "id", "ts": fields.ts_field}
    names |= {"weight": fields.weight_field} if fields.weight_field else {}
    refuse_others(parts, (*names, *CONTENT_NAMES, "label_source", "retract", *CHANGES, *fields.meta_field))
    parts = {name: value for name, value in parts.items() if value is not None}
    ids = fields.id_values(parts.pop("id")) if "id" in parts else {}
    return {**record, **ids, **{names.get(name, name): value for name, value in parts.items()}}


def _selection(selectors: Mapping[str, Any]) -> Selection:
    """An empty tuple is an empty list of values here. On the command line, it is a flag that was left out."""
    return Selection.of({name: list(v) if isinstance(v, tuple) else v for name, v in selectors.items()})
