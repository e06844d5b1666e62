"""The workers' drift tests, over a given reference and windows that do not overlap."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from stream_nb.core.errors import StreamNBError, Wording
from stream_nb.core.records import Record
from stream_nb.core.services import DriftOptions
from stream_nb.monitoring.drift_windows import LEAST_SAMPLE, Lot, Traffic, with_options
from stream_nb.monitoring.observations import messages, new_words
from stream_nb.monitoring.report import traffic_report
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.tagged import Tagged

_REFERENCE_STEP = 5000  # messages tagged at a time


def replayed(
    scorer: Scorer,
    reference: Iterator[Record],
    records: Iterator[Record],
    options: DriftOptions,
    notice: Callable[[str], object],
    wording: Wording,
    reference_name: str,
) -> Iterator[dict[str, Any]]:
    """The report on each full window of `records`. `notice` is told of what weakens or limits the test."""
    if not (model := scorer.refresh()).trained:
        raise StreamNBError(f"Model {model.name!r} has fewer than two classes. Learn some more first.")
    batches = iter(lambda: list(islice(reference, _REFERENCE_STEP)), [])
    replay = Replay((scorer.tag(batch) for batch in batches), options)
    option = wording("drift_window")
    if min(replay.referenced, replay.size) < LEAST_SAMPLE:
        notice(f"A test needs {LEAST_SAMPLE} messages in the reference, and as many in {option}.")
    elif replay.oov_rate == 0:
        notice(
            f"The model knows every word of {reference_name}. If it learned from that, any other text "
            f"will seem to drift: give {wording('reference')} messages that it has not learned."
        )
    while len(window := list(islice(records, replay.size))) == replay.size:
        yield replay.test(scorer.tag(window))
    if window:
        notice(
            f"Not tested: {len(window):,} message{'s' * (len(window) > 1)} at the end, short of a full "
            f"{option} of {replay.size:,} (insufficient_data)."
        )


class Replay:
    """Nothing is stored. All of `reference` is used, however long it is."""

    def __init__(self, reference: Iterable[Tagged], options: DriftOptions) -> None:
        self._drift = with_options(Traffic(), options)
        for tagged in reference:
            self._drift.refer(rows := messages(tagged))
            self._drift.refer_words(
                {word: n / max(len(rows), 1) for word, n in new_words(tagged).items()}, len(rows)
            )
        self._drift.baseline = self.referenced = self._drift.referenced
        self.oov_rate = self._drift.reference.oov_rate
        self.size = self._drift.size
        self._start = 0

    def test(self, window: Tagged) -> dict[str, Any]:
        """The report on the next window. Its `start` and each `since` count messages from 0."""
        rows = messages(window)
        self._drift.window = []
        self._drift.absorb(Lot(rows, new_words(window), len(rows)), self._start)
        report = traffic_report(self._drift)
        for signal in report.values():
            del signal["updated_at"], signal["baseline"], signal["window"]
        start, self._start = self._start, self._start + len(rows)
        return {"start": start, **report}
