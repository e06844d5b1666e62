"""The drift windows of tagged messages and of labels, each with a reference and alarms. No I/O, no clock.

Rows enter the window. Those that leave it join the reference until that is full, so the two never overlap.
The fields of these structs are stored as JSON with the model, and belong to the storage format.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import msgspec

from stream_nb.core.records import Labels, hits, label_text, respelled
from stream_nb.core.services import DriftOptions
from stream_nb.model.catalogue import FEEDBACK, TRAFFIC
from stream_nb.model.state import Model
from stream_nb.monitoring.statistics import (
    MESSAGES,
    RISE,
    Moments,
    blended,
    class_scores,
    error_score,
    messages_in,
    oov_score,
)

Named = str | tuple[str, ...]  # a class, or a set of labels
Observation = tuple[Named, int, int]  # predicted class, tokens, unknown tokens
Verdict = tuple[Named, Named]  # predicted class, actual class
Answer = tuple[str, float]  # the status and the confidence that a message was served
Origin = tuple[bytes, str | None]  # a judged record's key in the ledger, and its prediction's status
Row = TypeVar("Row", Observation, Verdict)
W = TypeVar("W", bound="DriftWindow[Any]")
Scores = dict[str, float]  # by cause

DEFAULT_WINDOW = 500
DEFAULT_EFFECT = 0.15
LEAST_SAMPLE = 30
# A cause raises an alarm at a score of 1, and holds it down to a lower one so that noise cannot make it flap.
# The firm hold must be earned by outlasting the rows that raised the alarm, or every fluke would linger.
# It is in proportion to the alarm's peak, so that noise does not keep up the alarm of a surge that is over.
LOOSE_HOLD, FIRM_HOLD = 0.7, 0.25


def named(labels: Labels) -> Named:
    return tuple(map(label_text, labels)) if isinstance(labels, tuple) else label_text(labels)


def counted(answers: Iterable[Named]) -> Counter[str]:
    """
    >>> counted(["a", "a"]), counted([("a", "b"), ()])
    (Counter({'a': 2}), Counter({'': 2, 'a': 1, 'b': 1}))
    """
    counts = Counter[str]()
    for answer, times in Counter(answers).items():
        counts.update(dict.fromkeys((answer,) if isinstance(answer, str) else (MESSAGES, *answer), times))
    return counts


def with_options(drift: "W", options: DriftOptions) -> "W":
    """An option that a process was not told is adopted from the store."""
    given = {"size": options.window, "baseline": options.baseline, "effect": options.effect}
    return msgspec.structs.replace(drift, **{name: value for name, value in given.items() if value})


class Alarm(msgspec.Struct, omit_defaults=True):
    """`rows` counts those that have entered the window since it began, and `peak` is its highest score."""

    since: float
    causes: list[str]
    rows: int = 0
    peak: float = 1.0


@dataclass
class Lot:
    """Some rows, with what was counted over the `seen` records of which they are a part."""

    rows: list[Any]
    counts: Counter[str]
    seen: int
    details: list[Any] = field(default_factory=list)  # more about the last of the rows, one each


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
    renames: int = 0  # of the model, which its labels have followed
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

    def follow_renames(self, model: Model) -> None:
        since, self.renames = self.renames, max(self.renames, len(model.meta.renames))
        self.rename(cache(lambda label: label_text(model.resolve(model.renamed(label, since)))))

    def rename(self, resolve: Callable[[str], str]) -> None:
        """Follow classes that were merged or renamed, which is no change in the traffic."""
        raise NotImplementedError

    def absorb(self, lot: Lot, now: float) -> None:
        raise NotImplementedError

    def restarted(self) -> Self:
        """With the same options, and nothing else."""
        return type(self)(size=self.size, baseline=self.baseline, effect=self.effect, renames=self.renames)

    def without_reference(self) -> Self:
        """Like `restarted`, but with what live quality is worked out from."""
        raise NotImplementedError

    def scores(self) -> dict[str, Scores]:
        """By signal. A signal with insufficient data is left out."""
        enough = max(min(self.size, self.reference_size), LEAST_SAMPLE)
        return self._scores() if len(self.window) >= LEAST_SAMPLE and self.referenced >= enough else {}

    def signals(self) -> dict[str, dict[str, Any]]:
        """Each signal's state and score, and the time at which its alarm began.

        An alarm is `fading` while none of its causes would be enough to raise it now.
        """
        scores = self.scores()
        return {
            name: {
                "state": "drift" if alarm else "stable" if name in scores else "insufficient_data",
                "score": max(scores[name].values()) if name in scores else 0.0,
                "since": alarm.since if alarm else None,
                "fading": bool(
                    alarm and name in scores and all(scores[name].get(c, 0) < 1 for c in alarm.causes)
                ),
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
            alarm.peak = max(alarm.peak, *scores.values())
            held = set(alarm.causes)
            hold = min(FIRM_HOLD * alarm.peak, LOOSE_HOLD) if alarm.rows > self.size else LOOSE_HOLD
            alarm.causes = [c for c, score in scores.items() if score >= (hold if c in held else 1)]
            if alarm.causes:
                self.alarms[name] = alarm


class Refit(NamedTuple):
    """What a refit, which `name` tells from others, did to each class's share of the same messages."""

    name: str
    shifts: dict[str, float]


