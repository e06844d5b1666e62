"""Quality figures, summed one prediction at a time in memory that does not grow with their number."""

import heapq
import math
import sys
from bisect import bisect_right
from collections import Counter
from typing import Any, NamedTuple

from stream_nb.core.records import Label, Labels, LabelSet, Prediction, Record, label_key, label_text, members
from stream_nb.monitoring.statistics import mean

BINS = 15
MISTAKES = 25
_CURVE_POINTS = 80
_EXCERPT = 300
# One certain mistake, or one label that the model lacks, would make the log loss infinite.
_FLOOR = sys.float_info.epsilon
# Records are called sorted if they have under this share of the changes of label that shuffling would add,
# provided that it would add at least so many.
_SORTED_SHARE, _SORTED_EVIDENCE = 0.2, 8
# The thresholds that are tried. Finer towards 1, where the confidences of Naive Bayes crowd.
_STEPS = (
    *(n / 100 for n in range(99)),
    *(round(1 - n / 10**digits, digits) for digits in range(3, 7) for n in range(10, 1, -1)),
    0.999999,
)


class Mistake(NamedTuple):
    confidence: float
    loss: float
    line: int
    actual: str
    predicted: str
    excerpt: str


class Bin(NamedTuple):
    documents: int
    confidence: float
    accuracy: float


class Curve:
    """Hits per stretch of records. The stretches double in length whenever there are too many.

    >>> curve = Curve()
    >>> for hit in (True, False, True):
    ...     curve.add(hit)
    >>> curve.stretches()
    [(1, 1), (1, 0), (1, 1)]
    """

    def __init__(self) -> None:
        self._hits: list[int] = []
        self._length = 1
        self._seen = 0

    def add(self, hit: bool) -> None:
        if self._seen == self._length * _CURVE_POINTS:
            self._hits = [a + b for a, b in zip(self._hits[::2], self._hits[1::2], strict=True)]
            self._length *= 2
        if self._seen % self._length == 0:
            self._hits.append(0)
        self._hits[-1] += hit
        self._seen += 1

    def stretches(self) -> list[tuple[int, int]]:
        """(records, hits) in order; only the last may be shorter than the others."""
        return [(min(self._length, self._seen - i * self._length), hits) for i, hits in enumerate(self._hits)]


class Point(NamedTuple):
    """`answered` records have at least the `threshold` confidence, and make up `share` of all."""

    threshold: float
    answered: int
    share: float
    precision: float


class Thresholds:
    """What each confidence threshold would answer, and how well.

    >>> thresholds = Thresholds()
    >>> for confidence, hit in (0.995, True), (0.8, True), (0.615, False):
    ...     thresholds.add(confidence, hit)
    >>> thresholds.reaching(0.9, documents=4)
    Point(threshold=0.62, answered=2, share=0.5, precision=1.0)
    """

    def __init__(self) -> None:
        self._counts = Counter[tuple[int, bool]]()

    def add(self, confidence: float, hit: bool) -> None:
        self._counts[bisect_right(_STEPS, confidence) - 1, hit] += 1

    def points(self, documents: int) -> list[Point]:
        """From the lowest threshold up, for as long as something is answered."""
        points, answered, hits = [], 0, 0
        for step in reversed(range(len(_STEPS))):
            hits += self._counts[step, True]
            answered += self._counts[step, True] + self._counts[step, False]
            if answered:
                points.append(Point(_STEPS[step], answered, answered / documents, hits / answered))
        return points[::-1]

    def reaching(self, precision: float, documents: int) -> Point | None:
        """The lowest threshold with that precision, which is the one that answers most."""
        return next((point for point in self.points(documents) if point.precision >= precision), None)


class Scoreboard:
    """An `untrained` answer is a miss. It has no probabilities, so log loss and calibration leave it out.

    With sets of labels, a hit is the whole set, while thresholds and calibration judge each label.
    """

    def __init__(self) -> None:
        self.documents = 0
        self.skipped = 0
        self.rejected = 0
        self.learned = 0
        self.curve = Curve()
        self.thresholds = Thresholds()
        self._last_truth: str | None = None
        self._runs = 0  # of records with one label
        self._names: dict[str, str] = {}
        self._sizes: Counter[str] = Counter()  # of the true classes
        self._predicted, self._right = Counter[str](), Counter[str]()
        self._pairs: Counter[tuple[str, str | None]] = Counter()
        self._answered, self._of_sets = 0, False
        self._statuses: Counter[tuple[str, bool]] = Counter()
        self._unseen: Counter[str] = Counter()
        self._loss = 0.0
        self._bins = [[0, 0.0, 0] for _ in range(BINS)]
        self._mistakes: list[Mistake] = []

    def fits(self, labels: Labels, max_classes: int) -> bool:
        return all(len(self._names) < max_classes or label_key(one) in self._names for one in members(labels))

    def add(self, actual: Labels, prediction: Prediction, record: Record, line: int) -> None:
        """Count one answer. `actual` is spelled as the model spells it, if the model has that class."""
        chosen = members(prediction.label) if prediction.labels is None else prediction.labels
        truths, answers = ({self._name(one) for one in side} for side in (members(actual), chosen))
        truth, answer = (", ".join(sorted(names)) or "(none)" for names in (truths, answers))
        hit = truths == answers and prediction.label is not None
        self.documents += 1
        self._sizes.update(truths)
        self._predicted.update(answers)
        self._right.update(truths & answers)
        self._statuses[prediction.status, hit] += 1
        self.curve.add(hit)
        self._runs += truth != self._last_truth
        self._last_truth, self._of_sets = truth, isinstance(actual, tuple)
        if prediction.confidence is None:
            return
        self._answered += 1
        self._unseen.update(self._name(one) for one in members(actual) if one not in prediction.probabilities)
        if isinstance(actual, tuple):
            confidence, loss = self._add_labels(actual, prediction)
        else:
            self._pairs[truth, answer] += 1
            self._add_confidence(prediction.confidence, hit, prediction)
            confidence = prediction.confidence
            loss = -math.log(max(prediction.probabilities.get(actual, 0.0), _FLOOR))
        self._loss += loss
        if not hit:
            keep = heapq.heappush if len(self._mistakes) < MISTAKES else heapq.heappushpop
            keep(self._mistakes, Mistake(confidence, loss, line, truth, answer, _excerpt(record)))

    def _add_labels(self, actual: LabelSet, prediction: Prediction) -> tuple[float, float]:
        """Returns how sure the answer was of its worst decision, and its log loss over all labels."""
        shares = dict.fromkeys(actual, 0.0) | prediction.probabilities
        for label, share in shares.items():
            if share > 1 / BINS:  # the many labels that are plainly absent would hide any error
                self._add_confidence(share, label in actual, prediction)
        errors = [abs((label in actual) - share) for label, share in shares.items()]
        return max(errors), -sum(math.log(max(1 - error, _FLOOR)) for error in errors)

    def _add_confidence(self, confidence: float, hit: bool, prediction: Prediction) -> None:
        if prediction.status in ("ok", "low_confidence"):  # no threshold makes another status `ok`
            self.thresholds.add(confidence, hit)
        sums = self._bins[min(math.ceil(confidence * BINS), BINS) - 1]
        sums[0] += 1
        sums[1] += confidence
        sums[2] += hit

    @property
    def answerable(self) -> int:
        """What a threshold's share is of: the records, or with sets the labels that are at all likely."""
        return sum(one.documents for one in self.reliability()) if self._of_sets else self.documents

    @property
    def is_sorted_by_label(self) -> bool:
        """Also if only nearly so, as when a few sorted files were joined."""
        sizes = self._sizes
        if_shuffled = 1 + self.documents - sum(n * n for n in sizes.values()) / max(self.documents, 1)
        spare = if_shuffled - len(sizes)
        return (
            not self._of_sets
            and spare >= _SORTED_EVIDENCE
            and self._runs - len(sizes) < _SORTED_SHARE * spare
        )

    def mistakes(self) -> list[Mistake]:
        """The most confident ones, worst first."""
        return sorted(self._mistakes, reverse=True)

    def reliability(self) -> list[Bin]:
        """Those of the equal-width bins of confidence that hold a prediction."""
        return [Bin(int(n), confidence / n, hits / n) for n, confidence, hits in self._bins if n]

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints. A figure with nothing to average is None."""
        names = sorted(self._names.values())
        classes = self._classes(names)
        bins = self.reliability()
        right, said, true = (one.total() for one in (self._right, self._predicted, self._sizes))
        micro = {
            "micro_f1": mean(2 * right, said + true),
            "precision": mean(right, said),
            "recall": mean(right, true),
        }
        statuses = {s: self._statuses[s, True] + self._statuses[s, False] for s, _ in sorted(self._statuses)}
        return {
            "documents": self.documents,
            "accuracy": mean(sum(self._statuses[status, True] for status in statuses), self.documents),
            **(micro if self._of_sets else {}),
            "macro_f1": mean(
                sum(scores := [one["f1"] for one in classes.values() if one["documents"]]), len(scores)
            ),
            "log_loss": mean(self._loss, self._answered),
            "calibration_error": mean(
                sum(b.documents * abs(b.accuracy - b.confidence) for b in bins),
                sum(b.documents for b in bins),
            ),
            "classes": classes,
            "confusion": {
                truth: {answer: self._pairs[truth, answer] for answer in names}
                for truth in names
                if not self._of_sets
            },
            "statuses": {
                s: {"documents": n, "accuracy": self._statuses[s, True] / n} for s, n in statuses.items()
            },
            "unseen_labels": dict(self._unseen.most_common()),
            "learned": self.learned,
            "skipped": self.skipped,
            "rejected": self.rejected,
        }

    def _classes(self, names: list[str]) -> dict[str, dict[str, float]]:
        actual, predicted = self._sizes, self._predicted
        return {
            name: {
                "precision": self._right[name] / max(predicted[name], 1),
                "recall": self._right[name] / max(actual[name], 1),
                "f1": 2 * self._right[name] / (actual[name] + predicted[name]),
                "documents": actual[name],
            }
            for name in names
        }

    def _name(self, label: Label) -> str:
        return self._names.setdefault(label_key(label), label_text(label))


def _excerpt(record: Record) -> str:
    numbers = {name: f"{value:.12g}" for name, value in (record.numeric or {}).items()}
    fields = {**(record.counts or {}), **numbers, **(record.categorical or {})}
    parts = [record.text or "", *(record.tokens or ()), *(f"{name}={v}" for name, v in fields.items())]
    text = " ".join(parts).strip()
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"
