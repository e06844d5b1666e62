"""`audit`: the labels that the rest of the ledger speaks against most."""

import heapq
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import scipy

from stream_nb.core.progress import UNWATCHED, Advance, Progress
from stream_nb.core.records import CONFIRMS, Labels, label_set
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.listing import Listed, plain, shown_record
from stream_nb.model.state import Model, read_model
from stream_nb.review.suggest import check_limit
from stream_nb.store.protocol import Store
from stream_nb.tuning.results import HeldScores
from stream_nb.tuning.tuner import score_records

_TINY = 1e-300  # stands for a probability that has rounded to 0


class _Suspect(NamedTuple):
    odds: float  # the logarithm of how much likelier `suggested` is than its label
    key: bytes
    label: Labels
    suggested: Labels
    confidence: float


class Audit(NamedTuple):
    records: list[Listed]
    total: int


def audit(store: Store, limit: int = 20, progress: Progress = UNWATCHED) -> Audit:
    """Scores each label from a person as if its record had never been learned. It changes nothing.

    A label that a reviewer has confirmed is not doubted again.
    """
    check_limit(limit)
    model, total = read_model(store), 0
    worst: dict[bytes, _Suspect] = {}
    with progress.stage("Auditing", model.ledger_size) as advance:
        for scores in _held_out(store, advance):
            some = {
                one.key: one for one in (_suspect_sets if model.settings.multi_label else _suspects)(scores)
            }
            for key in _confirmed(store, model, list(some)):
                del some[key]
            total += len(some)
            worst = {
                one.key: one for one in heapq.nlargest(limit, (worst | some).values(), lambda one: one[:2])
            }
    keys, found = list(worst), []
    for start in range(0, len(keys), reading.STEP):
        step = reading.read_entries(store, model, keys[start : start + reading.STEP])
        for key, history in step.histories():
            suspect = worst[key]
            if history.learned and history.learned.label == suspect.label:  # not corrected meanwhile
                verdict = {"suggested": plain(suspect.suggested), "confidence": suspect.confidence}
                record = shown_record(key, history, step.model)
                found.append({"id": record["id"], "label": record["label"]} | verdict | record)
    return Audit(found, total)


def _confirmed(store: Store, model: Model, keys: list[bytes]) -> Iterator[bytes]:
    for start in range(0, len(keys), reading.STEP):
        for key, history in reading.read_entries(
            store, model, keys[start : start + reading.STEP]
        ).histories():
            if history.learned and CONFIRMS in (history.learned.meta or ()):
                yield key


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
    winners, classes = scores.ranking.order[:, 0], scores.truth.argmax(axis=1)
    best, own = shares[each, winners], shares[each, classes]
    odds = np.log(best) - np.log(np.maximum(own, _TINY))
    for at in np.flatnonzero(scores.has_evidence & (best > own)).tolist():
        label, suggested = scores.labels[classes[at]], scores.labels[winners[at]]
        yield _Suspect(float(odds[at]), scores.keys[at], label, suggested, float(best[at]))


def _suspect_sets(scores: HeldScores) -> Iterator[_Suspect]:
    """A label is missing if it is likely. One that is given is doubted if it is less likely than usual."""
    truth, shares = scores.truth, scores.probabilities
    odds, usual = (
        scipy.special.logit(shares.clip(_TINY, 1 - 1e-15)),
        scipy.special.logit(truth.mean(axis=0).clip(1e-9, 0.5)),
    )
    doubts = np.where(
        truth, np.minimum(usual, scipy.special.logit(scores.ranking.threshold)) - odds, odds
    ) * (shares > 0)
    for at in np.flatnonzero(scores.has_evidence & (doubts.max(axis=1) > 0)).tolist():
        given, better = (
            label_set(compress(scores.labels, own)) for own in (truth[at], truth[at] ^ (doubts[at] > 0))
        )
        worst = at, doubts[at].argmax()
        yield _Suspect(
            float(doubts[worst]), scores.keys[at], given, better, float(abs(truth[worst] - shares[worst]))
        )
