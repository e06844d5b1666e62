"""A sliding window, the reference that it is compared with, and the alarms between them. No I/O, no clock.

Rows enter the window. Those that leave it join the reference until that is full, so the two never overlap.
The fields of these structs are stored as JSON with the model, and belong to the storage format.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec

from stream_nb.core.records import label_text
from stream_nb.core.services import DriftOptions
from stream_nb.model.state import Model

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
# It is in proportion to the alarm's peak, so that noise does not keep up the alarm of a surge that is over.
LOOSE_HOLD, FIRM_HOLD = 0.7, 0.25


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

    def absorb(
        self,
        rows: Sequence[Row],
        counts: Mapping[str, int],
        seen: int,
        now: float,
        details: Sequence[Any] = (),
    ) -> None:
        """Take in `rows`, with what was counted over the `seen` records of which they are a part.

        `details` tell more about the last of the rows, one each.
        """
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
