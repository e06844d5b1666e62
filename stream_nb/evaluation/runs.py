"""The two ways to evaluate: against a stored model, or test-then-train on a scratch one."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from stream_nb.core.errors import InvalidRecord, InvalidSetting, Skipped, StreamNBError, flag
from stream_nb.core.records import Item, Label, Prediction, Record
from stream_nb.core.settings import Limits, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.evaluation.scoreboard import Scoreboard
from stream_nb.learning.classes import check_allowed
from stream_nb.model.state import Model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.store.protocol import Store

BATCH = 2_000
# A commit costs as much as dozens of records, and a model that lacks its last 0.2% answers much the same.
_HELD_PER_STEP = 500
SORTED_NOTICE = (
    "The records are sorted by label, or nearly so. The model met one class at a time, so these figures say "
    "little about live traffic. Put the records in time order, or shuffle them."
)

log = logging.getLogger(__name__)


class Case(NamedTuple):
    """A record, its line, and whatever the caller needs to report it if it is rejected."""

    item: Item
    line: int
    origin: Any = None


Reject = Callable[[Case, InvalidRecord], None]


def numbered(items: Iterable[Item]) -> Iterator[Case]:
    return (Case(item, line) for line, item in enumerate(items, 1))


def holdout(
    store: Store, cases: Iterable[Case], options: ModelOptions, reject: Reject | None = None
) -> Scoreboard:
    """Test the stored model, and change nothing. `options` may override its scoring."""
    scorer = Scorer(store, options)
    if not scorer.refresh().trained:
        raise StreamNBError(
            f"Model {store.model!r} has under two classes. Learn some more, or use --progressive."
        )
    examiner, stream = Examiner(scorer, options.limits, reject), iter(cases)
    while batch := list(islice(stream, BATCH)):
        examiner.test(batch)
    return examiner.board


def progressive(
    cases: Iterable[Case],
    options: ModelOptions,
    *,
    delay: int = 0,
    step: int | None = None,
    reject: Reject | None = None,
) -> Scoreboard:
    """Test each record, then learn it, on a model in memory that `options` describe.

    `step` records are tested at a time, and a record is learned once `delay` more have been tested. By
    default the step is one record for each 500 that the model holds, and at least one.

    >>> records = [Record(text, text) for text in "a b a b a b".split()]
    >>> progressive(numbered(records), ModelOptions()).summary()["statuses"]
    {'ok': {'documents': 4, 'accuracy': 1.0}, 'untrained': {'documents': 2, 'accuracy': 0.0}}
    """
    for name in ("forget_after", "remember"):
        if isinstance(span := getattr(options.stored.values, name), str) and span != "all":
            raise InvalidSetting(
                f"With --progressive, {flag(name)} takes a number of records: a replay does not take the "
                "time that the records took to arrive."
            )
    with open_store(None, "scratch") as store:
        engine = Engine(store, options)
        engine.create()
        examiner = Examiner(engine.scorer, options.limits, reject)
        waiting, stream = deque[Case](), iter(cases)
        while batch := list(islice(stream, step or max(engine.model.records // _HELD_PER_STEP, 1))):
            waiting.extend(examiner.test(batch))
            if due := [waiting.popleft() for _ in range(len(waiting) - delay)]:
                for index, error in engine.learn([case.item for case in due]).rejects:
                    examiner.refuse(due[index], error)
                engine.keep_up()
    if examiner.board.is_sorted_by_label:
        log.warning(SORTED_NOTICE)
    return examiner.board


class Examiner:
    """Decides which cases are tested, skipped or rejected. `on_answer` is told of each one that is tested."""

    def __init__(
        self,
        scorer: Scorer,
        limits: Limits,
        reject: Reject | None,
        on_answer: Callable[[Record, Label, Prediction], object] = lambda record, truth, prediction: None,
    ) -> None:
        self.board = Scoreboard()
        self._scorer = scorer
        self._max_classes = limits.max_classes
        self._reject, self._on_answer = reject, on_answer

    def test(self, cases: list[Case]) -> list[Case]:
        """Score the cases that have content and a human label. Returns all that were not rejected."""
        tagged = self._scorer.tag([case.item for case in cases], keep=False)
        model, rejects, kept = self._scorer.model, dict(tagged.rejects), []
        assert model is not None
        for index, (case, prediction) in enumerate(zip(cases, tagged.predictions, strict=True)):
            record = case.item
            if isinstance(record, Skipped):
                self.board.skipped += 1
                continue
            if isinstance(record, InvalidRecord):
                self.board.rejected += 1  # whoever parsed it has reported it
                continue
            if record.retract or record.auto or _labels_by_id(record):
                self.board.skipped += 1
                kept.append(case)
                continue
            try:
                truth = self._truth(model, record, rejects.get(index))
                self.board.add(truth, prediction, record, case.line)
                self._on_answer(record, truth, prediction)
                kept.append(case)
            except InvalidRecord as error:
                self.refuse(case, error)
        return kept

    def _truth(self, model: Model, record: Record, untaggable: InvalidRecord | None) -> Label:
        if record.label is None:
            raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
        if untaggable:
            raise untaggable
        check_allowed(model, label := model.resolve(record.label))
        if not self.board.fits(label, self._max_classes):
            message = f"The labels make over {self._max_classes} classes."
            raise InvalidRecord("max_classes", message, "label", "max_classes")
        return label

    def refuse(self, case: Case, error: InvalidRecord) -> None:
        self.board.rejected += 1
        if self._reject:
            self._reject(case, error)


def _labels_by_id(record: Record) -> bool:
    return record.id is not None and record.label is not None and not record.has_content
