"""The served messages that `suggest` drew at random, and what people have said of them since.

One note holds their ids and the answers that they got. Their labels are looked up in the ledger, so a label
counts whichever entrance it came through, and so does its correction.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from stream_nb.core.records import Labels, hits, label_key
from stream_nb.model import ledger
from stream_nb.model.catalogue import SAMPLE, TARGET_SINCE
from stream_nb.model.history import History
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store

MOST = 2000  # draws that are remembered; they give an accuracy to about two points
_ENOUGH = 30  # ok answers, before a promise is said to hold
_STEP = 1000  # ledger entries read at a time


class Judged(NamedTuple):
    """Both labels are spelled as the model now has them. Times are in epoch microseconds."""

    served: Labels
    confidence: float | None
    status: str | None
    actual: Labels
    drawn_at: int
    is_under_target: bool = True  # it was served after --target-precision was last changed


def judged(store: Store, model: Model) -> list[Judged]:
    """The draws that a person has labelled, with the most recently served last."""
    return progress(store, model)[0]


def progress(store: Store, model: Model) -> tuple[list[Judged], int]:
    """`judged`, and the number of draws without a label. Answers from before a `promote` are left out."""
    draws = [one for one in SAMPLE.read(store) or () if one.era == model.meta.era]
    labels = human_labels(store, model, [one.key for one in draws])
    since = TARGET_SINCE.read(store) or 0
    found = [
        Judged(
            model.renamed(one.served, one.renames),
            one.confidence,
            one.status,
            labels[one.key],
            one.drawn_at,
            one.tagged_at >= since,
        )
        for one in sorted(draws, key=lambda one: one.tagged_at)
        if one.served is not None and one.key in labels and (one.counts_with or one.key) in labels
    ]
    return found, sum(one.served is not None and one.key not in labels for one in draws)


def human_labels(store: Store, model: Model, keys: Sequence[bytes]) -> dict[bytes, Labels]:
    """The labels in force for those of the keys that have one from a person."""
    return {key: label for key, label in held_labels(store, model, keys).items() if label is not None}


def held_labels(store: Store, model: Model, keys: Sequence[bytes]) -> dict[bytes, Labels | None]:
    """Like `human_labels`, and None for each other key that the ledger has."""
    labels = {}
    for start in range(0, len(keys), _STEP):
        some = keys[start : start + _STEP]
        reading = store.read({"ledger": some}, model.head.cursor)
        model = model.at(reading.head)
        for key, stored in zip(some, reading.values["ledger"], strict=True):
            if stored:
                own = History.of(ledger.decode_entry(stored), model).learned
                labels[key] = own.label if own and not own.auto else None
    return labels


def live_figures(store: Store) -> dict[str, Any]:
    """A share or interval is None until there is a label to work it out from."""
    judged, pending = progress(store, model := read_model(store))
    current = [one for one in judged if one.is_under_target]
    ok = [one for one in current if one.status == "ok"]
    accuracy, interval = _share([label_key(one.served) == label_key(one.actual) for one in judged])
    precision, of_ok = _share([hit for one in ok for hit in hits(one.served, one.actual)])
    share = len(ok) / len(current) if current else None
    return {
        "judged": len(judged),
        "pending": pending,
        "accuracy": accuracy,
        "interval": interval,
        "ok": {"judged": len(ok), "precision": precision, "interval": of_ok, "share": share},
        "promise": _verdict(model.settings.target_precision, len(ok), precision, of_ok),
    }


def _verdict(
    target: float | None, answers: int, precision: float | None, interval: list[float] | None
) -> str | None:
    """
    >>> [_verdict(0.95, 40, share, [share - 0.1, share + 0.05]) for share in (0.97, 0.92, 0.8)]
    ['holds', 'too_early', 'broken']
    """
    if not target:
        return None
    if interval and interval[1] < target:
        return "broken"
    return "holds" if answers >= _ENOUGH and (precision or 0) >= target else "too_early"


def _share(right: Sequence[bool]) -> tuple[float | None, list[float] | None]:
    if not right:
        return None, None
    from scipy.stats import binomtest

    interval = binomtest(sum(right), len(right)).proportion_ci(method="wilson")
    return sum(right) / len(right), list(map(float, interval))
