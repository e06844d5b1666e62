"""The gauges of the drift windows and the random sample. One whose value is None is not exported."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from stream_nb.core.records import label_key
from stream_nb.model.random_sample import Judged
from stream_nb.monitoring.catalogue import Series
from stream_nb.monitoring.drift_windows import Feedback, Traffic
from stream_nb.monitoring.report import estimated_accuracy, feedback_report, traffic_report
from stream_nb.monitoring.statistics import share_at_most

Gauges = Iterator[tuple[Series, float | None]]


def of_traffic(drift: Traffic, labels: Collection[str]) -> Gauges:
    report = traffic_report(drift)
    yield ("oov_rate",), report["oov"]["rate"]
    yield ("estimated_accuracy",), estimated_accuracy(drift)
    for source in ("predicted", "reference"):
        yield from _class_ratios(report["class_ratio"][source], source, labels)
    yield from _signals(report, drift.SIGNALS)


def of_feedback(drift: Feedback, labels: Collection[str]) -> Gauges:
    report = feedback_report(drift)
    quality = report["quality"]
    yield ("live_accuracy",), quality["accuracy"]
    for label in quality["classes"].keys() & labels:
        yield ("live_precision", label), quality["classes"][label]["precision"]
        yield ("live_recall", label), quality["classes"][label]["recall"]
    yield from _ok_answers("labelled", drift.ok_hits)
    yield from _class_ratios(quality["labelled"], "labelled", labels)
    yield from _signals(report, drift.SIGNALS)


def of_sample(judged: Sequence[Judged], size: int) -> Gauges:
    """Over the newest `size` answers, and as many that were `ok`, so that old ones do not hide a change."""
    hits = [label_key(one.served) == label_key(one.actual) for one in judged]
    ok_hits = [hit for hit, one in zip(hits, judged, strict=True) if one.status == "ok"]
    yield ("sample_accuracy",), _mean(hits[-size:])
    yield from _ok_answers("sample", ok_hits[-size:])


def _ok_answers(source: str, hits: Sequence[bool]) -> Gauges:
    yield ("ok_judged", source), len(hits)
    yield ("ok_precision", source), _mean(hits)
    yield ("ok_precision_upper_bound", source), share_at_most(sum(hits), len(hits))


def _mean(hits: Sequence[bool]) -> float | None:
    return sum(hits) / len(hits) if hits else None


def _class_ratios(shares: Mapping[str, float], source: str, labels: Collection[str]) -> Gauges:
    return ((("class_ratio", label, source), shares.get(label, 0.0)) for label in labels if shares)


def _signals(report: Mapping[str, Any], names: Sequence[str]) -> Gauges:
    for name in names:
        yield ("drift_score", name), report[name]["score"]
        yield ("drift_active", name), int(report[name]["state"] == "drift")
