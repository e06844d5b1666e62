"""Totals and a batch's rows to log scores: words, categorical and numeric fields, and the prior once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.bayes import gaussian, words
from stream_nb.bayes.counts import Evidence, Floats, Totals, Variant
from stream_nb.bayes.prior import given_prior, own_prior


class Scores(NamedTuple):
    """Log scores of shape (records, classes), with the parts that explain them."""

    joint: Floats
    prior: Floats  # (records, classes): the part of `joint` that is the prior's
    scale: Floats  # (records,): what calibration multiplied the features' weights by
    length: Floats  # (records,): known features; 0 means that `joint` is the prior
    tokens: Floats  # (records,): word occurrences
    unknown: Floats  # (records,): those that are out of vocabulary
    amounts: sparse.csc_array  # (records, features): how many times each feature counts
    weights: Floats  # (features, classes)
    densities: dict[str, Floats]  # (records, classes) per numeric field


class NaiveBayes:
    """One version of a model under one variant. Building it costs nothing per word."""

    def __init__(self, totals: Totals, variant: Variant, label_keys: Sequence[str]) -> None:
        self.totals = totals
        self.variant = variant
        total = totals.presences if variant.by_presence else totals.occurrences
        self._class_term = words.class_term(variant, total, totals.distinct, totals.vocabulary)
        self._own_prior = own_prior(variant, totals.documents, total, totals.distinct)
        self.plain_prior = given_prior(variant.prior or "learned", totals.documents, label_keys)
        self._numeric, self._variance_floor = gaussian.usable(totals.numeric)
        nothing = np.zeros((1, len(total)))
        self.absent = nothing[0]
        if variant.likelihood == "bernoulli":
            self.absent = words.absent_term(variant, totals, totals.documents)
        self.unknown_weight = self.word_weights(nothing, nothing)[0] * words.scores_unknown(variant)

    def word_weights(self, occurrences: Floats, documents: Floats) -> Floats:
        """What one occurrence of each word adds to each class, shape (words, classes)."""
        counts = documents if self.variant.by_presence else occurrences
        weights = words.row_term(self.variant, counts, self.totals.documents) - self._class_term
        if words.uses_idf(self.variant):
            weights *= words.idf(documents.sum(axis=1, keepdims=True), self.totals.documents.sum())
        return weights

    def prior(self, scale: Floats | float, has_fields: Floats | bool) -> Floats:
        """Calibration is fitted with the likelihood's own prior. A given one takes its place, unscaled."""
        own = self._own_prior * has_fields if self.variant.likelihood == "complement" else self._own_prior
        return own * scale if self.variant.prior is None else own * (scale - 1) + self.plain_prior

    def score(self, evidence: Evidence) -> Scores:
        variant, counts = self.variant, evidence.counts
        known, is_word = evidence.documents.any(axis=1), evidence.word_columns()
        weights = self.word_weights(evidence.occurrences, evidence.documents)
        for field, columns in evidence.fields.items():
            if field in self.totals.categorical:
                records, values = self.totals.categorical[field]
                smoothed = evidence.documents[columns] + variant.alpha
                weights[columns] = np.log(smoothed / (records + variant.alpha * values))
        weights[~known] = 0

        amounts = counts
        if variant.by_presence:
            amounts = sparse.csc_array((np.ones(counts.nnz), counts.indices, counts.indptr), counts.shape)
        kinds = np.stack([is_word & known, is_word & ~known, ~is_word & known], axis=1).astype(float)
        occurring = counts @ kinds
        known_words, unknown_words, fields = (amounts @ kinds if variant.by_presence else occurring).T
        joint = amounts @ weights + self.absent
        joint += words.unknown_amount(variant, unknown_words)[:, None] * self.unknown_weight

        densities = {}
        for name in sorted(evidence.numeric.keys() & self._numeric.keys()):
            numbers, moments = evidence.numeric[name], self._numeric[name]
            densities[name] = gaussian.log_density(
                numbers, moments.mean, moments.variance + self._variance_floor
            )
            joint += densities[name]
            fields = fields + ~np.isnan(numbers)

        length = known_words + fields
        scale = np.where(length > 0, 1 / (variant.temperature * np.maximum(length, 1) ** variant.exponent), 0)
        informed = self.prior(scale[:, None], np.minimum(fields, 1)[:, None])
        prior = np.where(length[:, None] > 0, informed, self.plain_prior)
        tokens, unknown = occurring[:, 0] + occurring[:, 1], occurring[:, 1]
        joint = joint * scale[:, None] + prior
        return Scores(joint, prior, scale, length, tokens, unknown, amounts, weights, densities)


def probabilities(joint: Floats) -> Floats:
    """
    >>> probabilities(np.array([[-1000.0, -1000.0]])).tolist()
    [[0.5, 0.5]]
    """
    odds: Floats = np.exp(joint - joint.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds
