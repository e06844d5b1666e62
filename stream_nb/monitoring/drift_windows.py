"""A sliding window, the reference that it is compared with, and the alarms between them. No I/O, no clock.

Rows enter the window. Those that leave it join the reference until that is full, so the two never overlap.
The fields of these structs are stored as JSON with the model, and belong to the storage format.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import msgspec

from stream_nb.monitoring.statistics import RISE, Moments, class_scores, error_score, oov_score
from stream_nb.settings import RawOptions

Observation = tuple[str, int, int]  # predicted class, tokens, unknown tokens
Verdict = tuple[str, str]  # predicted class, actual class
Row = TypeVar("Row", Observation, Verdict)
W = TypeVar("W", bound="DriftWindow[Any]")
Scores = dict[str, float]  # by cause

DEFAULT_WINDOW = 500
DEFAULT_EFFECT = 0.15
LEAST_SAMPLE = 30
# A cause raises an alarm at a score of 1, and holds it down to a lower one so that noise cannot make it flap.
# The firm hold must be earned by outlasting the rows that raised the alarm, or every fluke would linger.
LOOSE_HOLD, FIRM_HOLD = 0.7, 0.25
KEPT_WORDS = 200


class DriftOptions(msgspec.Struct, frozen=True):
    """What a process was told. An option that is None is adopted from the store."""

    window: int | None = None
    baseline: int | None = None
    effect: float | None = None

    @classmethod
    def of(cls, options: RawOptions) -> Self:
        return cls(*(options.get(f"drift_{name}") for name in cls.__struct_fields__))

    def applied_to(self, drift: "W") -> "W":
        return msgspec.structs.replace(
            drift,
            size=self.window or drift.size,
            baseline=self.baseline or drift.baseline,
            effect=self.effect or drift.effect,
        )


class Alarm(msgspec.Struct):
    """`rows` counts those that have entered the window since it began."""

    since: float
    causes: list[str]
    rows: int = 0


class Refit(NamedTuple):
    """What a refit, which `name` tells from others, did to each class's share of the same messages."""

    name: str
    shifts: dict[str, float]


class DriftWindow(msgspec.Struct, Generic[Row]):
    """What `Traffic` and `Feedback` share. `baseline` is the size at which the reference is full."""

    NOTE: ClassVar[str]
    SIGNALS: ClassVar[tuple[str, ...]]
    WINDOWS_IN_REFERENCE: ClassVar[int]

    format: int = 1
    size: int = DEFAULT_WINDOW
    baseline: int | None = None
    effect: float = DEFAULT_EFFECT
    updated_at: float | None = None
    window: list[Row] = []
    referenced: int = 0
    alarms: dict[str, Alarm] = {}

    @property
    def reference_size(self) -> int:
        return max(self.baseline or self.WINDOWS_IN_REFERENCE * self.size, LEAST_SAMPLE)

    @property
    def missing(self) -> int:
        return max(self.reference_size - self.referenced, 0)

    def add(self, rows: Sequence[Row], now: float) -> None:
        """Slide the window over `rows`, testing at least once a window."""
        for start in range(0, len(rows), self.size):
            entering = rows[start : start + self.size]
            self.window += entering
            left, self.window = self.window[: -self.size], self.window[-self.size :]
            # Traffic that raised an alarm must not become the norm by itself.
            if not self.alarms:
                self._retire(left)
            self._update_alarms(len(entering), now)
            self.updated_at = now

    def refer(self, rows: Sequence[Row]) -> None:
        """Add `rows` to the reference."""
        self.referenced += len(rows)

    def rename(self, resolve: Callable[[str], str]) -> None:
        """Follow classes that were merged or renamed, which is no change in the traffic."""
        raise NotImplementedError

    def absorb(self, rows: Sequence[Row], counts: Mapping[str, int], seen: int, now: float) -> None:
        """Take in `rows`, with what was counted over the `seen` records of which they are a part."""
        raise NotImplementedError

    def scores(self) -> dict[str, Scores]:
        """By signal. A signal with insufficient data is left out."""
        enough = max(min(self.size, self.reference_size), LEAST_SAMPLE)
        return self._scores() if len(self.window) >= LEAST_SAMPLE and self.referenced >= enough else {}

    def signals(self) -> dict[str, dict[str, Any]]:
        """Each signal's state and score, and the time at which its alarm began."""
        scores = self.scores()
        return {
            name: {
                "state": "drift" if alarm else "stable" if name in scores else "insufficient_data",
                "score": max(scores[name].values()) if name in scores else 0.0,
                "since": alarm.since if alarm else None,
            }
            for name in self.SIGNALS
            for alarm in [self.alarms.get(name)]
        }

    def _scores(self) -> dict[str, Scores]:
        raise NotImplementedError

    def _retire(self, rows: Sequence[Row]) -> None:
        if self.missing:
            self.refer(rows[: self.missing])

    def _update_alarms(self, entered: int, now: float) -> None:
        for alarm in self.alarms.values():
            alarm.rows += entered
        for name, scores in self.scores().items():
            alarm = self.alarms.pop(name, Alarm(now, []))
            held, hold = set(alarm.causes), FIRM_HOLD if alarm.rows > self.size else LOOSE_HOLD
            alarm.causes = [c for c, score in scores.items() if score >= (hold if c in held else 1)]
            if alarm.causes:
                self.alarms[name] = alarm


