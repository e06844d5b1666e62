"""Naive Bayes for several labels a record: each label against the records that lack it, in log odds.

The last column of the counts is that of all records, so "the rest" is a subtraction.
"""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from stream_nb.maths.bayes import gaussian, words
from stream_nb.maths.bayes.counts import Evidence, Floats, Moments, Totals, Variant
from stream_nb.maths.bayes.naive_bayes import Scores, Sums, at_most_once
from stream_nb.maths.young import POOLED

Histograms = list[tuple[Floats, Floats]]

_FEWEST_NUMBERS, _MOST_OF_A_NUMBER = 5, 5.0  # under `pooled`: on each side; and in log odds


def sides(counts: Floats) -> tuple[Floats, Floats]:
    """Those of each label, and those of the rest.

    >>> [side.tolist() for side in sides(np.array([2.0, 3, 4]))]
    [[2.0, 3.0], [2.0, 1.0]]
    """
    return counts[..., :-1], np.maximum(counts[..., -1:] - counts[..., :-1], 0)


class AgainstRest:
    """As `NaiveBayes`, but without the prior. Only `bernoulli` needs the histograms of the `rests`."""

    def __init__(self, totals: Totals, variant: Variant, rests: Histograms | None = None) -> None:
        self.totals, self.variant = totals, variant
        self._documents = sides(totals.documents)
        self._sizes = sides(totals.presences if variant.by_presence else totals.occurrences)
        self._absent: Floats | float = 0.0
        if rests is not None:
            others = replace(totals, histograms=rests, distinct=totals.distinct[-1:])
            own, rest = (
                words.absent_term(variant, side, documents)
                for side, documents in zip((totals.of(slice(-1)), others), self._documents, strict=True)
            )
            self._absent = own - rest

    def amounts(self, evidence: Evidence) -> sparse.csc_array:
        return at_most_once(evidence.amounts) if self.variant.by_presence else evidence.amounts

    def weights(self, evidence: Evidence) -> Floats:
        """What each feature adds to each label's log odds, shape (features, labels)."""
        weights, alpha = self._word_weights(evidence.occurrences, evidence.documents), self.variant.alpha
        for field, columns in evidence.fields.items():
            if field in self.totals.categorical:
                records, values = self.totals.categorical[field]
                if self.variant.likelihood == "pooled":
                    weights[columns] = _pooled(evidence.documents[columns], records)
                else:
                    having, lacking = sides(evidence.documents[columns]), sides(records)
                    own, rest = (
                        (a + alpha) / (b + alpha * values) for a, b in zip(having, lacking, strict=True)
                    )
                    weights[columns] = np.log(own / rest)
        weights[~evidence.known] = 0
        return weights

    def sums(self, evidence: Evidence) -> Sums:
        return Sums.of(evidence, self.amounts(evidence), self.weights(evidence))

    def score(self, sums: Sums, numeric: Mapping[str, Floats]) -> Scores:
        """`numeric` holds each field's values, shape (records,), with NaN where one is missing."""
        variant, fields, joint, densities = self.variant, sums.fields, sums.joint + self._absent, {}
        if words.scores_unknown(variant):
            nothing = np.zeros((1, len(self.totals.documents)))
            unknown = words.unknown_amount(variant, sums.unknown_words)
            joint += unknown[:, None] * self._word_weights(nothing, nothing)
        usable, floor = gaussian.usable(self.totals.of(slice(-1, None)).numeric) if numeric else ({}, 0)
        for name in sorted(numeric.keys() & usable.keys()):
            densities[name] = self._density(self.totals.numeric[name], numeric[name], floor)
            joint += densities[name]
            fields = fields + ~np.isnan(numeric[name])
        length = sums.known_words + fields
        scale = np.where(length > 0, variant.scale(np.maximum(length, 1)), 0)
        joint *= scale[:, None]
        return Scores(joint, np.zeros_like(joint), scale, length, None, densities)

    def _word_weights(self, occurrences: Floats, documents: Floats) -> Floats:
        variant, totals = self.variant, self.totals
        if variant.likelihood == "pooled":
            return _pooled(documents, totals.presences)
        counts = sides(documents if variant.by_presence else occurrences)
        own, rest = (
            words.row_term(variant, side, records) - words.class_term(variant, size, size, totals.vocabulary)
            for side, records, size in zip(counts, self._documents, self._sizes, strict=True)
        )
        if words.uses_idf(variant):
            return (own - rest) * words.idf(documents[:, -1:], totals.documents[-1])
        return own - rest

    def _density(self, field: Moments, values: Floats, floor: float) -> Floats:
        count, mean, variance, _ = field
        others = np.maximum(count[-1] - count[:-1], 0)
        share = count[:-1] / np.maximum(others, 1)
        shift = (mean[:-1] - mean[-1]) * share  # from the mean of all to that of the rest, turned round
        spread = variance[-1] * (1 + share) - (variance[:-1] + (mean[:-1] - mean[-1]) ** 2) * share - shift**2
        means, variances = np.append(mean[:-1], mean[-1] - shift), np.append(variance[:-1], spread.clip(0))
        own, rest = np.hsplit(gaussian.log_density(values, means, variances + floor), 2)
        fewest = np.minimum(count[:-1], others)
        is_pooled, odds = self.variant.likelihood == "pooled", own - rest
        odds = odds.clip(-_MOST_OF_A_NUMBER, _MOST_OF_A_NUMBER) if is_pooled else odds
        return np.where(fewest >= (_FEWEST_NUMBERS if is_pooled else 1), odds, 0)


def _pooled(documents: Floats, sizes: Floats) -> Floats:
    """`words.share_against` for a label, less that for the rest, in few passes over the array."""
    own, rest = ((1 - POOLED) * sizes[-1] / np.maximum(side, 1) for side in sides(sizes))
    shares = np.minimum(documents[:, :-1] / np.maximum(documents[:, -1:], 1), 1)
    below = (POOLED + rest) - shares * rest
    shares *= own
    shares += POOLED
    shares /= below
    return np.log(shares, out=shares)
