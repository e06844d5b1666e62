"""Why the winner is ahead of the runner-up. The parts are in log odds, and sum to the gap."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Evidence, Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores
from stream_nb.maths.layer.features import features_of, shares_of
from stream_nb.scoring.decide import ranked
from stream_nb.scoring.fetch import Lookup
from stream_nb.scoring.view import Served, View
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


def explanations(view: View, lookup: Lookup, score: Served) -> list[dict[str, Any]]:
    rivals = ranked(score.logits, 2)
    signs, gaps = np.zeros_like(score.logits), [_Gap() for _ in rivals]
    np.put_along_axis(signs, rivals, np.array([[1.0, -1.0]]), axis=1)
    for name, term in score.terms.items():
        _SPLITS[name](gaps, view, lookup, score, score.coefficients(term, signs))

    explained = []
    for at, (gap, runner_up) in enumerate(zip(gaps, rivals[:, 1], strict=True)):
        bag, whole = lookup.bags[at], float(score.logits[at] @ signs[at])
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


def _split_bayes(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    _add_bayes(gaps, view.bayes, lookup.blocks(), lookup, score.live, on_term)


def _split_frozen(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    assert view.layer is not None
    blocks, frozen = view.layer.frozen_blocks(lookup), view.layer.frozen_scores(lookup)
    _add_bayes(gaps, view.layer.frozen, blocks, lookup, frozen, view.layer.in_its_columns(on_term))


def _split_layer(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    """A pair's weight, and that of a word's part, go to the words. The constant's goes to the prior."""
    assert view.layer is not None
    layer, coefficients = view.layer.refitted.layer, view.layer.in_its_columns(on_term)
    for at, gap in enumerate(gaps):
        bags = lookup.bags.part(at, at + 1)
        names, values, _ = features_of(bags, layer.grams)
        amounts = values.data * (layer.weights.sparse_rows(names) @ coefficients[at])
        shares = shares_of(bags, layer.grams, amounts)
        keys = zip(bags.matrix.keys, shares.keys.tolist(), strict=True)
        gap.add((pair for pair in keys if pair[1]), (pair for pair in shares.numbers.items() if pair[1]))
        gap.prior += shares.constant


def _split_pairs(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    assert lookup.pairs is not None
    pairs, estimators = lookup.pairs[0], Estimators(lookup.pair_counts, view.bayes.variant.alpha)
    names = list(map(readable, pairs.value_keys))
    leads = np.einsum("rijc,rc->rij", estimators.shares(), on_term * score.live.scale[:, None])
    for gap, values, is_pair, lead in zip(
        gaps, pairs.values, np.triu(estimators.is_pair), leads, strict=True
    ):
        first, second = (values[side].tolist() for side in np.nonzero(is_pair))
        found = zip(first, second, lead[is_pair].tolist(), strict=True)
        gap.pairs = [(f"{names[one]} & {names[other]}", weight) for one, other, weight in found]


def _split_prior(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    for gap, lead in zip(gaps, (score.terms["prior"].scores * on_term).sum(axis=1).tolist(), strict=True):
        gap.prior += lead


def _split_embeddings(gaps: list[_Gap], view: View, lookup: Lookup, score: Served, on_term: Floats) -> None:
    assert score.has_meaning is not None
    leads = (score.terms["embeddings"].scores * on_term).sum(axis=1).tolist()
    for gap, lead, has_meaning in zip(gaps, leads, score.has_meaning, strict=True):
        gap.embedding = lead if has_meaning or lead else None


# For each term, what adds its share to the gaps, given the coefficients of its scores.
_SPLITS = {
    "bayes": _split_bayes,
    "pairs": _split_pairs,
    "prior": _split_prior,
    "embeddings": _split_embeddings,
    "layer": _split_layer,
    "frozen": _split_frozen,
}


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
