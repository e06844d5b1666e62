"""Tracks as people and the API read them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from stream_nb.monitoring.tracks import Feedback, Traffic, Verdict

SHOWN_WORDS = 20


def traffic_report(track: Traffic) -> dict[str, Any]:
    """The `class_ratio` and `oov` signals with their causes.

    `moved` lists the classes behind an alarm, largest change first. Where only the mix as a whole raised it,
    these are the five that changed most.
    """
    recent, signals = track.recent, track.signals()
    now, before = ratios(recent.classes), ratios(track.reference.classes)
    change = {label: now.get(label, 0.0) - before.get(label, 0.0) for label in sorted({*now, *before})}
    moved = []
    if alarm := track.alarms.get("class_ratio"):
        ranked = sorted(change, key=lambda label: -abs(change[label]))
        named = {cause[1:] for cause in alarm.causes if cause[0] in "+-"}
        moved = [label for label in ranked if label in named] or ranked[:5]
    sizes = _sizes(track)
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
            "reference": track.reference.oov_rate,
            "new_words": [
                {"word": word, "share": share} for word, share in list(track.new_words.items())[:SHOWN_WORDS]
            ],
        },
    }


def feedback_report(track: Feedback) -> dict[str, Any]:
    """The `error` signal, and live `quality` over the same window. A figure with no cases is None."""
    judged = len(track.window)
    results = verdict_counts(track.window)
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
    for lot in track.labelled:
        labelled.update(lot)
    return {
        "error": {
            **track.signals()["error"],
            **_sizes(track),
            "rate": _share(track.errors, judged),
            "reference": _share(track.reference_errors, track.referenced),
        },
        "quality": {
            "judged": judged,
            "accuracy": _share(judged - track.errors, judged),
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


def _sizes(track: Traffic | Feedback) -> dict[str, Any]:
    return {
        "messages": len(track.window),
        "window": track.size,
        "reference_messages": track.referenced,
        "baseline": track.reference_size,
        "updated_at": track.updated_at,
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
