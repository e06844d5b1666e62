"""Why the winner is ahead of the runner-up. The parts are in log odds, and sum to the gap."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.maths.bayes.counts import Evidence, Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores
from stream_nb.maths.layer.features import features_of, shares_of
from stream_nb.scoring.blended import Refitted
from stream_nb.scoring.embedded import Term
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.view import Scored, View
from stream_nb.text.keys import namespace, readable

_MOST = 50  # features; the rest go into the remainder


class Part(NamedTuple):
    weight: float
    feature: str
    kind: str
    times: int


class _Gap:
    """One record's gap, as the terms of its score add their shares to it."""

    def __init__(self) -> None:
        self.prior = 0.0
        self.embedding: float | None = None
        self.keys: dict[bytes, float] = {}
        self.numbers: dict[str, float] = {}
        self.pairs: list[tuple[str, float]] = []

    def add(self, keys: Iterable[tuple[bytes, float]], numbers: Iterable[tuple[str, float]] = ()) -> None:
        for key, weight in keys:
            self.keys[key] = self.keys.get(key, 0.0) + weight
        for name, weight in numbers:
            self.numbers[name] = self.numbers.get(name, 0.0) + weight


def explanations(view: View, lookup: Lookup, scores: Scored) -> list[dict[str, Any]]:
    rivals = np.argsort(-scores.joint, axis=1, kind="stable")[:, :2]
    on_joint, gaps = np.zeros_like(scores.joint), [_Gap() for _ in rivals]
    np.put_along_axis(on_joint, rivals, np.array([[1.0, -1.0]]) * view.sharpness, axis=1)
    on_instant, on_unlayered = np.zeros_like(on_joint), on_joint.copy()
    if view.blender and scores.frozen:
        refitted = view.blender.refitted
        on_correction = np.zeros_like(scores.frozen.joint)
        for at in np.flatnonzero(scores.live.length).tolist():
            recipe = view.blender.recipe(scores.unlayered[at], scores.joint[at], on_joint[at])
            on_instant[at], on_correction[at], on_unlayered[at] = recipe
            _add_layer(gaps[at], refitted, lookup, at, on_correction[at] * refitted.layer.strengths.linear)
        blocks = ((keys, refitted.evidence(keys, live)) for keys, live in lookup.blocks())
        on_frozen = on_correction * (refitted.layer.strengths.bayes - 1)
        _add_bayes(gaps, refitted.bayes, blocks, lookup, scores.frozen, on_frozen)
    on_live = on_instant + on_unlayered
    if term := scores.embedded:
        on_live = on_instant + term.on_bayes * on_unlayered
        if scores.relief:
            on_live += scores.relief.coefficients(on_joint)
        on_scores = term.beside_layer * on_instant + term.on_scores * on_unlayered
        _add_embeddings(gaps, term, on_scores, on_joint - on_live)
    _add_bayes(gaps, view.bayes, lookup.blocks(), lookup, scores.live, on_live)
    if lookup.paired:
        parts = lookup.paired.parts(view.bayes.variant.alpha, on_live * scores.live.scale[:, None])
        for gap, pairs in zip(gaps, parts, strict=True):
            gap.pairs = pairs

    explained = []
    for at, (gap, runner_up) in enumerate(zip(gaps, rivals[:, 1], strict=True)):
        bag, whole = lookup.bags[at], float(scores.joint[at] @ on_joint[at])
        shown = _largest(gap, Counter(bag.keys.split()) + Counter(bag.counts))
        explained.append(
            {
                "runner_up": view.labels[runner_up],
                "gap": whole,
                "prior": gap.prior,
                "remainder": whole - gap.prior - sum(part.weight for part in shown),
                "features": [
                    {"feature": name, "kind": kind, "count": count, "weight": weight}
                    for weight, name, kind, count in shown
                ],
            }
        )
    return explained


def _add_bayes(
    gaps: list[_Gap],
    bayes: NaiveBayes,
    blocks: Iterable[tuple[list[bytes], Evidence]],
    lookup: Lookup,
    scores: Scores,
    coefficients: Floats,
) -> None:
    """Adds each record's known features and its prior, as its `coefficients` combine the classes."""
    scaled = coefficients * scores.scale[:, None]
    for keys, evidence in blocks:
        amounts: sparse.csr_array = bayes.amounts(evidence.counts).tocsr()
        weights = bayes.weights(evidence)
        for at, gap in enumerate(gaps):
            entries, classes = slice(*amounts.indptr[at : at + 2]), np.flatnonzero(scaled[at])
            columns = amounts.indices[entries]
            leads = amounts.data[entries] * (weights[np.ix_(columns, classes)] @ scaled[at, classes])
            found = zip(columns.tolist(), leads.tolist(), evidence.known[columns].tolist(), strict=True)
            gap.add((keys[column], lead) for column, lead, is_known in found if is_known)
    for at, gap in enumerate(gaps):
        gap.prior += float(scores.prior[at] @ coefficients[at])
        fields = scores.densities.keys() & lookup.bags.numeric.get(at, ())
        gap.add((), ((name, float(scores.densities[name][at] @ scaled[at])) for name in fields))


def _add_embeddings(gaps: list[_Gap], term: Term, on_scores: Floats, on_prior: Floats) -> None:
    leads, priors = (term.scores * on_scores).sum(axis=1), (term.given_prior * on_prior).sum(axis=1)
    for gap, lead, prior, is_evidence in zip(
        gaps, leads.tolist(), priors.tolist(), term.is_evidence, strict=True
    ):
        gap.prior += prior
        gap.embedding = lead if is_evidence or lead else None


def _add_layer(gap: _Gap, refitted: Refitted, lookup: Lookup, at: int, coefficients: Floats) -> None:
    """A pair's weight, and that of a word's part, go to the words. The constant's goes to the prior."""
    layer, bags = refitted.layer, lookup.bags.part(at, at + 1)
    names, values, _ = features_of(bags, layer.grams)
    shares = shares_of(bags, layer.grams, values.data * (layer.weights.sparse_rows(names) @ coefficients))
    keys = zip(bags.matrix.keys, shares.keys.tolist(), strict=True)
    gap.add((pair for pair in keys if pair[1]), (pair for pair in shares.numbers.items() if pair[1]))
    gap.prior += shares.constant


def _largest(gap: _Gap, counts: Mapping[bytes, int]) -> list[Part]:
    parts = [
        Part(weight, readable(key), "categorical" if namespace(key) else "word", counts[key])
        for key, weight in gap.keys.items()
    ]
    parts += [Part(weight, name, "numeric", 1) for name, weight in gap.numbers.items()]
    parts += [Part(weight, name, "pair", 1) for name, weight in gap.pairs]
    whole = [] if gap.embedding is None else [Part(gap.embedding, "(meaning)", "embedding", 1)]
    strongest = heapq.nsmallest(_MOST - len(whole), parts, key=lambda part: (-abs(part.weight), part.feature))
    return sorted(whole + strongest, reverse=True)
