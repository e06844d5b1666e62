"""Totals and a batch's rows to log scores: words, categorical and numeric fields, and the prior once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.core.option_values import leaves_a_rest
from stream_nb.core.records import ByLabel
from stream_nb.maths.bayes import gaussian, words
from stream_nb.maths.bayes.counts import Evidence, Flags, Floats, Totals, Variant

_Sparse = TypeVar("_Sparse", sparse.csr_array, sparse.csc_array)


class Sums(NamedTuple):
    """What some of the records' features add up to. The sums of separate features can be added."""

    joint: Floats  # (records, classes)
    known_words: Floats  # (records,), as often as they count
    unknown_words: Floats
    fields: Floats  # known categorical values
    tokens: Floats  # word occurrences
    unknown: Floats  # those that are out of vocabulary

    @staticmethod
    def of(evidence: Evidence, amounts: sparse.csc_array, weights: Floats) -> "Sums":
        known, is_word = evidence.known, evidence.word_columns()
        kinds = np.stack([is_word & known, is_word & ~known, ~is_word & known], axis=1).astype(float)
        occurring = evidence.counts @ kinds
        known_words, unknown_words, fields = (occurring if amounts is evidence.counts else amounts @ kinds).T
        tokens, unknown = occurring[:, 0] + occurring[:, 1], occurring[:, 1]
        return Sums(amounts @ weights, known_words, unknown_words, fields, tokens, unknown)

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))


class Scores(NamedTuple):
    """Log scores of shape (records, classes), with the parts that explain them."""

    joint: Floats
    prior: Floats  # (records, classes): the part of `joint` that is the prior's
    scale: Floats  # (records,): what calibration multiplied the features' weights by
    length: Floats  # (records,): known features; 0 means that `joint` is the prior
    given_prior: Floats | None  # (records, classes): the part of `prior` that is owed to --prior
    densities: Mapping[str, Floats] = {}  # (records, classes) per numeric field


def calibrated(variant: Variant, evidence: Floats, length: Floats, own: Floats, plain: Floats) -> Scores:
    """From what each record's `length` known features add up to, and two priors.

    Calibration is fitted with the likelihood's `own` prior. A given one, `plain`, takes its place unscaled.
    """
    is_informed = length[:, None] > 0
    scale = np.where(length > 0, variant.scale(np.maximum(length, 1)), 0)
    prior = np.where(is_informed, _prior(variant, own, plain, scale[:, None]), plain)
    given = None if variant.prior is None else np.where(is_informed, plain - own, 0)
    return Scores(evidence * scale[:, None] + prior, prior, scale, length, given)


def _prior(variant: Variant, own: Floats, plain: Floats, scale: Floats | float) -> Floats:
    return own * scale if variant.prior is None else own * (scale - 1) + plain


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
        is_scored = words.scores_unknown(variant)
        self.unknown_weight = (self.word_weights(nothing, nothing) if is_scored else nothing)[0]

    def word_weights(self, occurrences: Floats, documents: Floats) -> Floats:
        """What one occurrence of each word adds to each class, shape (words, classes)."""
        if self.variant.likelihood == "pooled":
            return words.against_everyone(documents, self.totals.presences)
        counts = documents if self.variant.by_presence else occurrences
        weights = words.row_term(self.variant, counts, self.totals.documents) - self._class_term
        if words.uses_idf(self.variant):
            weights *= words.idf(documents.sum(axis=1, keepdims=True), self.totals.documents.sum())
        return weights

    def prior_of_words(self, scale: float) -> Floats:
        """The prior of a record that has only words, and this scale of calibration."""
        return _prior(self.variant, self._own(False), self.plain_prior, scale)

    def _own(self, has_fields: Flags | bool) -> Floats:
        return self._own_prior * has_fields if self.variant.likelihood == "complement" else self._own_prior

    def weights(self, evidence: Evidence) -> Floats:
        """What each feature adds to each class each time it counts, shape (features, classes)."""
        weights = self.word_weights(evidence.occurrences, evidence.documents)
        for field, columns in evidence.fields.items():
            if field in self.totals.categorical:
                records, values = self.totals.categorical[field]
                smoothed = evidence.documents[columns] + self.variant.alpha
                weights[columns] = np.log(smoothed / (records + self.variant.alpha * values))
        weights *= evidence.known[:, None]
        return weights

    def amounts(self, evidence: Evidence) -> sparse.csc_array:
        """How many times each feature counts in each record."""
        return at_most_once(evidence.amounts) if self.variant.by_presence else evidence.amounts

    def sums(self, evidence: Evidence) -> Sums:
        return Sums.of(evidence, self.amounts(evidence), self.weights(evidence))

    def score(self, sums: Sums, numeric: Mapping[str, Floats]) -> Scores:
        """`numeric` holds each field's values, shape (records,), with NaN where one is missing."""
        variant, fields, joint = self.variant, sums.fields, sums.joint + self.absent
        if words.scores_unknown(variant):
            joint += words.unknown_amount(variant, sums.unknown_words)[:, None] * self.unknown_weight

        densities = {}
        for name in sorted(numeric.keys() & self._numeric.keys()):
            moments = self._numeric[name]
            densities[name] = gaussian.log_density(
                numeric[name], moments.mean, moments.variance + self._variance_floor
            )
            joint += densities[name]
            fields = fields + ~np.isnan(numeric[name])

        length, own = sums.known_words + fields, self._own(fields[:, None] > 0)
        return calibrated(variant, joint, length, own, self.plain_prior)._replace(densities=densities)


