"""Drift windows as people, the API and Prometheus read them. A gauge whose value is None is not exported."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_nb.core.records import hits, label_key, members
from stream_nb.model.random_sample import Judged
from stream_nb.monitoring.catalogue import Series
from stream_nb.monitoring.drift_windows import LOOSE_HOLD, Feedback, Traffic, Verdict
from stream_nb.monitoring.statistics import (
    MESSAGES,
    MIX,
    mean,
    messages_in,
    risen,
    share_at_most,
    share_interval,
)

SHOWN_WORDS = 20
Gauges = Iterator[tuple[Series, float | None]]


def full_report(traffic: Traffic, feedback: Feedback) -> dict[str, Any]:
    """All three signals, live `quality`, and the shares of the `statuses` that were served."""
    report = traffic_report(traffic) | feedback_report(feedback)
    report["quality"]["estimated_accuracy"] = estimated_accuracy(traffic)
    return report | {"statuses": ratios(Counter(status for status, _ in traffic.answers))}


def estimated_accuracy(drift: Traffic) -> float | None:
    """The mean confidence of the recent answers, which is their accuracy if the model is calibrated."""
    return mean(sum(confidence for _, confidence in drift.answers), len(drift.answers))


def traffic_report(drift: Traffic) -> dict[str, Any]:
    """The `class_ratio` and `oov` signals with their causes.

    `moved` lists the classes behind an alarm, largest change first. Where only the mix as a whole raised it,
    these are the five that changed most. A cause that has sunk to the level of noise is not blamed.
    """
    recent, signals = drift.recent, drift.signals()
    now, before = ratios(recent.classes), ratios(drift.reference.classes)
    change = {label: now.get(label, 0.0) - before.get(label, 0.0) for label in sorted({*now, *before})}
    moved = []
    if alarm := drift.alarms.get("class_ratio"):
        ranked = sorted(change, key=lambda label: -abs(change[label]))
        scores = drift.scores().get("class_ratio", {})
        causes = [cause for cause in alarm.causes if scores.get(cause, 0) >= LOOSE_HOLD]
        named = {cause[1:] for cause in causes if cause != MIX}
        moved = [label for label in ranked if label in named] or (
            ranked[:5] if scores.get(MIX, 0) >= 1 else []
        )
    words = risen(drift.new_words, len(drift.window), drift.usual_words, drift.usual_messages)
    sizes = _sizes(drift)
    return {
        "class_ratio": {
            **signals["class_ratio"],
            **sizes,
            "predicted": now,
            "reference": before,
            "moved": [
                {"label": label, "ratio": now.get(label, 0.0), "reference": before.get(label, 0.0)}
                for label in moved
            ],
        },
        "oov": {
            **signals["oov"],
            **sizes,
            "rate": recent.oov_rate,
            "reference": drift.reference.oov_rate,
            "new_words": [
                {"word": word, "share": drift.new_words[word], "reference": drift.usual_words.get(word, 0.0)}
                for word in words[:SHOWN_WORDS]
            ],
        },
    }


def feedback_report(drift: Feedback) -> dict[str, Any]:
    """The `error` signal, and live `quality` over the same window. A figure with no cases is None."""
    judged = len(drift.window)
    results = verdict_counts(drift.window)
    classes = {}
    for label in sorted({label for label, _ in results}):
        right = results[label, "true_positive"]
        support = right + results[label, "false_negative"]
        classes[label] = {
            "precision": mean(right, right + results[label, "false_positive"]),
            "recall": mean(right, support),
            "support": support,
        }
    labelled = Counter[str]()
    for lot in drift.labelled:
        labelled.update(lot)
    ok = drift.ok_hits
    return {
        "error": {
            **drift.signals()["error"],
            **_sizes(drift),
            "rate": mean(drift.errors, judged),
            "reference": mean(drift.reference_errors, drift.referenced),
        },
        "quality": {
            "judged": judged,
            "accuracy": mean(judged - drift.errors, judged),
            "interval": share_interval(judged - drift.errors, judged),
            "sampled": judged >= drift.size or drift.referenced > 0 or 0 < judged < messages_in(labelled),
            "ok": {"judged": len(ok), "precision": mean(sum(ok), len(ok))},
            "classes": classes,
            "labelled": ratios(labelled),
        },
    }


def verdict_counts(verdicts: Iterable[Verdict]) -> Counter[tuple[str, str]]:
    """Three counts a class, which give precision and recall without a confusion matrix."""
    results = Counter[tuple[str, str]]()
    for (predicted, actual), count in Counter(verdicts).items():
        said, right = (set(map(str, members(side))) for side in (predicted, actual))
        found = {
            "true_positive": said & right,
            "false_negative": right - said,
            "false_positive": said - right,
        }
        results.update({(label, result): count for result, labels in found.items() for label in labels})
    return results


def ratios(counts: Mapping[str, int]) -> dict[str, float]:
    """
    >>> ratios({"spam": 1, "ham": 3})
    {'ham': 0.75, 'spam': 0.25}
    """
    total = messages_in(counts)
    return {label: counts[label] / total for label in sorted(counts) if total and label != MESSAGES}


def _sizes(drift: Traffic | Feedback) -> dict[str, Any]:
    return {
        "messages": len(drift.window),
        "window": drift.size,
        "reference_messages": drift.referenced,
        "baseline": drift.reference_size,
        "updated_at": drift.updated_at,
    }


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
    right = [label_key(one.served) == label_key(one.actual) for one in judged[-size:]]
    ok = [one for one in judged if one.status == "ok"][-size:]
    yield ("sample_accuracy",), mean(sum(right), len(right))
    yield from _ok_answers("sample", [hit for one in ok for hit in hits(one.served, one.actual)])


def _ok_answers(source: str, right: Sequence[bool]) -> Gauges:
    yield ("ok_judged", source), len(right)
    yield ("ok_precision", source), mean(sum(right), len(right))
    yield ("ok_precision_upper_bound", source), share_at_most(sum(right), len(right))


def _class_ratios(shares: Mapping[str, float], source: str, labels: Collection[str]) -> Gauges:
    return ((("class_ratio", label, source), shares.get(label, 0.0)) for label in labels if shares)


def _signals(report: Mapping[str, Any], names: Sequence[str]) -> Gauges:
    for name in names:
        yield ("drift_score", name), report[name]["score"]
        yield ("drift_active", name), int(report[name]["state"] == "drift")
