"""The workers' drift tests, over a given reference and windows that do not overlap."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from stream_nb.monitoring.drift_windows import Traffic
from stream_nb.monitoring.observations import messages, new_words
from stream_nb.monitoring.report import traffic_report
from stream_nb.monitoring.window import DriftOptions

if TYPE_CHECKING:
    from stream_nb.scoring.tagged import Tagged


class Replay:
    """Nothing is stored. All of `reference` is used, however long it is."""

    def __init__(self, reference: Iterable["Tagged"], options: DriftOptions) -> None:
        self._drift = options.applied_to(Traffic())
        for tagged in reference:
            self._drift.refer(rows := messages(tagged))
            self._drift.refer_words(
                {word: n / max(len(rows), 1) for word, n in new_words(tagged).items()}, len(rows)
            )
        self._drift.baseline = self.referenced = self._drift.referenced
        self.oov_rate = self._drift.reference.oov_rate
        self.size = self._drift.size
        self._start = 0

    def test(self, window: "Tagged") -> dict[str, Any]:
        """The report on the next window. Its `start` and each `since` count messages from 0."""
        rows = messages(window)
        self._drift.window = []
        self._drift.absorb(rows, new_words(window), len(rows), self._start)
        report = traffic_report(self._drift)
        for signal in report.values():
            del signal["updated_at"], signal["baseline"], signal["window"]
        start, self._start = self._start, self._start + len(rows)
        return {"start": start, **report}
