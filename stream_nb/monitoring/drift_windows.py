"""The two drift windows: of the messages that were tagged, and of the labels that people gave."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import msgspec

from stream_nb.model.catalogue import FEEDBACK, TRAFFIC
from stream_nb.monitoring.statistics import RISE, Moments, blended, class_scores, error_score, oov_score
from stream_nb.monitoring.window import FIRM_HOLD, LEAST_SAMPLE, DriftWindow, Observation, Scores, Verdict

Answer = tuple[str, float]  # the status and the confidence that a message was served
Origin = tuple[bytes, str | None]  # a judged record's key in the ledger, and its prediction's status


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
            dict(Counter(self.classes) + Counter(row[0] for row in rows)),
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
        self.window = [(resolve(label), tokens, unknown) for label, tokens, unknown in self.window]
        classes = _renamed(self.reference.classes, resolve)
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

    def absorb(
        self,
        rows: Sequence[Observation],
        counts: Mapping[str, int],
        seen: int,
        now: float,
        details: Sequence[Answer] = (),
    ) -> None:
        earlier, shares = len(self.window), {word: messages / seen for word, messages in counts.items()}
        self.add(rows, now)
        if not self.alarms:
            left = min(earlier + len(rows) - len(self.window), self.reference_size - self.usual_messages)
            self.refer_words(self.new_words, min(left, earlier))
            self.refer_words(shares, left - earlier)
        self.new_words = blended(self.new_words, shares, min(seen / len(self.window), 1.0), len(self.window))
        self.answers = [*self.answers, *details][-self.size :]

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
        self.window = [(resolve(predicted), resolve(actual)) for predicted, actual in self.window]
        self.labelled = [_renamed(lot, resolve) for lot in self.labelled]

    @property
    def traced(self) -> list[tuple[Verdict, Origin]]:
        """The rows whose origins are known."""
        return list(zip(self.window[len(self.window) - len(self.origins) :], self.origins, strict=False))

    @property
    def ok_hits(self) -> list[bool]:
        """Whether each answer with the status `ok` was right."""
        return [predicted == actual for (predicted, actual), (_, status) in self.traced if status == "ok"]

    def without_reference(self) -> Self:
        kept = {"window": self.window, "origins": self.origins, "labelled": self.labelled}
        return msgspec.structs.replace(
            self.restarted(), **kept, before_reset=len(self.window), updated_at=self.updated_at
        )

    def amend(self, labels: Mapping[bytes, str | None], now: float) -> None:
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

    def absorb(
        self,
        rows: Sequence[Verdict],
        counts: Mapping[str, int],
        seen: int,
        now: float,
        details: Sequence[Origin] = (),
    ) -> None:
        self.add(rows, now)
        origins = [*self.origins, *details] if len(details) == len(rows) else list(details)
        self.origins = origins[-len(self.window) :]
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


def _renamed(counts: Mapping[str, int], resolve: Callable[[str], str]) -> dict[str, int]:
    renamed = Counter[str]()
    for label, count in counts.items():
        renamed[resolve(label)] += count
    return dict(renamed)