def at_most_once(amounts: _Sparse) -> _Sparse:
    return type(amounts)((np.minimum(amounts.data, 1.0), amounts.indices, amounts.indptr), amounts.shape)


def log_shares(amounts: Floats) -> Floats:
    """
    >>> np.exp(log_shares(np.array([3.0, 1.0]))).round(2).tolist()
    [0.75, 0.25]
    """
    return np.asarray(np.log(amounts / amounts.sum(axis=-1, keepdims=True)))


def own_prior(variant: Variant, documents: Floats, total: Floats, distinct: Floats) -> Floats:
    """The log prior that a likelihood learns."""
    if variant.likelihood == "snownlp":
        return log_shares(np.maximum(total + variant.alpha * distinct, min(variant.alpha, 1)))
    return log_shares(documents)


def given_prior(prior: str | dict[str, float], documents: Floats, label_keys: Sequence[str]) -> Floats:
    """The log prior that a user asked for.

    Shares that sum to less than 1 are taken as they are, and the other classes split the rest as they were
    learned. Any other shares are ratios among the named classes, and the others keep their learned share.

    >>> np.exp(given_prior({"a": 0.7}, np.array([1.0, 1.0, 2.0]), "abc")).round(2).tolist()
    [0.7, 0.1, 0.2]
    >>> np.exp(given_prior({"a": 0.9, "b": 0.1}, np.array([1.0, 1.0, 2.0]), "abc")).round(2).tolist()
    [0.45, 0.05, 0.5]
    """
    if isinstance(prior, str):
        return log_shares(np.ones_like(documents) if prior == "uniform" else documents)
    shares = ByLabel(prior.items())
    given = np.array([shares.get(key) or 0.0 for key in label_keys])
    amounts, named = documents.copy(), given > 0
    if leaves_a_rest(prior) and given.sum() < 1 and not named.all():
        amounts[named] = given[named] / (1 - given.sum()) * documents[~named].sum()
    else:
        amounts[named] = given[named] / given.sum() * documents[named].sum()
    return log_shares(amounts)


def probabilities(joint: Floats) -> Floats:
    """
    >>> probabilities(np.array([[-1000.0, -1000.0]])).tolist()
    [[0.5, 0.5]]
    """
    odds: Floats = np.exp(joint - joint.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


class WordWeights:
    """`NaiveBayes.score` for one message of words, from the weights of up to `most` words that have been met.

    NumPy's cost per call rules here, so this makes few.
    """

    def __init__(self, bayes: NaiveBayes, most: int = 100_000) -> None:
        self._bayes, width = bayes, len(bayes.plain_prior) + 1  # the last column says if a word is known
        self._most = min(most, bounds.rows_per_step(width))
        self._rows: dict[bytes, int] = {}
        self._weights = np.empty((0, width))
        self._fixed = bayes.prior_of_words(0.0)
        self._scaled = bayes.prior_of_words(1.0) - self._fixed + bayes.absent
        self._by_presence = bayes.variant.by_presence
        self._scores_unknown = words.scores_unknown(bayes.variant)

    def add(self, keys: Sequence[bytes], occurrences: Floats, documents: Floats) -> None:
        """Takes the rows of distinct `keys`."""
        if len(self._rows) + len(keys) > self._most:
            self._rows = {}
        start, fresh = len(self._rows), [at for at, key in enumerate(keys) if key not in self._rows]
        if start + len(fresh) > len(self._weights):
            self._weights, old = np.empty((2 * start + len(fresh), self._weights.shape[1])), self._weights
            self._weights[:start] = old[:start]
        if len(fresh) < len(keys):
            occurrences, documents = occurrences[fresh], documents[fresh]
        known, added = documents.any(axis=1, keepdims=True), self._weights[start : start + len(fresh)]
        added[:, :-1], added[:, -1:] = self._bayes.word_weights(occurrences, documents) * known, known
        self._rows.update((keys[at], row) for row, at in enumerate(fresh, start))

    def joint(self, keys: list[bytes]) -> tuple[Floats, float, float, float] | None:
        """Scores of shape (1, classes), the known and unknown words as they count, and the unknown tokens.

        None if a word has not been added.
        """
        counted = dict.fromkeys(keys) if self._by_presence else keys
        try:
            found = self._weights.take(list(map(self._rows.__getitem__, counted)), 0)
        except KeyError:
            return None
        sums, bayes, variant = np.add.reduce(found), self._bayes, self._bayes.variant
        joint, unknown = sums[:-1], len(counted) - (length := sums.item(-1))
        if length:
            if unknown and self._scores_unknown:
                joint = joint + words.unknown_amount(variant, unknown) * bayes.unknown_weight
            joint = joint + self._scaled
            if (scale := variant.scale(length)) != 1:
                joint *= scale
            if variant.prior is not None:
                joint += self._fixed
        else:
            joint = bayes.plain_prior
        tokens = unknown
        if unknown and len(counted) < len(keys):
            known = dict(zip(counted, found[:, -1].tolist(), strict=True))
            tokens = len(keys) - sum(map(known.__getitem__, keys))
        return joint[None], length, unknown, tokens
