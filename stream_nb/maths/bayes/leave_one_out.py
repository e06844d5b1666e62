"""Scores of learned records as if each had never been learned, by taking its own counts off."""

import numpy as np
from scipy import sparse

from stream_nb.maths.bayes import gaussian, words
from stream_nb.maths.bayes.counts import Evidence, Floats, Integers, Totals, Variant
from stream_nb.maths.bayes.naive_bayes import at_most_once, own_prior


class LeaveOneOut:
    """`classes` holds each record's class, which must have another document too.

    `taken` holds the occurrences and documents to take off the record's class for each entry of
    `evidence.counts`, and `weights` the records. Those of its copies go too, and what was pruned does not.
    """

    def __init__(
        self,
        totals: Totals,
        evidence: Evidence,
        numeric: dict[str, Floats],
        classes: Integers,
        taken: tuple[Integers, Integers],
        weights: Integers,
    ) -> None:
        self._totals, self._classes, self._weights = totals, classes, weights
        counts = evidence.counts
        records, features = counts.indices, np.repeat(np.arange(counts.shape[1]), np.diff(counts.indptr))
        self._is_own = np.eye(len(totals.documents))[classes]
        self._own_weight = self._is_own * weights[:, None]

        # Entries with the same feature, class and amounts taken see the same row, so they share a column.
        kinds = weights[records]
        for amounts in taken:
            kinds = np.unique(amounts * (kinds.max(initial=0) + 1) + kinds, return_inverse=True)[1]
        codes = (features * len(totals.documents) + classes[records]) * (kinds.max(initial=0) + 1) + kinds
        codes, firsts, column = np.unique(codes, return_index=True, return_inverse=True)
        feature, own_class, weight = features[firsts], classes[records[firsts]], weights[records[firsts]]
        own_count, own_documents, each = taken[0][firsts], taken[1][firsts], np.arange(len(codes))
        self._own_class, self._column_weights = own_class, weight
        self._stored_documents = evidence.documents[feature]
        self._occurrences, self._documents = evidence.occurrences[feature], self._stored_documents.copy()
        self._occurrences[each, own_class] -= own_count
        self._documents[each, own_class] -= own_documents

        shape = (len(classes), len(codes))
        self._counts = sparse.csr_array((counts.data.astype(float), (records, column)), shape)
        self._present = self._counts.sign()
        self._entries = records, column
        self._known, self._is_word = self._documents.any(axis=1), evidence.word_columns()[feature]
        is_own_word = self._is_word & (own_count > 0)
        self._own_occurrences = self._present @ (own_count * is_own_word)
        self._own_presences = self._present @ (own_documents * is_own_word)
        self._vanished = self._present @ (is_own_word & ~self._known)
        self._own_only = self._present @ (is_own_word & (self._documents[each, own_class] == 0))
        self._idf = words.idf(self._documents.sum(axis=1), totals.documents.sum() - weight)

        self._values = {
            field: np.flatnonzero(np.isin(feature, columns) & self._known)
            for field, columns in evidence.fields.items()
            if field in totals.categorical
        }
        self._densities, numeric_fields = self._numeric(numeric)
        self._fields = numeric_fields + self._present @ (~self._is_word & self._known)

    def score(self, variant: Variant, weighed: Floats | None = None) -> tuple[Floats, Floats]:
        """Uncalibrated log scores with the likelihood's own prior, (records, classes), and known features.

        `weighed` has the amount of each entry of `evidence.counts`, if the records' parts count differently.
        """
        totals, (documents, total, distinct) = self._totals, self._sizes(variant)
        amounts = self._amounts(variant, weighed)
        counts = self._documents if variant.by_presence else self._occurrences
        known = (self._is_word & self._known).astype(float)
        unknown = words.unknown_amount(variant, amounts @ (self._is_word & ~self._known))
        unknown = unknown[:, None] * words.scores_unknown(variant)

        if variant.likelihood == "bernoulli":
            joint = self._bernoulli(variant, documents, known)
        elif variant.likelihood == "pooled":  # it takes the record for one of its class's average length
            sizes = totals.presences * (1 - self._taken(slice(None)) / totals.documents)
            joint = amounts @ (words.against_everyone(counts, sizes) * known[:, None])
        else:
            weight = known * self._idf if words.uses_idf(variant) else known
            joint = amounts @ (words.row_term(variant, counts, totals.documents) * weight[:, None])
            if words.uses_idf(variant):
                unknown = unknown * words.idf(np.zeros(1), documents.sum(axis=1, keepdims=True))
            vocabulary = totals.vocabulary - self._vanished[:, None]
            joint -= ((amounts @ weight)[:, None] + unknown) * words.class_term(
                variant, total, distinct, vocabulary
            )
        joint += unknown * words.row_term(variant, np.zeros_like(documents), documents)

        for field, columns in self._values.items():
            records, values = totals.categorical[field]
            smoothed = np.maximum(records - self._taken(columns), 0) + variant.alpha * values
            joint += self._present[:, columns] @ np.log((self._documents[columns] + variant.alpha) / smoothed)
        return joint + self._densities + self.prior(variant), amounts @ known + self._fields

    def unknown(self, variant: Variant, weighed: Floats | None) -> tuple[Floats, Floats]:
        """Each record's unknown words as they count, and all its word occurrences."""
        return self._amounts(variant, weighed) @ (self._is_word & ~self._known), self._counts @ self._is_word

    def _amounts(self, variant: Variant, weighed: Floats | None) -> sparse.csr_array:
        amounts = self._counts
        if weighed is not None:
            amounts = sparse.csr_array((weighed, self._entries), amounts.shape)
        return at_most_once(amounts) if variant.by_presence else amounts

    def prior(self, variant: Variant) -> Floats:
        """The likelihood's own log prior, as it is part of each record's score."""
        prior = own_prior(variant, *self._sizes(variant))
        return prior * (self._fields[:, None] > 0) if variant.likelihood == "complement" else prior

    def _sizes(self, variant: Variant) -> tuple[Floats, Floats, Floats]:
        """The classes' documents, words and distinct words without each record, shape (records, classes)."""
        totals, weight = self._totals, self._own_weight
        if variant.by_presence:
            total = totals.presences - self._is_own * self._own_presences[:, None]
        else:
            total = totals.occurrences - self._is_own * self._own_occurrences[:, None]
        return totals.documents - weight, total, totals.distinct - self._is_own * self._own_only[:, None]

    def _taken(self, columns: Integers | slice) -> Floats:
        """The documents that each column's records take off the classes, shape (columns, classes)."""
        is_own = np.eye(len(self._totals.documents))[self._own_class[columns]]
        return np.asarray(is_own * self._column_weights[columns, None])

    def _bernoulli(self, variant: Variant, documents: Floats, known: Floats) -> Floats:
        totals, alpha = self._totals, variant.alpha
        distinct, which = np.unique(self._weights, return_inverse=True)
        others, *own = (
            words.absent_term(variant, totals, np.maximum(totals.documents - less, 0))
            for less in (0, *distinct)
        )
        absent = np.where(self._is_own, np.array(own)[which], others) + self._vanished[:, None] * np.log(
            documents + 2 * alpha
        )
        # The record's own words are not absent, and `absent_term` saw them with their stored counts.
        class_documents = totals.documents - self._taken(slice(None))
        stored = self._is_word & self._stored_documents.any(axis=1)
        weights = np.log(self._documents + alpha) * known[:, None]
        weights -= words.log_without(self._stored_documents, class_documents, alpha) * stored[:, None]
        return np.asarray(absent + self._present @ weights)

    def _numeric(self, numeric: dict[str, Floats]) -> tuple[Floats, Floats]:
        joint, used = np.zeros_like(self._is_own), np.zeros(len(self._classes))
        fields, floor = gaussian.usable(self._totals.numeric)
        for name in sorted(fields.keys() & numeric.keys()):
            count, mean, variance, _ = fields[name]
            values = np.where(count[self._classes] > self._weights, numeric[name], np.nan)
            offset, rest = values[:, None] - mean, np.maximum(count - self._own_weight, 1)
            own_variance = np.maximum(count * (variance - self._own_weight * offset**2 / rest) / rest, 0)
            variance = np.where(self._is_own, own_variance, variance) + floor
            joint += gaussian.log_density(values, mean - self._own_weight * offset / rest, variance)
            used += ~np.isnan(values)
        return joint, used
