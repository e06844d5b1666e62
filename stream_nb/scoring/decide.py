"""The one place where scores become answers: which class wins, and whether that is `ok`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from math import exp
from typing import NamedTuple

import numpy as np

from stream_nb.core.option_values import OTHER_CLASSES, MinConfidence
from stream_nb.core.records import Label, Labels, Status, label_key, label_set, label_text
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.thresholds import NEVER
from stream_nb.model.meta import Bar, Decisions
from stream_nb.model.state import Model
from stream_nb.scoring.combine import LabelScore, Score

UNTRAINED = "The model has fewer than two classes."
UNTRAINED_LABELS = "The model has no label yet that some records have and others lack."
_LEAST_TRUST = 0.2
# Each doubt, with its status and its reason. The first that applies is given.
_STATUSES, _REASONS = np.array(
    [
        ("no_evidence", "The model knows none of its words or fields."),
        ("unfamiliar", "The model knows too little of it to judge."),
        ("unfamiliar", "It is unlike the learned records of its likeliest class."),
        (
            "low_confidence",
            "No answer of this class can keep to the promised precision or false positives yet.",
        ),
        ("low_confidence", "The confidence is below the threshold for its class."),
        ("low_confidence", "Its opening points to another class than the rest of it."),
        ("ok", None),
    ],
    object,
).T


def ranked(scores: Floats, top: int | None) -> Integers:
    """Each record's best columns, the best first. Of equal ones, the first wins.

    >>> ranked(np.array([[0.2, 0.4, 0.4]]), 2).tolist()
    [[1, 2]]
    """
    if top == 1:
        return np.asarray(scores.argmax(axis=1, keepdims=True))
    return np.argsort(-scores, axis=1, kind="stable")[:, :top].copy()


class Ranking(NamedTuple):
    """Each record's likeliest classes, as places in `classes`, and their probabilities: (records, top).

    Under --multi-label, `chosen` holds the places of each record's labels, the likeliest first, and
    `threshold` is the probability from which a label is likely.
    """

    classes: Sequence[Label]
    order: Integers
    shares: Floats
    chosen: list[list[int]] | None = None
    threshold: float = 0.5

    @staticmethod
    def of(classes: Sequence[Label], shares: Floats, top: int | None = 1) -> "Ranking":
        """From all the probabilities, shape (records, classes)."""
        order = ranked(shares, top)
        return Ranking(classes, order, np.take_along_axis(shares, order, axis=1))

    @staticmethod
    def empty(records: int, of_sets: bool = False) -> "Ranking":
        chosen = [list[int]() for _ in range(records)] if of_sets else None
        return Ranking((), np.zeros((records, 0), np.int64), np.zeros((records, 0)), chosen)

    def choosing(self, shares: Floats, bars: Floats | float, threshold: float) -> "Ranking":
        """With the labels whose `shares` reach their bars."""
        records, places = np.nonzero(shares >= bars)
        places = places[np.lexsort([-shares[records, places], records])].tolist()
        ends = np.bincount(records, minlength=len(shares)).cumsum().tolist()
        return self._replace(chosen=[places[a:b] for a, b in pairwise([0, *ends])], threshold=threshold)

    def label_lists(self) -> Iterable[list[Label] | None]:
        if self.chosen is None:
            return repeat(None, len(self.order))
        return [[self.classes[at] for at in places] for places in self.chosen]

    def answers(self) -> Sequence[Labels | None]:
        """What each record would be labelled as."""
        if self.chosen is None or not self.classes:
            return self.winners()
        return [label_set(labels or ()) for labels in self.label_lists()]

    def margins(self) -> Floats | float:
        """How far each answer is from being another one."""
        if not self.classes:
            return 0.0
        if self.chosen is None:
            return self.shares[:, 0] - self.shares[:, 1]
        room = np.where(self.shares < self.threshold, self.threshold, 1 - self.threshold)
        return np.asarray((np.abs(self.shares - self.threshold) / room).min(axis=1))

    def winners(self) -> list[Label | None]:
        if not self.classes:
            return [None] * len(self.order)
        return list(np.array(self.classes, object)[self.order[:, 0]].tolist())

    def confidences(self) -> Iterable[float | None]:
        return self.shares[:, 0].tolist() if self.classes else repeat(None, len(self.order))

    def probabilities(self, spell: Callable[[Label], Label]) -> Iterator[dict[Label, float]]:
        names = np.array(list(map(spell, self.classes)), object)[self.order]
        return map(dict, map(zip, names.tolist(), self.shares.tolist()))


class Decider:
    """For one model version, under one process's settings."""

    def __init__(self, model: Model, settings: Settings, decisions: Decisions | None) -> None:
        self.labels = distinct_labels(model)
        self.familiar_from = decisions.familiar_from if decisions else None
        self._model, self._promised = model, _promised_bars(model, settings.target_precision, decisions)
        for column, _, bar in limited_classes(model, settings, decisions):
            least = NEVER if bar is None or bar.threshold is None else bar.threshold
            self._promised[column] = max(self._promised[column], least)
        self._bars = self._bars_with(settings.min_confidence)

    def decide(
        self,
        score: Score,
        familiarity: Callable[[Ranking], Floats],
        contested: Callable[[Integers], Flags | bool],
        top: int | None = None,
        min_confidence: MinConfidence | None = None,
    ) -> tuple[Ranking, list[Status], list[str | None]]:
        """`min_confidence` takes the place of the setting."""
        ranking = Ranking.of(self.labels, score.probabilities, top)
        bars = self._bars if min_confidence is None else self._bars_with(min_confidence)
        is_unfamiliar = self.familiar_from is not None and familiarity(ranking) < self.familiar_from
        winners = ranking.order[:, 0]
        is_contested = contested(winners) & (score.taught is None or ~score.taught.any(axis=1))
        is_low = bars[winners] == NEVER, ranking.shares[:, 0] < bars[winners], is_contested
        is_strange = score.trust is not None and score.trust < _LEAST_TRUST
        doubts = np.broadcast_arrays(~score.has_evidence, is_strange, is_unfamiliar, *is_low, True)
        first = np.argmax(doubts, axis=0)
        return ranking, _STATUSES[first].tolist(), _REASONS[first].tolist()

    def choose(
        self, score: LabelScore, threshold: float, top: int | None, min_confidence: MinConfidence | None
    ) -> tuple[Ranking, list[Status], list[str | None]]:
        """`decide` under --multi-label. A label is in doubt if it reaches `threshold`, but not its bar."""
        shares, bars = (
            score.probabilities,
            self._bars if min_confidence is None else self._bars_with(min_confidence),
        )
        bars = np.where(score.has_evidence[:, None], np.maximum(bars, threshold), NEVER)
        ranking = Ranking.of(self.labels, shares, top).choosing(shares, bars, threshold)
        doubts = (shares >= threshold) & (shares < bars)
        is_strange = score.trust is not None and score.trust < _LEAST_TRUST
        found = ~score.has_evidence, is_strange, False, False, doubts.any(axis=1), False, True
        first = np.argmax(np.broadcast_arrays(*found), axis=0)
        reasons = _REASONS[first].tolist()
        for at in np.flatnonzero(_STATUSES[first] == "low_confidence").tolist():
            label = label_text(self.labels[(shares[at] * doubts[at]).argmax()])
            reasons[at] = f"The label {label!r} is likely, but below its threshold."
        return ranking, _STATUSES[first].tolist(), reasons

    def decide_one(self, score: Score) -> tuple[Label, dict[Label, float], Status, str | None]:
        """`decide` for one record and without familiarity, in plain Python, which is faster for so little."""
        (logits,), (has_evidence,) = score.logits.tolist(), score.has_evidence.tolist()
        best, labels = max(logits), self.labels
        odds = [exp(logit - best) for logit in logits]
        total, order = sum(odds), sorted(range(len(odds)), key=odds.__getitem__, reverse=True)
        bar, is_strange = (
            self._bars.item(order[0]),
            score.trust is not None and score.trust.item() < _LEAST_TRUST,
        )
        first = [not has_evidence, is_strange, False, bar == NEVER, 1 / total < bar, False, True].index(True)
        return (
            labels[order[0]],
            {labels[at]: odds[at] / total for at in order},
            _STATUSES[first],
            _REASONS[first],
        )

    def bars_from(self, threshold: float) -> Floats:
        return np.maximum(self._bars, threshold)

    def _bars_with(self, min_confidence: MinConfidence) -> Floats:
        """The confidence that an answer of each class needs to be `ok`, shape (classes,)."""
        return np.maximum(self._promised, _given_bars(self._model, min_confidence))