class Served(msgspec.Struct, frozen=True):
    """A summary of tagged messages. `rates` covers those that have tokens."""

    classes: dict[str, int] = {}
    tokens: int = 0
    unknown: int = 0
    rates: Moments = Moments()

    def plus(self, rows: Sequence[Observation]) -> "Served":
        return Served(
            dict(Counter(self.classes) + counted(row[0] for row in rows)),
            self.tokens + sum(row[1] for row in rows),
            self.unknown + sum(row[2] for row in rows),
            self.rates + Moments.of([unknown / tokens for _, tokens, unknown in rows if tokens]),
        )

    @property
    def oov_rate(self) -> float | None:
        return self.unknown / self.tokens if self.tokens else None


class Traffic(DriftWindow[Observation]):
    """Tagged messages. `new_words` holds the share of recent messages that have each unknown word.

    `usual_words` holds the same for the first `usual_messages` that left the window with no alarm on.
    """

    NOTE = TRAFFIC.key.decode()
    SIGNALS = ("class_ratio", "oov")
    WINDOWS_IN_REFERENCE = 10

    reference: Served = Served()
    new_words: dict[str, float] = msgspec.field(default_factory=dict)
    refit: str | None = None  # the last that moved the reference
    usual_words: dict[str, float] = msgspec.field(default_factory=dict)
    usual_messages: int = 0
    answers: list[Answer] = msgspec.field(default_factory=list)  # of the last `size` messages

    @property
    def recent(self) -> Served:
        return Served().plus(self.window)

    def refer(self, rows: Sequence[Observation]) -> None:
        super().refer(rows)
        self.reference = self.reference.plus(rows)

    def rename(self, resolve: Callable[[str], str]) -> None:
        self.window = [(_now(label, resolve), tokens, unknown) for label, tokens, unknown in self.window]
        classes = _renamed(self.reference.classes, resolve)
        if MESSAGES in classes and len(classes) < len(self.reference.classes):
            self.reference, self.referenced = Served(), 0  # it cannot tell how many messages had both labels
        else:
            self.reference = msgspec.structs.replace(self.reference, classes=classes)

    def follow(self, refit: Refit) -> None:
        """Move the reference as the answers have moved, and drop the old model's from the window."""
        if refit.name != self.refit:
            classes = Counter(self.reference.classes)
            classes.update({label: round(shift * self.referenced) for label, shift in refit.shifts.items()})
            self.reference = msgspec.structs.replace(self.reference, classes=dict(+classes))
            self.window, self.answers, self.refit = [], [], refit.name

    def without_reference(self) -> Self:
        return msgspec.structs.replace(self.restarted(), answers=self.answers)

    def absorb(self, lot: Lot, now: float) -> None:
        rows, seen = lot.rows, lot.seen
        earlier, shares = len(self.window), {word: messages / seen for word, messages in lot.counts.items()}
        self.add(rows, now)
        if not self.alarms:
            left = min(earlier + len(rows) - len(self.window), self.reference_size - self.usual_messages)
            self.refer_words(self.new_words, min(left, earlier))
            self.refer_words(shares, left - earlier)
        self.new_words = blended(self.new_words, shares, min(seen / len(self.window), 1.0), len(self.window))
        self.answers = [*self.answers, *lot.details][-self.size :]

    def refer_words(self, shares: Mapping[str, float], messages: int) -> None:
        """Add so many messages to `usual_words`, of which these shares had each unknown word."""
        if messages > 0:
            self.usual_messages += messages
            weight = messages / self.usual_messages
            self.usual_words = blended(self.usual_words, shares, weight, self.usual_messages)

    def _scores(self) -> dict[str, Scores]:
        recent = self.recent
        scores = {"class_ratio": class_scores(self.reference.classes, recent.classes, self.effect)}
        if min(self.reference.rates.count, recent.rates.count) >= LEAST_SAMPLE:
            scores["oov"] = {RISE: oov_score(self.reference.rates, recent.rates, self.effect)}
        return scores


