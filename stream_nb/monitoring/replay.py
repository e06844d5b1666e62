"""The workers' drift tests, over a given reference and windows that do not overlap."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from stream_nb.monitoring.monitor import messages, new_words
from stream_nb.monitoring.notes import track_settings
from stream_nb.monitoring.report import traffic_report
from stream_nb.monitoring.tracks import Traffic
from stream_nb.records import Options

if TYPE_CHECKING:
    from stream_nb.scoring.scorer import Tagged


class Replay:
    """Nothing is stored. All of `reference` is used, however long it is."""

    def __init__(self, reference: Iterable["Tagged"], options: Options) -> None:
        self._track = Traffic(**track_settings(options))
        for tagged in reference:
            self._track.refer(messages(tagged))
        self._track.baseline = self.referenced = self._track.referenced
        self.oov_rate = self._track.reference.oov_rate
        self.size = self._track.size
        self._start = 0

    def test(self, window: "Tagged") -> dict[str, Any]:
        """The report on the next window. Its `start` and each `since` count messages from 0."""
        rows = messages(window)
        self._track.window = []
        self._track.absorb(rows, new_words(window), len(rows), self._start)
        report = traffic_report(self._track)
        for signal in report.values():
            del signal["updated_at"], signal["baseline"], signal["window"]
        start, self._start = self._start, self._start + len(rows)
        return {"start": start, **report}
