"""Setting thresholds from answers whose truth is known. It only reads.

Labels on the random sample of served messages come first, then validation records, then held-out ones.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_nb.core.records import label_key
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.false_positives import lowest_within, records_needed
from stream_nb.maths.bayes.thresholds import NEVER, cutoff, falls_short, lowest_threshold, stricter_classes
from stream_nb.model import random_sample
from stream_nb.model.catalogue import VALIDATION
from stream_nb.model.meta import (
    Bar,
    Decisions,
    Source,
    Thresholds,
    Validation,
    decision_terms,
    scale_of,
    validation_of,
)
from stream_nb.model.state import Model
from stream_nb.scoring.decide import limited_classes
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import Store
from stream_nb.tuning.results import HeldScores

LEAST = 100  # answers from one source; fewer say too little about a threshold
_SAMPLE_LASTS = 30 * 86_400 * 10**6  # microseconds; older answers came from another model and other traffic
_TO_LOOSEN = 2  # standard errors by which the sample must pass the target, to lower a threshold
_SPEAKS_FOR_A_CLASS = 50  # sampled answers of one class, from which its tuned threshold no longer holds
SAMPLE_SHARE = 0.05  # of a core, which looking at the sample may take


class Checked(NamedTuple):
    """Answers, and whether they were right. Each array has an entry for each.

    Under --multi-label an entry is one label of one record. One that is not likely has the class id 0.
    """

    confidences: Floats
    class_ids: Integers  # as answered
    right: Flags
    could_pass: Flags  # False if the answer is not `ok` at any threshold
    familiarity: Floats  # NaN if it was not measured
    is_ordinary: Flags  # whether the model has the true class
    true_ids: Integers  # 0 where the model lacks it
    records: Integers  # a number that the entries of one record share

    @staticmethod
    def of_labels(
        class_ids: Integers, shares: Floats, threshold: float, truth: Flags, could_pass: Flags
    ) -> "Checked":
        """From arrays of shape (records, labels): each record's likeliest, likely and true labels."""
        is_likely = shares >= threshold
        at = np.nonzero(is_likely | truth | (shares == shares.max(axis=1, keepdims=True)) & (shares > 0))
        ids, likely, right = class_ids[at[1]], is_likely[at], truth[at]
        unmeasured, ordinary = np.full(len(ids), np.nan), np.ones(len(ids), bool)
        answers = shares[at], ids * likely, right, likely & could_pass[at[0]]
        return Checked(*answers, unmeasured, ordinary, ids * right, at[0])

    @property
    def size(self) -> int:
        """In records."""
        return len(np.unique(self.records))

    def newest(self, count: int) -> "Checked":
        return Checked._make(column[-count:] for column in self)


class _StoredColumns(msgspec.Struct, array_like=True):
    confidences: list[float]
    class_ids: list[int]
    right: list[bool]
    could_pass: list[bool]
    familiarity: list[float]
    is_ordinary: list[bool]
    true_ids: list[int] = []  # format 2 stored neither these nor the next
    records: list[int] = []


def decide(
    store: Store,
    model: Model,
    settings: Settings,
    held: Callable[[], HeldScores | None],
    validated: Checked | None = None,
) -> Decisions:
    """Under `model.meta`. `held` is called only if there are no validation answers, given or stored."""
    source: Source = "validation"
    checked = validated or _validated(store, validation_of(settings, model.meta))
    if checked is None:
        source, checked = "held_out", _of_held(model, held())
    decisions = Decisions(terms=decision_terms(settings, model.meta))
    if checked is None:
        return with_sample(store, model, settings, decisions)
    ordinary = checked.familiarity[checked.could_pass & checked.is_ordinary]
    if settings.unfamiliar and len(ordinary):
        least = cutoff(ordinary, settings.unfamiliar)
        decisions = replace(decisions, familiar_from=least)
        checked = checked._replace(could_pass=checked.could_pass & ~(checked.familiarity < least))
    limited = [(model.class_ids[column], rate) for column, rate, _ in limited_classes(model, settings)]
    decisions = replace(decisions, bars={one: _bar(source, checked, one, rate) for one, rate in limited})
    if target := settings.target_precision:
        decisions = replace(decisions, tuned=_tuned(source, checked, target))
    return with_sample(store, model, settings, decisions)


def with_sample(store: Store, model: Model, settings: Settings, decisions: Decisions) -> Decisions:
    """With what the random sample says now. Its confidences are those that the stored settings gave."""
    target, tuned = settings.target_precision, decisions.tuned
    is_comparable = scale_of(settings) == scale_of(model.settings) and not settings.multi_label
    if not (target and is_comparable) or (checked := _of_sample(store, model)) is None:
        return replace(decisions, sampled=None)
    checked = _since_a_turn(checked, target)
    threshold, inherited = _lowest(checked, target), {}
    if tuned and tuned.threshold is not None:
        answered = checked.right[_passing(checked, tuned.threshold, {})]
        if threshold == NEVER and len(answered) < LEAST and not falls_short(answered, target):
            return replace(decisions, sampled=None)  # too few to show that the target is met, or missed
        # The sample is small, and a lucky one must not break the promise.
        threshold = max(threshold, min(tuned.threshold, _lowest(checked, target, margin=_TO_LOOSEN)))
        inherited = {
            class_id: NEVER if own is None else own
            for class_id, own in tuned.by_class.items()
            if np.count_nonzero(checked.class_ids == class_id) < _SPEAKS_FOR_A_CLASS
        }
    return replace(decisions, sampled=_thresholds("sample", checked, target, threshold, inherited))


