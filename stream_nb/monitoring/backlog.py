"""What a process has seen and the store has not, in memory that does not grow with the traffic."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stream_nb.monitoring.drift_windows import Refit

MOST_COUNTS = 2_000  # distinct new words, or labels, that a lot holds


@dataclass
class Lot:
    """The arguments of `DriftWindow.absorb`."""

    rows: list[Any]
    counts: Counter[str]
    seen: int
    details: list[Any]


@dataclass
class Backlog:
    """Lots span about a window each, so that the words of a wave stay apart from those before it."""

    lots: list[Lot] = field(default_factory=list)
    refits: list[Refit] = field(default_factory=list)  # they came before the lots

    def add(self, new: Lot, head: int, tail: int) -> None:
        """Only the first `head` rows and the last `tail` ones are needed."""
        if not new.seen:
            return
        if not self.lots or len(self.lots[-1].rows) >= tail:
            self.lots.append(Lot([], Counter(), 0, []))
        lot = self.lots[-1]
        head -= sum(len(earlier.rows) for earlier in self.lots[:-1])
        lot.rows += new.rows
        del lot.rows[max(head, 0) : -tail]
        lot.details = (lot.details + new.details)[-tail:]
        lot.counts.update(new.counts)
        lot.seen += new.seen
        if len(lot.counts) > 2 * MOST_COUNTS:
            lot.counts = Counter(dict(lot.counts.most_common(MOST_COUNTS)))
        # The last two lots hold a window between them. The one before is needed only for the head.
        if len(self.lots) > 2 and head + len(self.lots[-2].rows) + len(self.lots[-3].rows) <= 0:
            del self.lots[-3]
