"""The Python API."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from stream_nb.core.batch import Batch
from stream_nb.core.errors import UnknownModel, WrongValue, shown
from stream_nb.core.records import Item, Label, Prediction, Tally
from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    INPUT_OPTIONS,
    LIMIT_OPTIONS,
    SCORING_OPTIONS,
    STORED_OPTIONS,
    Choices,
    ModelOptions,
)
from stream_nb.formats.frames import batches_of, object_of
from stream_nb.maths.bayes.counts import Floats
from stream_nb.model.creation import check_settings
from stream_nb.model.state import read_model
from stream_nb.monitoring.describe import describe
from stream_nb.python.arguments import Strict, raise_first, raises_errors, refuse_others
from stream_nb.python.life_cycle import LifeCycle
from stream_nb.python.managing import Managing
from stream_nb.python.measuring import Measuring
from stream_nb.python.opened import Opened
from stream_nb.scoring.tagged import Tagged
from stream_nb.scoring.view import distinct_labels
from stream_nb.tuning.validation import unusable

_WAITS_FROM = 100  # records; a call with fewer never waits for a refit

Content = str | Mapping[str, Any]


class Classifier(Opened, LifeCycle, Managing, Measuring):
    """A model in Redis or SQLite, or without a URL in memory. Safe in threads and forked processes.

    It sees its own writes at once, and those of others within `max_staleness` seconds. `options` are the
    input, feature, feedback, scoring and limit options of the command line, under the same names. A new model
    stores them. An existing one must agree on features and feedback; scoring options then hold for this
    object only. A pickle holds the whole of a model in memory, and otherwise its URL, with any password.

    >>> with Classifier() as nb:
    ...     _ = nb.learn_many(["card was charged twice", "cannot log in"], ["billing", "account"])
    ...     nb.tag("charged twice").label
    'billing'
    """

    def __init__(
        self,
        store: str | None = None,
        model: str = "default",
        *,
        max_staleness: float = 0.1,
        cache_size: int = 100_000,
        **options: Any,
    ) -> None:
        refuse_others(options, (*STORED_OPTIONS, *INPUT_OPTIONS, *LIMIT_OPTIONS))
        options |= {"max_staleness": max_staleness, "cache_size": cache_size}
        typed = ModelOptions.of(options, stored=STORED_OPTIONS, own=SCORING_OPTIONS)
        self._open(store, model, typed)
        if store is None or typed.stored.without(SCORING_OPTIONS).names:
            if self._store.role == "current":
                self._engine.create()
            else:
                check_settings(read_model(self._store), typed.stored.without(SCORING_OPTIONS))
        if typed.stored.only(FEATURE_OPTIONS).names:
            self._engine.scorer.refresh()  # it has agreed with them now, so it will follow a `promote`

    def learn(
        self,
        text: Content | None = None,
        label: Label | None = None,
        *,
        errors: Literal["raise", "skip"] = "raise",
        **fields: Any,
    ) -> dict[str, int]:
        """Learns one text or record. `fields` are more of its fields, such as `id`, `ts` or a meta field."""
        return self.learn_many([self._object(text, {**fields, "label": label})], errors=errors)

    def learn_many(
        self, records: Any, labels: Iterable[Any] | None = None, *, errors: Literal["raise", "skip"] = "raise"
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
        if sum(tally.to_dict().values()) >= _WAITS_FROM:
            engine.keep_up()
        else:
            engine.keep_up_aside()
        self._watch_the_clock()
        return tally.to_dict(self._fields.may_skip)

    def retract(self, id: str | int, **fields: Any) -> dict[str, int]:
        """Unlearns a record. Raises `InvalidRecord` if the ledger does not have it."""
        return self.learn(id=id, retract=True, **fields)

    def tag(self, text: Content | None = None, **fields: Any) -> Prediction:
        """A bad record does not raise: its prediction has the status `rejected`."""
        engine = self._engine
        item = engine.messages.parse(self._object(text, fields))
        try:
            prediction = engine.scorer.tag_one(item)
        except UnknownModel:
            return engine.scorer.without_model([item]).predictions[0]
        if engine.scorer.model is not self._watched:
            self._watch_the_clock()
        return prediction

    def tag_many(self, records: Any, *, explain: bool = False, top: int | None = None) -> list[Prediction]:
        """Tags texts, record dicts or a frame, in order. `top` keeps only the likeliest classes."""
        if top is not None and not (isinstance(top, int) and top > 0):
            raise WrongValue("top", f"a whole number above 0, not {shown(top)}")
        batches = batches_of(records, None, self._engine.messages)
        return [prediction for batch in batches for prediction in self._tag(batch, top, explain).predictions]

    def tag_frame(self, frame: Any, *, probabilities: bool = True) -> Any:
        """Tags a pandas, Polars or Arrow frame or column. Returns a frame of that kind, row for row.

        It has the same pandas index, a column for each field of a prediction, and with `probabilities` one
        for each class, such as `probabilities.spam`.
        """
        from stream_nb.python.prediction_frames import PredictionColumns, check_frame

        check_frame(frame)
        columns = PredictionColumns(self.classes, probabilities)
        for batch in batches_of(frame, None, self._engine.messages):
            columns.add(self._tag(batch, None if probabilities else 1, explain=False))
        return columns.like(frame, self._fields)

    def explain(self, text: Content | None = None, **fields: Any) -> Prediction:
        """Like `tag`, with `explanation` filled in."""
        item = self._engine.messages.parse(self._object(text, fields))
        return self._tag([item], None, explain=True).predictions[0]

    @property
    def classes(self) -> list[Label]:
        """The labels that have records, sorted. These are the columns of `predict_proba`."""
        try:
            return distinct_labels(self._engine.scorer.current())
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
        _, shares = self._engine.scorer.probabilities(batch)
        self._watch_the_clock()
        return shares

    def info(self, top: int = 0) -> dict[str, Any]:
        """What `stream-nb info --json` prints. Raises `UnknownModel` if nothing has made the model yet."""
        return describe(self._store, top)

    def configure(self, **options: Any) -> dict[str, Any]:
        """Changes the stored feedback and scoring settings, for every process. Returns `info()`."""
        refuse_others(options, STORED_OPTIONS)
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
        tuning = self._engine.upkeep.tune_afresh(freeze, items)
        self._engine.scorer.invalidate()
        return tuning

    def _object(self, text: Content | None, fields: dict[str, Any]) -> Any:
        record = object_of(text, self._fields)
        if not fields or not isinstance(record, Mapping):
            return record
        names = {"label": self._fields.label_field, "id": self._fields.id_field, "ts": self._fields.ts_field}
        if self._fields.weight_field:
            names["weight"] = self._fields.weight_field
        others = "tokens", "counts", "numeric", "categorical", "label_source", "retract"
        refuse_others(fields, (*names, *others, *self._fields.meta_field))
        return {
            **record,
            **{names.get(name, name): value for name, value in fields.items() if value is not None},
        }

    def _tag(self, items: Sequence[Item], top: int | None, explain: bool) -> Tagged:
        scorer = self._engine.scorer
        try:
            tagged = scorer.tag(items, top=top, explain=explain)
        except UnknownModel:
            return scorer.without_model(items)
        self._watch_the_clock()
        return tagged
