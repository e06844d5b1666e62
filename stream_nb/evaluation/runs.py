"""The two ways to evaluate: against a stored model, or test-then-train on a scratch one."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from stream_nb.core.errors import InvalidRecord, InvalidSetting, Skipped, StreamNBError, flag
from stream_nb.core.records import Item, Labels, Record
from stream_nb.core.settings import Limits, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.evaluation.scoreboard import Scoreboard
from stream_nb.learning.classes import as_taken_by, check_allowed
from stream_nb.model.state import Model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from stream_nb.tuning.learned import Learned

BATCH = 2_000
# A commit costs as much as dozens of records, and a model that lacks its last 0.2% answers much the same.
_HELD_PER_STEP = 500
SORTED_NOTICE = (
    "The records are sorted by label, or nearly so. The model met one class at a time, so these figures say "
    "little about live traffic. Put the records in time order, or shuffle them."
)
LEARNED_NOTICE = "Left out of the figures, as {who} has learned them: {records:,}."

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
    """Test the stored model on the records that it has not learned. `options` may override its scoring."""
    scorer, stream = Engine(store, options).scorer, iter(cases)
    if not (model := scorer.refresh()).trained:
        raise StreamNBError(
            f"Model {store.model!r} has under two classes. Learn some more, or use --progressive."
        )
    examiner = Examiner(scorer, options.limits, reject, learned := Learned(store, model))
    while batch := list(islice(stream, BATCH)):
        examiner.test(batch)
    if learned.has_all:
        raise StreamNBError(
            f"Model {store.model!r} has learned all {learned.found + examiner.board.documents:,} of these "
            "records, so they cannot test it. Give records that it has not learned, or use --progressive."
        )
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
    default the step is one record for each 500 that the model holds, and at least one. Forgetting by
    age goes by the records' dates.

    >>> records = [Record(text, text) for text in "a b a b a b".split()]
    >>> progressive(numbered(records), ModelOptions()).summary()["statuses"]
    {'ok': {'documents': 4, 'accuracy': 1.0}, 'untrained': {'documents': 2, 'accuracy': 0.0}}
    """
    settings, clock = options.stored.values, _Clock()
    if isinstance(settings.remember, str) and settings.remember != "all":
        raise InvalidSetting(
            f"With --progressive, {flag('remember')} takes a number of records: a replay does not take the "
            "time that the records took to arrive."
        )
    with open_store(None, "scratch") as store:
        engine = Engine(store, options, clock=lambda: clock.now)
        engine.create()
        examiner = Examiner(engine.scorer, options.limits, reject)
        waiting, stream = deque[Case](), iter(cases)
        while batch := list(islice(stream, step or max(engine.model.records // _HELD_PER_STEP, 1))):
            if isinstance(settings.forget_after, str):
                batch = clock.dated(batch)
            engine.keep_up()
            waiting.extend(examiner.test(batch))
            if due := [waiting.popleft() for _ in range(len(waiting) - delay)]:
                for index, error in engine.learn([case.item for case in due]).rejects:
                    examiner.refuse(due[index], error)
    if examiner.board.is_sorted_by_label:
        log.warning(SORTED_NOTICE)
    return examiner.board


class _Clock:
    """The time of a replay. It may step back, so that one wrong date does not empty the model for good."""

    def __init__(self) -> None:
        self.now: int | None = None
        self._last: int | None = None

    def dated(self, cases: list[Case]) -> list[Case]:
        """Sets the time to the first one's. A record without a date gets that of the record before it."""
        dated, dates = [], []
        for case in cases:
            if isinstance(record := case.item, Record):
                self._last = self._last if record.ts is None else record.ts
                if self._last is None:
                    raise InvalidSetting(
                        f"Forgetting by age takes dated records, and the first, at line {case.line}, "
                        "has no date. Check --ts-field, or give --forget-after a number of records."
                    )
                case = case._replace(item=replace(record, ts=self._last))
                dates.append(self._last)
            dated.append(case)
        if dates:  # A record that is dated in the future ages from now, as it does in a live model.
            self.now = min(max(dates[0], 1), time.time_ns() // 1000)
        return dated


class Examiner:
    """Decides which cases are tested, skipped or rejected. `answered` holds those of the last `test`."""

    def __init__(
        self, scorer: Scorer, limits: Limits, reject: Reject | None, learned: Learned | None = None
    ) -> None:
        self.board = Scoreboard()
        self._scorer, self._learned = scorer, learned
        self._max_classes = limits.max_classes
        self._reject = reject
        self.answered: list[tuple[Record, Labels, Labels | None]] = []  # with the truth, and the answer

    def test(self, cases: list[Case]) -> list[Case]:
        """Score the cases that have content and a human label. Returns all that were not rejected."""
        tagged = self._scorer.tag([case.item for case in cases])
        model, rejects, kept = self._scorer.model, dict(tagged.rejects), []
        assert model is not None
        self.answered.clear()
        answers = zip(cases, tagged.predictions, tagged.bags(), tagged.answers, strict=True)
        for index, (case, prediction, bag, answer) in enumerate(answers):
            record = case.item
            if isinstance(record, Skipped):
                self.board.skipped += 1
                continue
            if isinstance(record, InvalidRecord):
                self.board.rejected += 1  # whoever parsed it has reported it
                continue
            if record.retract or record.auto or record.change or _labels_by_id(record):
                self.board.skipped += 1
                kept.append(case)
                continue
            try:
                truth = self._truth(model, record, rejects.get(index))
                if self._learned and self._learned.has(record.id, bag):
                    self.board.learned += 1
                else:
                    self.board.add(truth, prediction, record, case.line)
                    self.answered.append((record, truth, answer))
                kept.append(case)
            except InvalidRecord as error:
                self.refuse(case, error)
        return kept

    def _truth(self, model: Model, record: Record, untaggable: InvalidRecord | None) -> Labels:
        if record.label is None:
            raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
        if untaggable:
            raise untaggable
        check_allowed(model, label := model.resolve(as_taken_by(model, record.label)))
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
