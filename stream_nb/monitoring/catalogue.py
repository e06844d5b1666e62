"""Every metric that is exported. Each has the prefix `stream_nb_`, and a `model` label before those here."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from stream_nb.core.records import Status

PREFIX = "stream_nb_"
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
OUTCOMES = {
    "tag": ("tagged", "rejected", "skipped"),
    "learn": ("learned", "corrected", "retracted", "duplicates", "rejected", "skipped"),
}
RESULTS = ("true_positive", "false_positive", "false_negative")
STATUSES: tuple[str, ...] = get_args(Status)


class Entry(NamedTuple):
    help: str
    labels: tuple[str, ...] = ()


COUNTERS = {
    "records_total": Entry("Records read, by what became of them.", ("outcome",)),
    "learned_total": Entry("Records learned or corrected, by class.", ("label",)),
    "predictions_total": Entry("Messages tagged, by predicted class.", ("label",)),
    "statuses_total": Entry("Predictions, by their status.", ("status",)),
    "rejected_total": Entry("Records rejected, by reason.", ("reason",)),
    "reused_ids_total": Entry("Records whose id had held an unrelated record."),
    "tokens_total": Entry("Tokens in tagged messages."),
    "oov_tokens_total": Entry("Tokens in tagged messages that the model did not know."),
    "verdicts_total": Entry("Predictions judged by a human label.", ("label", "result")),
    "cache_hits_total": Entry("Model rows found in the scorer's cache."),
    "cache_misses_total": Entry("Model rows that the scorer had to fetch."),
}
GAUGES = {
    "class_ratio": Entry("A class's share of the messages from one source.", ("label", "source")),
    "oov_rate": Entry("Share of unknown tokens in the recent window."),
    "drift_score": Entry("Strength of drift; an alarm begins at 1.", ("signal",)),
    "drift_active": Entry("1 while the signal's alarm is on.", ("signal",)),
    "live_accuracy": Entry("Share of right predictions among recently labelled messages."),
    "live_precision": Entry("A class's precision among recently labelled messages.", ("label",)),
    "live_recall": Entry("A class's recall among recently labelled messages.", ("label",)),
    "estimated_accuracy": Entry("Mean confidence in the recent window: accuracy, estimated without labels."),
    "ok_precision": Entry("Share of right predictions among labelled ones with the status ok.", ("source",)),
    "ok_judged": Entry("Labelled predictions with the status ok, behind ok_precision.", ("source",)),
    "ok_precision_upper_bound": Entry("The most that ok_precision can be, at 99% confidence.", ("source",)),
    "target_precision": Entry("The share of ok answers that is meant to be right."),
    "sample_accuracy": Entry("Share of right predictions in the random sample of served messages."),
    "vocabulary_size": Entry("Distinct tokens in the model."),
    "model_version": Entry("The model's version."),
    "last_commit_timestamp_seconds": Entry("When the model last changed, in Unix time."),
    "ledger_oldest_age_seconds": Entry("Age of the oldest record that can still be corrected."),
    "store_used_bytes": Entry("Room that the store has used, for all its models."),
    "store_limit_bytes": Entry("Room that the store may use."),
    "consumer_lag": Entry("Messages waiting in this worker's partitions."),
    "store_up": Entry("1 if the store answered the last check."),
}
# Sums over all the models of a process. Here `model` is the process's --model.
FLEET_COUNTERS = {
    f"fleet_{name}": Entry(f"{COUNTERS[name].help} Over all models.", COUNTERS[name].labels)
    for name in ("records_total", "statuses_total", "rejected_total")
}
COUNTERS |= FLEET_COUNTERS
GAUGES["fleet_models"] = Entry("Models that this process has open, and those of them in alarm.", ("state",))

HISTOGRAMS = {
    "tag_duration_seconds": Entry("Time to tag one batch or request."),
    "learn_duration_seconds": Entry("Time to learn one batch or request."),
}


class Durations:
    """One histogram's observations."""

    def __init__(self) -> None:
        self._counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0

    def add(self, seconds: float, times: int = 1) -> None:
        self._counts[bisect.bisect_left(BUCKETS, seconds)] += times
        self.total += seconds * times

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, BUCKETS), "+Inf"], itertools.accumulate(self._counts), strict=True))


# A metric's name followed by the values of its labels.
Series = tuple[str, ...]
Sample = tuple[Series, float | Durations]


def families(models: Iterable[tuple[str, Iterable[Sample]]]) -> Iterator[Metric]:
    """The samples of several models, grouped by metric as Prometheus wants them."""
    plain = {
        name: family(PREFIX + name, entry.help, labels=("model", *entry.labels))
        for family, entries in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
        for name, entry in entries.items()
    }
    histograms = {
        name: HistogramMetricFamily(PREFIX + name, entry.help, labels=("model",))
        for name, entry in HISTOGRAMS.items()
    }
    for model, samples in models:
        for (name, *labels), value in samples:
            if isinstance(value, Durations):
                histograms[name].add_metric([model], value.buckets(), value.total)
            else:
                plain[name].add_metric([model, *labels], value)
    yield from plain.values()
    yield from histograms.values()