class Served(msgspec.Struct, frozen=True):
    """A summary of tagged messages. `rates` covers those that have tokens."""

    classes: dict[str, int] = {}
    tokens: int = 0
    unknown: int = 0
    rates: Moments = Moments()

    def plus(self, rows: Sequence[Observation]) -> "Served":
        return Served(
            dict(Counter(self.classes) + Counter(row[0] for row in rows)),
            self.tokens + sum(row[1] for row in rows),
            self.unknown + sum(row[2] for row in rows),
            self.rates + Moments.of([unknown / tokens for _, tokens, unknown in rows if tokens]),
        )

    @property
    def oov_rate(self) -> float | None:
        return self.unknown / self.tokens if self.tokens else None


class Traffic(DriftWindow[Observation]):
    """Tagged messages. `new_words` holds the share of recent messages that have each unknown word."""

    NOTE = "drift.traffic"
    SIGNALS = ("class_ratio", "oov")
    WINDOWS_IN_REFERENCE = 10

    reference: Served = Served()
    new_words: dict[str, float] = {}
    refit: str | None = None  # the last that moved the reference

    @property
    def recent(self) -> Served:
        return Served().plus(self.window)

    def refer(self, rows: Sequence[Observation]) -> None:
        super().refer(rows)
        self.reference = self.reference.plus(rows)

    def rename(self, resolve: Callable[[str], str]) -> None:
        self.window = [(resolve(label), tokens, unknown) for label, tokens, unknown in self.window]
        classes = _renamed(self.reference.classes, resolve)
        self.reference = msgspec.structs.replace(self.reference, classes=classes)

    def follow(self, refit: Refit) -> None:
        """Move the reference as the answers have moved, and drop the old model's from the window."""
        if refit.name != self.refit:
            classes = Counter(self.reference.classes)
            classes.update({label: round(shift * self.referenced) for label, shift in refit.shifts.items()})
            self.reference = msgspec.structs.replace(self.reference, classes=dict(+classes))
            self.window, self.refit = [], refit.name

    def absorb(self, rows: Sequence[Observation], counts: Mapping[str, int], seen: int, now: float) -> None:
        self.add(rows, now)
        weight = min(seen / len(self.window), 1.0)
        shares = {word: share * (1 - weight) for word, share in self.new_words.items()}
        for word, messages in counts.items():
            shares[word] = shares.get(word, 0.0) + weight * messages / seen
        ranked = sorted(shares.items(), key=lambda pair: (-pair[1], pair[0]))[:KEPT_WORDS]
        # Under half a message of the window, a word has most likely left it.
        self.new_words = {word: share for word, share in ranked if share * len(self.window) >= 0.5}

    def _scores(self) -> dict[str, Scores]:
        recent = self.recent
        scores = {"class_ratio": class_scores(self.reference.classes, recent.classes, self.effect)}
        if min(self.reference.rates.count, recent.rates.count) >= LEAST_SAMPLE:
            scores["oov"] = {RISE: oov_score(self.reference.rates, recent.rates, self.effect)}
        return scores


class Feedback(DriftWindow[Verdict]):
    """Predictions beside the labels that people gave. `labelled` counts recent labels, oldest lot first."""

    NOTE = "drift.feedback"
    SIGNALS = ("error",)
    # Labels are far scarcer than messages.
    WINDOWS_IN_REFERENCE = 2

    reference_errors: int = 0
    trial: int = 0
    trial_errors: int = 0
    improving: bool = False
    labelled: list[dict[str, int]] = []

    @property
    def errors(self) -> int:
        return _errors(self.window)

    def refer(self, rows: Sequence[Verdict]) -> None:
        super().refer(rows)
        self.reference_errors += _errors(rows)

    def rename(self, resolve: Callable[[str], str]) -> None:
        self.window = [(resolve(predicted), resolve(actual)) for predicted, actual in self.window]
        self.labelled = [_renamed(lot, resolve) for lot in self.labelled]

    def absorb(self, rows: Sequence[Verdict], counts: Mapping[str, int], seen: int, now: float) -> None:
        self.add(rows, now)
        if counts:
            self.labelled.append(dict(counts))
            total = sum(sum(lot.values()) for lot in self.labelled)
            while (total := total - sum(self.labelled[0].values())) >= self.size:
                del self.labelled[0]

    def _retire(self, rows: Sequence[Verdict]) -> None:
        """Lower the reference as the model learns, or its beginner's mistakes would hide every later fall.

        Once the reference is full, rows gather in trials of its size. A trial that is clearly better may be
        a lucky one, so it is the trial after it that takes over.
        """
        if self.missing:
            super()._retire(rows)
            return
        self.trial += len(rows)
        self.trial_errors += _errors(rows)
        if self.trial < self.reference_size:
            return
        gain = error_score(self.trial_errors, self.trial, self.reference_errors, self.referenced, self.effect)
        if self.improving and gain > FIRM_HOLD:
            self.referenced, self.reference_errors = self.trial, self.trial_errors
            self.improving = False
        else:
            self.improving = gain >= 1
        self.trial = self.trial_errors = 0

    def _scores(self) -> dict[str, Scores]:
        score = error_score(
            self.reference_errors, self.referenced, self.errors, len(self.window), self.effect
        )
        return {"error": {RISE: score}}


def _errors(rows: Iterable[Verdict]) -> int:
    return sum(predicted != actual for predicted, actual in rows)


def _renamed(counts: Mapping[str, int], resolve: Callable[[str], str]) -> dict[str, int]:
    renamed = Counter[str]()
    for label, count in counts.items():
        renamed[resolve(label)] += count
    return dict(renamed)
