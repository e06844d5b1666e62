"""Drift windows as people and the API read them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from stream_nb.monitoring.drift_windows import Feedback, Traffic, Verdict

SHOWN_WORDS = 20


def traffic_report(drift: Traffic) -> dict[str, Any]:
    """The `class_ratio` and `oov` signals with their causes.

    `moved` lists the classes behind an alarm, largest change first. Where only the mix as a whole raised it,
    these are the five that changed most.
    """
    recent, signals = drift.recent, drift.signals()
    now, before = ratios(recent.classes), ratios(drift.reference.classes)
    change = {label: now.get(label, 0.0) - before.get(label, 0.0) for label in sorted({*now, *before})}
    moved = []
    if alarm := drift.alarms.get("class_ratio"):
        ranked = sorted(change, key=lambda label: -abs(change[label]))
        named = {cause[1:] for cause in alarm.causes if cause[0] in "+-"}
        moved = [label for label in ranked if label in named] or ranked[:5]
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
                {"word": word, "share": share} for word, share in list(drift.new_words.items())[:SHOWN_WORDS]
            ],
        },
    }


def feedback_report(drift: Feedback) -> dict[str, Any]:
    """The `error` signal, and live `quality` over the same window. A figure with no cases is None."""
    judged = len(drift.window)
    results = verdict_counts(drift.window)
    classes = {}
    for label in sorted({label for label, _ in results}):
        hits = results[label, "true_positive"]
        support = hits + results[label, "false_negative"]
        classes[label] = {
            "precision": _share(hits, hits + results[label, "false_positive"]),
            "recall": _share(hits, support),
            "support": support,
        }
    labelled = Counter[str]()
    for lot in drift.labelled:
        labelled.update(lot)
    return {
        "error": {
            **drift.signals()["error"],
            **_sizes(drift),
            "rate": _share(drift.errors, judged),
            "reference": _share(drift.reference_errors, drift.referenced),
        },
        "quality": {
            "judged": judged,
            "accuracy": _share(judged - drift.errors, judged),
            "classes": classes,
            "labelled": ratios(labelled),
        },
    }


def verdict_counts(verdicts: Iterable[Verdict]) -> Counter[tuple[str, str]]:
    """Three counts a class, which give precision and recall without a confusion matrix."""
    results = Counter[tuple[str, str]]()
    for (predicted, actual), count in Counter(verdicts).items():
        if predicted == actual:
            results[actual, "true_positive"] += count
        else:
            results[actual, "false_negative"] += count
            results[predicted, "false_positive"] += count
    return results


def ratios(counts: Mapping[str, int]) -> dict[str, float]:
    """
    >>> ratios({"spam": 1, "ham": 3})
    {'ham': 0.75, 'spam': 0.25}
    """
    total = sum(counts.values())
    return {label: counts[label] / total for label in sorted(counts) if total}


def _sizes(drift: Traffic | Feedback) -> dict[str, Any]:
    return {
        "messages": len(drift.window),
        "window": drift.size,
        "reference_messages": drift.referenced,
        "baseline": drift.reference_size,
        "updated_at": drift.updated_at,
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
