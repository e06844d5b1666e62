"""The Python API."""

import logging
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, Self

from stream_nb.errors import InvalidRecord, InvalidSetting, StreamNBError, UnknownModel
from stream_nb.frames import object_of, objects_of
from stream_nb.learning.learner import Learner, Outcome
from stream_nb.model import ledger
from stream_nb.model.describe import describe
from stream_nb.model.lifecycle import configure_model, ensure_model
from stream_nb.parsing import RecordParser
from stream_nb.records import Item, Label, Prediction, Record, Tally
from stream_nb.scoring.scorer import Scorer, rejected, untrained
from stream_nb.settings import (
    FEATURE_OPTIONS,
    FEEDBACK_OPTIONS,
    INPUT_OPTIONS,
    LIMIT_OPTIONS,
    SCORING_OPTIONS,
    InputFields,
    Limits,
    given,
)
from stream_nb.store import open_store

_BATCH = 50_000
_STORED = (*FEATURE_OPTIONS, *FEEDBACK_OPTIONS)
_log = logging.getLogger(__name__)

Content = str | Mapping[str, Any]


class Classifier:
    """A model in Redis or SQLite, or without a URL in memory. Safe to share between threads.

    It sees its own writes at once, and those of others within `max_staleness` seconds. `options` are the
    input, feature, feedback, scoring and limit options of the command line, under the same names. A new model
    stores them. An existing one must agree on features and feedback; scoring options then hold for this
    object only.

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
        _refuse_others(options, (*_STORED, *SCORING_OPTIONS, *INPUT_OPTIONS, *LIMIT_OPTIONS))
        self._options, self._fields, limits = options, InputFields.of(options), Limits.of(options)
        self._parser = RecordParser(self._fields, limits)
        self._store = open_store(store, model)
        self._learner = Learner(self._store, limits)
        self._scorer = Scorer(self._store, options, max_staleness=max_staleness, cache_size=cache_size)
        self._closed = threading.Event()
        self._upkeep: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_open = False
        if store is None or given(options, _STORED):
            self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        if self._upkeep:
            self._upkeep.join()
        self._store.close()

    def learn(
        self,
        text: Content | None = None,
        label: Label | None = None,
        *,
        errors: Literal["raise", "skip"] = "raise",
        **fields: Any,
    ) -> dict[str, int]:
        """Learns one text or record. `fields` are further fields of the record, such as `id` and `ts`."""
        return self.learn_many([self._object(text, {**fields, "label": label})], errors=errors)

    def learn_many(
        self, records: Any, labels: Iterable[Any] | None = None, *, errors: Literal["raise", "skip"] = "raise"
    ) -> dict[str, int]:
        """Learns record dicts, a pandas frame, or texts with `labels`. Returns what became of them.

        A bad record raises `InvalidRecord`, unless `errors="skip"`. Long input is committed in steps, and the
        steps before a bad record's stay learned; a note on the error says how many records that is.
        """
        if errors not in ("raise", "skip"):
            raise InvalidSetting(f"errors takes 'raise' or 'skip', not {errors!r}.")
        objects, tally = objects_of(records, labels, self._fields), Tally()
        while items := list(map(self._parser.parse, islice(objects, _BATCH))):
            tally.add(self._learn(items, errors == "raise", sum(tally.to_dict().values())))
        if self._is_open:
            self._learner.maintain()
            self._scorer.invalidate()
        return tally.to_dict()

    def retract(self, id: str | int, **fields: Any) -> dict[str, int]:
        """Unlearns a record. Raises `InvalidRecord` if the ledger does not have it."""
        return self.learn(id=id, retract=True, **fields)

    def tag(self, text: Content | None = None, **fields: Any) -> Prediction:
        """A bad record does not raise: its prediction has the status `rejected`."""
        item = self._parser.parse(self._object(text, fields))
        try:
            return self._scorer.tag_one(item)
        except UnknownModel:
            return self._without_model(item)

    def tag_many(self, records: Any, *, explain: bool = False) -> list[Prediction]:
        """Tags texts, record dicts or a pandas frame, in order."""
        return self._tag(list(map(self._parser.parse, objects_of(records, None, self._fields))), explain)

    def explain(self, text: Content | None = None, **fields: Any) -> Prediction:
        """Like `tag`, with `explanation` filled in."""
        return self._tag([self._parser.parse(self._object(text, fields))], explain=True)[0]

    def info(self, top: int = 0) -> dict[str, Any]:
        """What `stream-nb info --json` prints. Raises `UnknownModel` if nothing has made the model yet."""
        return describe(self._store, top)

    def configure(self, **options: Any) -> None:
        """Changes the stored feedback and scoring settings, for every process that uses the model."""
        _refuse_others(options, (*_STORED, *SCORING_OPTIONS))
        self._open()
        configure_model(self._store, options)
        self._options = {name: value for name, value in self._options.items() if name not in options}
        self._scorer.override(self._options)
        self._learner.maintain()
        self._keep_up()

    def _object(self, text: Content | None, fields: dict[str, Any]) -> Any:
        record = object_of(text, self._fields)
        if not fields or not isinstance(record, Mapping):
            return record
        names = {"label": self._fields.label_field, "id": self._fields.id_field, "ts": self._fields.ts_field}
        _refuse_others(
            fields, (*names, "tokens", "counts", "numeric", "categorical", "label_source", "retract")
        )
        return {
            **record,
            **{names.get(name, name): value for name, value in fields.items() if value is not None},
        }

    def _open(self) -> None:
        with self._lock:
            if not self._is_open:
                ensure_model(self._store, self._options, checked=_STORED)
                self._is_open = True

    def _learn(self, items: list[Item], strict: bool, before: int) -> Tally:
        self._open()
        try:
            return self._learner.learn(items, _Strict(before, len(items)) if strict else None).tally
        except UnknownModel:
            self._is_open = False
            raise
        finally:
            self._scorer.invalidate()
            self._keep_up()

    def _tag(self, items: Sequence[Item], explain: bool = False) -> list[Prediction]:
        try:
            return self._scorer.tag(items, explain=explain).predictions
        except UnknownModel:
            return list(map(self._without_model, items))

    def _without_model(self, item: Item) -> Prediction:
        if isinstance(item, Record) and item.has_content:
            return untrained(self._store.model, 0, item.id, None)
        return rejected(self._store.model, 0, item)

    def _keep_up(self) -> None:
        """Where records expire by age, they must also do so while nothing is being learned."""
        with self._lock:
            if self._is_open and not self._upkeep and ledger.expires_by_age(self._learner.model.settings):
                self._upkeep = threading.Thread(
                    target=_expire, args=(self._learner, self._closed), daemon=True
                )
                self._upkeep.start()
                weakref.finalize(self, self._closed.set)


class _Strict:
    """A source that stops at its first bad record, before the commit that would move past it."""

    def __init__(self, before: int, size: int) -> None:
        self._before, self._committed, self._is_batch = before, before, before + size > 1

    def set_aside(self, rejects: list[tuple[int, InvalidRecord]]) -> None:
        index, error = rejects[0]
        if self._is_batch:
            error.add_note(
                f"At index {self._before + index}. The first {self._committed} records were committed."
            )
        raise error

    def moves(self, start: int, stop: int) -> dict[str, tuple[bytes | None, bytes]]:
        return {}

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        self._committed = self._before + stop


def _expire(learner: Learner, closed: threading.Event) -> None:
    while not closed.wait(0.5):
        try:
            learner.maintain()
        except StreamNBError as error:
            _log.warning("Records could not be expired: %s", error)


def _refuse_others(options: Mapping[str, Any], known: Sequence[str]) -> None:
    if others := sorted(options.keys() - set(known)):
        raise TypeError(f"Unknown argument {others[0]!r}. Choose from: {', '.join(known)}.")
