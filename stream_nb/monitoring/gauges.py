"""The gauges that come from the drift windows. One whose value is None is not exported."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from stream_nb.monitoring.catalogue import Series
from stream_nb.monitoring.drift_windows import Feedback, Traffic
from stream_nb.monitoring.report import estimated_accuracy, feedback_report, traffic_report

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
    yield from of_ok_answers("labelled", **quality["ok"])
    yield from _class_ratios(quality["labelled"], "labelled", labels)
    yield from _signals(report, drift.SIGNALS)


def of_ok_answers(source: str, judged: int, precision: float | None) -> Gauges:
    yield ("ok_judged", source), judged
    yield ("ok_precision", source), precision


def _class_ratios(shares: Mapping[str, float], source: str, labels: Collection[str]) -> Gauges:
    return ((("class_ratio", label, source), shares.get(label, 0.0)) for label in labels if shares)


def _signals(report: Mapping[str, Any], names: Sequence[str]) -> Gauges:
    for name in names:
        yield ("drift_score", name), report[name]["score"]
        yield ("drift_active", name), int(report[name]["state"] == "drift")