class Feedback(DriftWindow[Verdict]):
    """Predictions beside the labels that people gave. `labelled` counts recent labels, oldest lot first."""

    NOTE = FEEDBACK.key.decode()
    SIGNALS = ("error",)
    # Labels are far scarcer than messages.
    WINDOWS_IN_REFERENCE = 2

    reference_errors: int = 0
    trial: int = 0
    trial_errors: int = 0
    improving: bool = False
    labelled: list[dict[str, int]] = msgspec.field(default_factory=list)
    origins: list[Origin] = msgspec.field(default_factory=list)  # of the window's last rows
    before_reset: int = 0  # so many of the window's first rows must not join the reference

    @property
    def errors(self) -> int:
        return _errors(self.window)

    def refer(self, rows: Sequence[Verdict]) -> None:
        super().refer(rows)
        self.reference_errors += _errors(rows)

    def rename(self, resolve: Callable[[str], str]) -> None:
        self.window = [(_now(predicted, resolve), _now(actual, resolve)) for predicted, actual in self.window]
        self.labelled = [_renamed(lot, resolve) for lot in self.labelled]

    @property
    def traced(self) -> list[tuple[Verdict, Origin]]:
        """The rows whose origins are known."""
        return list(zip(self.window[len(self.window) - len(self.origins) :], self.origins, strict=False))

    @property
    def ok_hits(self) -> list[bool]:
        """Whether each label of the answers with the status `ok` was right."""
        return [hit for verdict, (_, status) in self.traced if status == "ok" for hit in hits(*verdict)]

    def without_reference(self) -> Self:
        kept = {"window": self.window, "origins": self.origins, "labelled": self.labelled}
        return msgspec.structs.replace(
            self.restarted(), **kept, before_reset=len(self.window), updated_at=self.updated_at
        )

    def amend(self, labels: Mapping[bytes, Named | None], now: float) -> None:
        """Judge records by these labels instead, by key. None takes a record out of the window."""
        traced, untraced = self.traced, len(self.window) - len(self.origins)
        latest = {key: at for at, (_, (key, _)) in enumerate(traced)}
        window, origins, before_reset = self.window[:untraced], [], self.before_reset
        for at, ((predicted, actual), (key, status)) in enumerate(traced):
            # A record is judged a second time only if its first label was reverted.
            if (label := labels.get(key, actual)) is not None and latest[key] == at:
                window.append((predicted, label))
                origins.append((key, status))
            elif untraced + at < self.before_reset:
                before_reset -= 1
        if window != self.window:
            self.window, self.origins, self.before_reset = window, origins, before_reset
            self._update_alarms(0, now)
            if not self.scores():
                self.alarms = {}

    def absorb(self, lot: Lot, now: float) -> None:
        self.add(lot.rows, now)
        origins = [*self.origins, *lot.details] if len(lot.details) == len(lot.rows) else lot.details
        self.origins = origins[-len(self.window) :]
        if lot.counts:
            self.labelled.append(dict(lot.counts))
            total = sum(map(messages_in, self.labelled))
            while (total := total - messages_in(self.labelled[0])) >= self.size:
                del self.labelled[0]

    def _retire(self, rows: Sequence[Verdict]) -> None:
        """Lower the reference as the model learns, or its beginner's mistakes would hide every later fall.

        Once the reference is full, rows gather in trials of its size. A trial that is clearly better may be
        a lucky one, so it is the trial after it that takes over.
        """
        rows, self.before_reset = rows[self.before_reset :], max(self.before_reset - len(rows), 0)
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


def _now(labels: Named, resolve: Callable[[str], str]) -> Named:
    return respelled(labels, lambda label: resolve(str(label)))


def _renamed(counts: Mapping[str, int], resolve: Callable[[str], str]) -> dict[str, int]:
    renamed = Counter[str]()
    for label, count in counts.items():
        renamed[resolve(label)] += count
    return dict(renamed)