def could_pass(score: Score | LabelScore) -> Flags:
    """Whether each answer is `ok` at some threshold."""
    return score.has_evidence if score.trust is None else score.has_evidence & (score.trust >= _LEAST_TRUST)


def distinct_labels(model: Model) -> list[Label]:
    """True and 1 are two classes, but one key in a dict."""
    clash = len(set(model.labels)) < len(model.labels)
    return [label_text(x) if clash and isinstance(x, bool) else x for x in model.labels]


def limited_classes(
    model: Model, settings: Settings, decisions: Decisions | None = None
) -> list[tuple[int, float, Bar | None]]:
    """Those that --max-false-positives names: each one's column, rate and bar, if one has been set."""
    if not settings.max_false_positives:
        return []
    columns = {key: column for column, key in enumerate(model.lineup.keys)}
    rates = sorted(settings.max_false_positives.items(), key=lambda pair: -pair[1])
    strictest = {columns.get(label_key(model.resolve(label)), -1): rate for label, rate in rates}
    bars = decisions.bars if decisions else {}
    return [(at, rate, bars.get(model.class_ids[at])) for at, rate in sorted(strictest.items()) if at >= 0]


def _given_bars(model: Model, given: MinConfidence) -> Floats:
    """Those of --min-confidence. Of two labels that were merged, the stricter counts."""
    if not isinstance(given, dict):
        return np.full(len(model.labels), given)
    named: dict[str, float] = {}
    for label, least in given.items():
        key = label_key(model.resolve(label))
        named[key] = max(named.get(key, 0.0), least)
    rest = given.get(OTHER_CLASSES, 0.0)
    return np.array([named.get(key, rest) for key in model.lineup.keys])


def _promised_bars(model: Model, target: float | None, decisions: Decisions | None) -> Floats:
    """Those of --target-precision. Nothing passes until the target can be met."""
    found = decisions.thresholds if decisions else None
    if found is None or found.threshold is None:
        return np.full(len(model.labels), NEVER if target else 0.0)
    bars = np.full(len(model.labels), found.threshold)
    for class_id, own in found.by_class.items():
        if (column := model.columns.get(class_id)) is not None:
            bars[column] = max(bars[column], NEVER if own is None else own)
    return bars
