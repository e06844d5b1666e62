"""Why the winner is ahead of the runner-up, or a label likely: log odds that sum to the gap."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core.records import label_text
from stream_nb.maths import young
from stream_nb.maths.bayes.against_rest import AgainstRest
from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, at_most_once
from stream_nb.maths.layer.features import features_of, shares_of
from stream_nb.maths.weighing import Pieces
from stream_nb.scoring.decide import Ranking, ranked
from stream_nb.scoring.label_view import ServedLabels
from stream_nb.scoring.lookup import Block, Lookup
from stream_nb.scoring.view import Served
from stream_nb.scoring.views import AnyView
from stream_nb.text.bags import Bag
from stream_nb.text.keys import namespace, readable
from stream_nb.text.parts import Kind

_Served = Served | ServedLabels

_MOST = 50  # features; the rest go into the remainder
_OPENING = 6  # tokens by which a part of the message is named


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
        self.taught = 0.0
        self.keys = defaultdict[bytes, float](float)
        self.numbers = defaultdict[str, float](float)
        self.pairs: list[tuple[str, float]] = []


def explanations(view: AnyView, lookup: Lookup, score: _Served, ranking: Ranking) -> list[dict[str, Any]]:
    """Under --multi-label, that of the likeliest label, with one for each chosen label under `labels`."""
    rivals, each = ranked(score.logits, 2), np.arange(len(score.logits))
    signs = np.zeros_like(score.logits)
    signs[each, rivals[:, 0]] = 1
    if ranking.chosen is None:
        signs[each, rivals[:, 1]] = -1
    runners_up = [view.labels[at] if ranking.chosen is None else None for at in rivals[:, -1].tolist()]
    split = _split(view, lookup, score, signs)
    explained = [{"runner_up": label, **one} for label, one in zip(runners_up, split, strict=True)]
    if ranking.chosen is not None:
        for one in explained:
            one["labels"] = {}
        for places in zip_longest(*ranking.chosen):
            own = {at: place for at, place in enumerate(places) if place is not None}
            signs = np.zeros_like(signs)
            signs[list(own), list(own.values())] = 1
            split = _split(view, lookup, score, signs)
            for at, place in own.items():
                explained[at]["labels"][label_text(view.labels[place])] = split[at]
    for at, one in enumerate(explained if lookup.pieces else ()):
        if lookup.pieces and len(parts := _parts(lookup.bags[at], at, *lookup.pieces)) > 1:
            one["parts"] = parts
    return explained


def _split(view: AnyView, lookup: Lookup, score: _Served, signs: Floats) -> list[dict[str, Any]]:
    """Each record's sum of `signs * logits`, by feature."""
    splitter, explained = _Splitter(view, lookup, score, np.flatnonzero(signs.any(axis=1)).tolist()), []
    for name, term in score.terms.items():
        getattr(splitter, name)(score.coefficients(term, signs))
    for at, gap in enumerate(splitter.gaps):
        bag, whole = lookup.bags[at], float(score.logits[at] @ signs[at])
        gap.taught = 0.0 if score.taught is None else float(score.taught[at] @ signs[at])
        shown = _largest(gap, Counter(bag.keys.split()) + Counter(bag.counts))
        explained.append(
            {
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


def _parts(bag: Bag, at: int, pieces: Pieces, weights: Floats) -> list[dict[str, Any]]:
    """Those of the text in order, each with the weight under which its features are listed."""
    own, keys = slice(*pieces.bags.searchsorted([at, at + 1])), iter(bag.keys.split())
    columns = (column[own].tolist() for column in (pieces.kinds, pieces.sharing, pieces.sizes, weights))
    parts = []
    for kind, sharing, size, weight in zip(*columns, strict=True):
        opening = " ".join(map(readable, list(islice(keys, size))[:_OPENING]))
        if kind != Kind.GIVEN:
            name = "boilerplate" if kind == Kind.TEXT and sharing == 1 else Kind(kind).name.lower()
            parts.append({"kind": name, "weight": round(weight, 4), "tokens": size, "begins": opening})
    return parts


class _Splitter:
    """A method for each term, by its name, adds that term's share to the gaps, given its coefficients."""

    def __init__(self, view: AnyView, lookup: Lookup, score: _Served, wanted: list[int]) -> None:
        self.view, self.lookup, self.score = view, lookup, score
        self.gaps = [_Gap() for _ in range(len(lookup.bags))]
        self._wanted = [(at, self.gaps[at]) for at in wanted]

    def bayes(self, on_term: Floats) -> None:
        self._add_bayes(self.view.bayes, self.lookup.blocks(), self.score.live, on_term)

    def frozen(self, on_term: Floats) -> None:
        layer = self.view.layer
        assert layer is not None
        scores, coefficients = layer.frozen_scores(self.lookup), layer.in_its_columns(on_term)
        self._add_bayes(layer.frozen, layer.frozen_blocks(self.lookup), scores, coefficients)

    def layer(self, on_term: Floats) -> None:
        """A pair's weight, and that of a word's part, go to the words. The constant's goes to the prior."""
        assert self.view.layer is not None
        layer, coefficients = self.view.layer.refitted.layer, self.view.layer.in_its_columns(on_term)
        for at, gap in self._wanted:
            bags = self.lookup.bags.part(at, at + 1)
            names, values, _ = features_of(bags, layer.grams)
            amounts = values.data * (layer.weights.sparse_rows(names) @ coefficients[at])
            shares = shares_of(bags, layer.grams, amounts)
            for column in np.flatnonzero(shares.keys):
                gap.keys[bags.matrix.keys[column]] += shares.keys.item(column)
            for name, weight in shares.numbers.items():
                if weight:
                    gap.numbers[name] += weight
            gap.prior += shares.constant

    def pairs(self, on_term: Floats) -> None:
        assert self.lookup.pairs is not None
        estimators = Estimators(self.lookup.pair_counts, self.view.bayes.variant.alpha)
        pairs, is_above = self.lookup.pairs[0], np.triu(estimators.is_pair)
        names = list(map(readable, pairs.value_keys))
        leads = np.einsum("rijc,rc->rij", estimators.shares(), on_term * self.score.live.scale[:, None])
        for gap, values, is_pair, lead in zip(self.gaps, pairs.values, is_above, leads, strict=True):
            first, second = (values[side].tolist() for side in np.nonzero(is_pair))
            found = zip(first, second, lead[is_pair].tolist(), strict=True)
            gap.pairs = [(f"{names[one]} & {names[other]}", weight) for one, other, weight in found]

    def prior(self, on_term: Floats, name: str = "prior") -> None:
        leads = (self.score.terms[name].scores * on_term).sum(axis=1).tolist()
        for gap, lead in zip(self.gaps, leads, strict=True):
            gap.prior += lead

    def embeddings(self, on_term: Floats, name: str = "embeddings") -> None:
        assert self.score.has_meaning is not None
        leads = (self.score.terms[name].scores * on_term).sum(axis=1).tolist()
        for gap, lead, has_meaning in zip(self.gaps, leads, self.score.has_meaning, strict=True):
            gap.embedding = (gap.embedding or 0) + lead if has_meaning or lead else gap.embedding

    def young_prior(self, on_term: Floats) -> None:
        self.prior(on_term, "young_prior")

    def young_meaning(self, on_term: Floats) -> None:
        self.embeddings(on_term, "young_meaning")

    def young_words(self, on_term: Floats) -> None:
        totals, (_, lengths) = self.view.model.totals, self.lookup.young_words
        for keys, evidence in self.lookup.blocks():
            weights, scaled = young.word_weights(evidence, totals), on_term / np.sqrt(lengths)[:, None]
            self._add_features(keys, evidence.known, at_most_once(evidence.amounts).tocsr(), weights, scaled)

    def _add_bayes(
        self, bayes: NaiveBayes | AgainstRest, blocks: Iterable[Block], scores: Scores, coefficients: Floats
    ) -> None:
        """Adds each record's known features and its prior, as its `coefficients` combine the classes."""
        scaled = coefficients * scores.scale[:, None]
        for keys, evidence in blocks:
            self._add_features(
                keys, evidence.known, bayes.amounts(evidence).tocsr(), bayes.weights(evidence), scaled
            )
        for at, gap in self._wanted:
            gap.prior += float(scores.prior[at] @ coefficients[at])
            for name in scores.densities.keys() & self.lookup.bags.numeric.get(at, ()):
                gap.numbers[name] += float(scores.densities[name][at] @ scaled[at])

    def _add_features(
        self, keys: list[bytes], known: Flags, amounts: sparse.csr_array, weights: Floats, scaled: Floats
    ) -> None:
        for at, gap in self._wanted:
            entries, classes = slice(*amounts.indptr[at : at + 2]), np.flatnonzero(scaled[at])
            columns = amounts.indices[entries]
            leads = amounts.data[entries] * (weights[np.ix_(columns, classes)] @ scaled[at, classes])
            is_known = known[columns]
            for column, lead in zip(columns[is_known].tolist(), leads[is_known].tolist(), strict=True):
                gap.keys[keys[column]] += lead


def _largest(gap: _Gap, counts: Mapping[bytes, int]) -> list[Part]:
    parts = [
        Part(weight, readable(key), "categorical" if namespace(key) else "word", counts[key])
        for key, weight in gap.keys.items()
    ]
    parts += [Part(weight, name, "numeric", 1) for name, weight in gap.numbers.items()]
    parts += [Part(weight, name, "pair", 1) for name, weight in gap.pairs]
    whole = [] if gap.embedding is None else [Part(gap.embedding, "(meaning)", "embedding", 1)]
    whole += [Part(gap.taught, "(taught)", "taught", 1)] if gap.taught else []
    strongest = heapq.nsmallest(_MOST - len(whole), parts, key=lambda part: (-abs(part.weight), part.feature))
    return sorted(whole + strongest, reverse=True)