def _bar(source: Source, checked: Checked, class_id: int, rate: float) -> Bar:
    is_own, answered = checked.true_ids == class_id, checked.could_pass & (checked.class_ids == class_id)
    if (others := checked.size - int(is_own.sum())) < records_needed(rate):
        return Bar(source=source, others=others, threshold=None)
    some = checked.could_pass
    answers = checked.confidences[some], checked.right[some], answered[some]
    least, noise = lowest_within(rate, *answers, others, doubts_labels=source == "held_out")
    found = answered & is_own & (checked.confidences >= least)
    return Bar(
        source=source,
        others=others,
        threshold=None if least == NEVER else least,
        expected_recall=float(found.sum() / is_own.sum()) if is_own.any() else None,
        wrong_labels=noise,
    )


def _tuned(source: Source, checked: Checked, target: float) -> Thresholds:
    """Once the weak classes are held back, the others need no longer make up for them."""
    threshold = _lowest(checked, target)
    stricter = _stricter(checked, target, threshold)
    rest = checked._replace(could_pass=_passing(checked, 0.0, stricter))
    return _thresholds(source, checked, target, min(threshold, _lowest(rest, target)), stricter)


def _passing(checked: Checked, threshold: float, by_class: Mapping[int, float]) -> Flags:
    bars = np.array([by_class.get(class_id, threshold) for class_id in checked.class_ids.tolist()])
    return checked.could_pass & (checked.confidences >= bars)


def _stricter(checked: Checked, target: float, threshold: float) -> dict[int, float]:
    some = checked.could_pass
    answers = checked.confidences[some], checked.class_ids[some], checked.right[some]
    return stricter_classes(*answers, target, threshold)


def _lowest(checked: Checked, target: float, **options: float) -> float:
    some = checked.could_pass
    return lowest_threshold(checked.confidences[some], checked.right[some], target, **options)


def _thresholds(
    source: Source, checked: Checked, target: float, threshold: float, inherited: Mapping[int, float]
) -> Thresholds:
    """The classes of `inherited` keep those thresholds, unless they call for stricter ones."""
    by_class = _stricter(checked, target, threshold)
    for class_id, own in inherited.items():
        if own > by_class.get(class_id, threshold):
            by_class[class_id] = own
    passes = _passing(checked, threshold, by_class)
    if not passes.any():
        return Thresholds(source=source, records=checked.size, threshold=None)
    return Thresholds(
        source=source,
        records=checked.size,
        threshold=threshold,
        by_class={class_id: None if own == NEVER else own for class_id, own in by_class.items()},
        expected_precision=float(checked.right[passes].mean()),
        share_answered=1 - len(np.unique(checked.records[~passes & (checked.class_ids > 0)])) / checked.size,
    )


def _since_a_turn(checked: Checked, target: float) -> Checked:
    """Without the older answers, if the newest fall short at the threshold that all of them would set."""
    size = len(checked.right)
    while (size := size * 2 // 3) >= LEAST:
        newest = checked.newest(size)
        passes = _passing(newest, _lowest(checked, target), {})
        if falls_short(newest.right[passes], target):
            checked = newest
    return checked


def _of_held(model: Model, held: HeldScores | None) -> Checked | None:
    if held is None or len(held.keys) < LEAST:
        return None
    class_ids = _class_ids(model, list(map(label_key, held.labels)))
    if held.ranking.chosen is not None:
        return Checked.of_labels(
            class_ids, held.probabilities, held.ranking.threshold, held.truth, held.has_evidence
        )
    winners, classes = held.ranking.order[:, 0], held.truth.argmax(axis=1)
    return Checked(
        held.ranking.shares[:, 0],
        class_ids[winners],
        winners == classes,
        held.has_evidence,
        np.full(len(winners), np.nan) if held.familiarity is None else held.familiarity,
        np.ones(len(winners), bool),
        class_ids[classes],
        np.arange(len(winners)),
    )


def _of_sample(store: Store, model: Model) -> Checked | None:
    if len(judged := random_sample.judged(store, model)) < LEAST:
        return None
    since = max(model.meta.rescaled_at, store.read({}, model.head.cursor).now - _SAMPLE_LASTS)
    judged = [one for one in judged if one.confidence is not None and one.drawn_at >= since]
    if len(judged) < LEAST:
        return None
    return Checked(
        np.array([one.confidence for one in judged]),
        _class_ids(model, [label_key(one.served) for one in judged]),
        np.array([label_key(one.served) == label_key(one.actual) for one in judged]),
        np.array([one.status in ("ok", "low_confidence") for one in judged]),
        np.full(len(judged), np.nan),
        np.ones(len(judged), bool),
        _class_ids(model, [label_key(one.actual) for one in judged]),
        np.arange(len(judged)),
    )


def _validated(store: Store, validation: Validation | None) -> Checked | None:
    note = VALIDATION.read(store) if validation else None
    if not (validation and note and note[0] == validation.at):
        return None
    with decoding(VALIDATION.what):
        stored = msgspec.convert(note[1], _StoredColumns)
        stored.true_ids = stored.true_ids or np.multiply(stored.class_ids, stored.right).tolist()
        stored.records = stored.records or list(range(len(stored.right)))
        return Checked._make(map(np.array, msgspec.structs.astuple(stored)))


def _class_ids(model: Model, keys: list[str]) -> Integers:
    """0, which no class has, for a label that has gone."""
    ids = dict(zip(map(label_key, model.labels), model.class_ids, strict=True))
    return np.array([ids.get(key, 0) for key in keys], np.int64)
