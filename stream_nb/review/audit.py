"""`audit`: the labels that the rest of the ledger speaks against most."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.core.progress import UNWATCHED, Advance, Progress
from stream_nb.core.records import Label
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.listing import Listed, shown_record
from stream_nb.model.state import read_model
from stream_nb.review.suggest import check_limit
from stream_nb.store.protocol import Store
from stream_nb.tuning.tuner import HeldScores, score_records

_TINY = 1e-300  # stands for a probability that has rounded to 0


class _Suspect(NamedTuple):
    odds: float  # the logarithm of how much likelier `suggested` is than its label
    key: bytes
    label: Label
    suggested: Label
    confidence: float


def audit(store: Store, limit: int = 20, progress: Progress = UNWATCHED) -> list[Listed]:
    """Scores each label from a person as if its record had never been learned. It changes nothing."""
    check_limit(limit)
    model = read_model(store)
    worst: dict[bytes, _Suspect] = {}
    with progress.stage("Auditing", model.ledger_size) as advance:
        for scores in _held_out(store, advance):
            worst |= {one.key: one for one in _suspects(scores)}
            worst = {one.key: one for one in heapq.nlargest(limit, worst.values(), lambda one: one[:2])}
    keys, found = list(worst), []
    for start in range(0, len(keys), reading.STEP):
        step = reading.read_entries(store, model, keys[start : start + reading.STEP])
        for key, history in step.histories():
            suspect = worst[key]
            if history.learned and history.learned.label == suspect.label:  # not corrected meanwhile
                verdict = {"suggested": suspect.suggested, "confidence": suspect.confidence}
                record = shown_record(key, history, step.model)
                found.append({"id": record["id"], "label": record["label"]} | verdict | record)
    return found


def _held_out(store: Store, advance: Advance) -> Iterator[HeldScores]:
    """The layer is left out. It was fitted to the labels in question, and has learned their mistakes."""
    for entries in store.scan("ledger"):
        keys = list(entries)
        while keys:  # each pass takes as many as fit in one step
            model = read_model(store)
            if not (scores := score_records(store, model, model.settings, model.meta.tuning, False, keys)):
                break
            yield scores
            done = set(scores.keys)
            keys = [key for key in keys if key not in done]
        advance(len(entries))


def _suspects(scores: HeldScores) -> Iterator[_Suspect]:
    shares, each = scores.probabilities, np.arange(len(scores.keys))
    winners = scores.ranking.order[:, 0]
    best, own = shares[each, winners], shares[each, scores.classes]
    odds = np.log(best) - np.log(np.maximum(own, _TINY))
    for at in np.flatnonzero(scores.has_evidence & (best > own)).tolist():
        label, suggested = scores.labels[scores.classes[at]], scores.labels[winners[at]]
        yield _Suspect(float(odds[at]), scores.keys[at], label, suggested, float(best[at]))
